"""Saying what is wrong with a dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import with_checksums
from gunset.core.dataset import Data, Dataset, concatenate
from gunset.core.errors import as_typed
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_outside, user_path, write_atomically
from gunset.core.findings import Finding, Findings
from gunset.core.results import AuditSummary
from gunset.core.tables import write_findings
from gunset.curation.grouping import find_groups
from gunset.curation.image_checks import check_images
from gunset.curation.label_checks import check_labels, find_label_errors
from gunset.curation.leaks import find_leaked, find_partners
from gunset.curation.quality_limits import QualityLimits
from gunset.formats.reading import as_beside, as_dataset
from gunset.report.notebook import show_audit
from gunset.report.page import render_report
from gunset.splits.divergence import compare_parts

_OTHER = "[other]"


@dataclass
class Audit:
    """`dataset` has the groups that were found, and every finding. `arguments` open it on the command line."""

    dataset: Dataset
    arguments: str
    partners: dict[tuple[str, str], str]  # By a finding's kind and file, the image that it is related to.

    @property
    def findings(self) -> Findings:
        return Findings(self.dataset.findings)

    def __repr__(self) -> str:
        return f"<Audit: {len(self.dataset):,} images, findings {self.summary()['findings']}>"

    def _repr_html_(self) -> str:
        return show_audit(self.dataset, self.partners)

    def summary(self) -> AuditSummary:
        kinds, images = Counter(finding.kind for finding in self.findings), self.dataset.images
        return {
            "format": self.dataset.format,
            "images": len(images),
            "statuses": images["status"].value_counts().to_dict(),
            "splits": images["split"].value_counts().to_dict(),
            "boxes": self.dataset.boxes["label"].value_counts().to_dict(),
            "findings": dict(kinds.most_common()),
            "leaked": int(find_leaked(images).sum()),
            "shared": kinds["shared"],
        }


def audit(
    path: Data,
    *,
    out: PathLike | None = None,
    csv: PathLike | None = None,
    against: Data | None = None,
    model: PathLike | None = None,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Audit:
    """Check a dataset's images, labels, copies and splits. `out` gets the report, and `csv` every finding.

    `against` is another dataset in which to find shared images. `model` is YOLO weights, to point out label errors.
    """
    for output in filter(None, (out, csv)):
        for source in [path] if against is None else [path, against]:
            require_outside(output, source)
    limits = QualityLimits()
    words = ["PATH" if isinstance(path, Dataset) else str(path), *(["--classes", ",".join(classes)] if classes else [])]
    arguments = as_typed(*words, *(["--image-size", "{}x{}".format(*image_size)] if image_size else []))
    with using_workers(workers, scheduler), temporary_cache() as cache:
        dataset = with_checksums(as_dataset(path, classes, image_size))
        other = None if against is None else as_beside(against, image_size).under(_OTHER)
        images = dataset.images
        findings = [
            *dataset.findings,
            *(_ask_model(dataset, user_path(model)) if model else ()),
            *check_images(dataset, limits, cache),
            *check_labels(dataset, limits.min_box_side_px),
            *(
                Finding("unlabelled", file, "has no labels")
                for file in images["file"][images["status"] == "unlabelled"]
            ),
        ]
        groups, related, partners = _relate(dataset, other, cache)
        dataset = replace(dataset.assign(group=groups), findings=findings + related)
        if out is not None:
            page = render_report(
                dataset.origin.name,
                dataset,
                compare_parts(dataset),
                partners=partners,
                others=other,
                arguments=arguments,
            )
            write_atomically(user_path(out), page.encode(errors="replace"))
    if csv is not None:
        write_findings(dataset.findings, user_path(csv))
    return Audit(dataset, arguments, partners)


def _relate(
    dataset: Dataset, other: Dataset | None, cache: Cache
) -> tuple[pd.Series, list[Finding], dict[tuple[str, str], str]]:
    """Return the dataset's groups, its findings about related images, and the partner in each of those."""
    both = concatenate([dataset, other]) if other is not None else dataset
    table, findings = find_groups(both, cache=cache)
    table = table.assign(file=both.images["file"], split=both.images["split"])
    ours = table[: len(dataset)]
    own_files = set(ours["file"])

    # Which of two copies to keep was settled across both datasets, so a copy of the other's image is only `shared`.
    partners = {
        ("copy", file): twin for file, twin in zip(ours["file"], ours["twin"], strict=True) if twin in own_files
    }
    findings = [f for f in findings if f.file in own_files and (f.kind != "copy" or ("copy", f.file) in partners)]
    disputed = {finding.file for finding in findings if finding.kind == "labels_disagree"}
    kept = table[table["twin"].isna()].groupby("cluster")["file"].agg(list) if disputed else {}
    for file, cluster in ours[ours["file"].isin(disputed)][["file", "cluster"]].itertuples(index=False):
        partners["labels_disagree", file] = next(
            (twin for twin in kept[cluster] if twin not in disputed), kept[cluster][0]
        )

    sides = pd.Series(["this dataset"] * len(dataset) + ["the other dataset"] * (len(both) - len(dataset)))
    searches = {
        "leak": (ours.assign(side=ours["split"]), find_leaked(ours)),
        "shared": (table.assign(side=sides), sides == "this dataset"),
    }
    for kind, (rows, asked) in searches.items():
        for file, partner, message in find_partners(rows, asked):
            partners[kind, file] = partner
            findings.append(Finding(kind, file, message))
    return ours["group"], findings, partners


def _ask_model(dataset: Dataset, weights: Path) -> list[Finding]:
    from gunset.baselines.inference.prediction import predict
    from gunset.baselines.inference.relabelling import in_classes

    boxed = dataset.boxed()
    found = in_classes(dataset.classes, predict(weights, boxed), None, str(weights))
    return find_label_errors(boxed, found.boxes["clean"])
