"""The example images of a dataset's labelling policy."""

from typing import NamedTuple

from gunset.core.cache import temporary_cache
from gunset.core.checksums import file_sha256
from gunset.core.images import header_or_reason
from gunset.store.tombstones import load_tombstones
from gunset.workspace.project import Project


class ExampleFile(NamedTuple):
    """One that `is_withdrawn` is, or resembles, an image that was removed."""

    sha256: str
    path: str
    caption: str
    is_withdrawn: bool = False


def load_examples(project: Project) -> list[ExampleFile]:
    examples, removed = [], load_tombstones(project.catalogue)
    for position, example in enumerate(project.config.examples):
        if isinstance(fault := header_or_reason(path := project.root / example.image), str):
            raise project.error(f"{example.image} {fault}; correct the path.", "examples", position)
        examples.append(ExampleFile(file_sha256(path), str(path), example.caption))
    if not (examples and removed):
        return examples
    from gunset.curation.duplicates.traces import match_traces

    traces = {sha256: each.trace for sha256, each in removed.items() if each.trace}
    with temporary_cache() as cache:  # The workspace's own would keep a view of them.
        alike = match_traces({each.sha256: each.path for each in examples}, traces, cache)
    return [each._replace(is_withdrawn=each.sha256 in removed or each.sha256 in alike) for each in examples]
