"""The workspace's own report, which unlike a release's shows what was dropped."""

from gunset.core.dataset import Dataset
from gunset.core.files import write_atomically
from gunset.curation.label_checks import check_labels
from gunset.experiments.trial import condition_samples
from gunset.report.page import render_report
from gunset.splits.divergence import compare_with_unsplit
from gunset.workspace.commands.status import summary
from gunset.workspace.current import load_current
from gunset.workspace.project import Project


def write_report(project: Project, curated: Dataset | None) -> None:
    findings = [finding for step in ("curate", "split") for finding in project.catalogue.findings(project.name, step)]
    dataset = load_current(project, curated)
    # The store keeps no box with a finding, and these checks are quick.
    drawn = {finding: finding for finding in check_labels(dataset, project.config.quality.min_box_side_px)}
    dataset = dataset.noting(drawn.get(finding, finding) for finding in findings)
    images, facts = dataset.images, summary(project)
    page = render_report(
        project.name,
        dataset,
        compare_with_unsplit(dataset.select(images["status"] != "rejected")),
        description=project.config.description,
        partners=_partners(dataset),
        summary=facts,
        distorted=condition_samples(dataset, facts["baselines"]),
    )
    write_atomically(project.report_path, page.encode(errors="replace"))


def _partners(dataset: Dataset) -> dict[tuple[str, str], str]:
    images = dataset.images
    partners = {("copy", file): twin for file, twin in images[["file", "twin"]].dropna().to_numpy().tolist()}
    versions = images[images["siblings"].duplicated(keep=False)].groupby("siblings")["file"].agg(list)
    for original, files in versions.items():
        for file in files:
            partner = original if file != original else next(other for other in files if other != file)
            partners |= {(kind, file): partner for kind in ("labels_disagree", "spare_sibling")}
            partners |= {("augmented", file): original} if file != original else {}
    return partners
