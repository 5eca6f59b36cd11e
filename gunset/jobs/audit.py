"""Saying what is wrong with a dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from gunset.core.cache import Cache, temporary_cache
from gunset.core.checksums import with_checksums
from gunset.core.class_names import class_key, renaming
from gunset.core.dataset import Data, Dataset, concatenate
from gunset.core.errors import GunsetError, as_typed, suggest
from gunset.core.executor import using_workers
from gunset.core.files import PathLike, require_outside, user_path, write_atomically
from gunset.core.findings import Finding, Findings
from gunset.core.results import AuditSummary
from gunset.core.tables import write_findings
from gunset.curation.duplicates.index import load_traits
from gunset.curation.grouping import find_groups
from gunset.curation.image_checks import check_images
from gunset.curation.label_checks import check_labels, find_label_errors
from gunset.curation.leaks import RELATIONS, find_leaked, find_partners
from gunset.curation.quality_limits import QualityLimits
from gunset.curation.shortcuts import find_shortcuts
from gunset.formats.coverage import is_set_aside
from gunset.formats.reading import as_beside, as_dataset
from gunset.report.notebook import show_audit
from gunset.report.page import render_report
from gunset.splits.divergence import compare_with_unsplit

_OTHER = "[other]"
Partners = dict[tuple[str, str], str]  # By a finding's kind and file, the image that it is related to.


@dataclass
class Audit:
    """`dataset` has the groups that were found, and every finding. `arguments` open it on the command line."""

    dataset: Dataset
    arguments: str
    partners: Partners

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
    rename: Mapping[str, str] | None = None,
    model: PathLike | None = None,
    classes: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Audit:
    """Check a dataset's images, labels, copies and splits. `out` gets the report, and `csv` every finding.

    `against` is another dataset in which to find shared images. `model` is YOLO weights, to point out label errors.
    `rename` gives the classes of either the names that this dataset has.
    """
    for output in filter(None, (out, csv)):
        for source in [path] if against is None else [path, against]:
            require_outside(output, source)
    if rename and against is None and model is None:
        raise GunsetError("--rename is for the classes of another dataset or a model; add --against or --model.")
    limits = QualityLimits()
    words = ["PATH" if isinstance(path, Dataset) else str(path), *(["--classes", ",".join(classes)] if classes else [])]
    arguments = as_typed(*words, *(["--image-size", "{}x{}".format(*image_size)] if image_size else []))
    with using_workers(workers, scheduler), temporary_cache() as cache:
        dataset = with_checksums(as_dataset(path, classes, image_size))
        other = None if against is None else as_beside(against, image_size).under(_OTHER)
        _require_known_classes(rename or {}, dataset.classes, None if other is None or model else other.classes)
        images = dataset.images
        findings = [
            *dataset.findings,
            *(_ask_model(dataset, user_path(model), rename) if model else ()),
            *check_images(dataset, limits, cache),
            *check_labels(dataset, limits.min_box_side_px),
            *(
                Finding("unlabelled", file, "has no labels")
                for file in images["file"][
                    (images["status"] == "unlabelled") & images["complete"] & ~is_set_aside(images["file"])
                ]
            ),
        ]
        partners: Partners = {}
        groups, related = _relate(dataset, cache, partners)
        shared = [] if other is None else _compare_with(dataset, other, rename or {}, cache, partners)
        dataset = dataset.assign(group=groups)
        findings += related + shared + find_shortcuts(dataset, load_traits(images, cache))
        dataset = replace(dataset, findings=findings)
        if out is not None:
            page = render_report(
                dataset.origin.name,
                dataset,
                compare_with_unsplit(dataset),
                partners=partners,
                others=other,
                arguments=arguments,
            )
            write_atomically(user_path(out), page.encode(errors="replace"))
    if csv is not None:
        write_findings(dataset.findings, user_path(csv))
    return Audit(dataset, arguments, partners)


def _require_known_classes(rename: Mapping[str, str], ours: list[str], theirs: list[str] | None) -> None:
    for names, known, whose in ((rename.values(), ours, "This"), (rename.keys(), theirs, "The other")):
        for name in names if known is not None else ():
            if class_key(name) not in map(class_key, known or ()):
                raise GunsetError(f"{whose} dataset has no class '{name}' for --rename; {suggest(name, known or ())}")


def _relate(dataset: Dataset, cache: Cache, partners: Partners) -> tuple[pd.Series, list[Finding]]:
    """Return the dataset's groups and its findings about related images, and add the partner in each of those."""
    table, findings = find_groups(dataset, cache=cache)
    table = table.assign(file=dataset.images["file"], split=dataset.images["split"], side=dataset.images["split"])
    for kind, column in (("copy", "twin"), ("augmented", "siblings")):
        pairs = table[table[column] != table["file"]][["file", column]].dropna().to_numpy().tolist()
        partners |= {(kind, file): partner for file, partner in pairs}
    disputed = {finding.file for finding in findings if finding.kind == "labels_disagree"}
    kept = table[table["twin"].isna()].groupby("cluster")["file"].agg(list) if disputed else {}
    for file, cluster in table[table["file"].isin(disputed)][["file", "cluster"]].itertuples(index=False):
        partners["labels_disagree", file] = next(
            (own for own in kept[cluster] if own not in disputed), kept[cluster][0]
        )

    videos = table[table["series"].notna()].assign(group=table["series"])
    leaks = find_partners(table, find_leaked(table))
    frames = find_partners(videos, find_leaked(videos), {"series": RELATIONS["series"]}) if len(videos) else []
    return table["group"], findings + _as_findings("leak", leaks, partners) + _as_findings("series", frames, partners)


def _compare_with(
    dataset: Dataset, other: Dataset, rename: Mapping[str, str], cache: Cache, partners: Partners
) -> list[Finding]:
    """Search both datasets together, only for what lies between them. Labels are compared in the classes of both."""
    ours = {class_key(name): name for name in dataset.classes}
    names = {old: ours.get(class_key(new)) for old, new in renaming(other.classes, rename).items()}
    theirs = replace(other, boxes=other.boxes.assign(label=other.boxes["label"].map(names)))
    both = concatenate([dataset, theirs.assign(label=other.images["label"].map(names))])
    both = replace(both, boxes=both.boxes[both.boxes["label"].isin([name for name in names.values() if name])])
    both = both.assign(label=both.images["label"].where(both.images["label"].isin(names.values()), None))
    # With the other's copy leading each cluster, a disagreement is told of ours.
    table, found = find_groups(both, cache=cache, precedence=dict.fromkeys(other.images["file"], -1))
    is_ours = pd.Series(table.index < len(dataset))
    table = table.assign(file=both.images["file"], side=is_ours.map({True: "this dataset", False: "the other dataset"}))
    findings = _as_findings("shared", find_partners(table, is_ours), partners)
    for finding in found:
        partner = partners.get(("shared", finding.file))
        if finding.kind == "labels_disagree" and partner and f"copy of {_OTHER}/" in finding.message:
            partners.setdefault(finding[:2], partner)
            findings.append(finding)
    return findings


def _as_findings(kind: str, related: list[tuple[str, str, str]], partners: Partners) -> list[Finding]:
    partners |= {(kind, file): partner for file, partner, _ in related}
    return [Finding(kind, file, message) for file, _, message in related]


def _ask_model(dataset: Dataset, weights: Path, rename: Mapping[str, str] | None) -> list[Finding]:
    from gunset.baselines.inference.prediction import predict
    from gunset.baselines.inference.relabelling import in_classes

    boxed = dataset.boxed()
    found = in_classes(dataset.classes, predict(weights, boxed), rename or {}, str(weights))
    return find_label_errors(boxed, found.boxes["clean"])
