"""The workspace's own report, which unlike a release's shows what was dropped."""

from gunset.core.dataset import Dataset
from gunset.core.files import write_atomically
from gunset.experiments.trial import condition_samples
from gunset.report.page import render_report
from gunset.splits.divergence import compare_parts
from gunset.workspace.commands.status import summary
from gunset.workspace.current import load_current
from gunset.workspace.project import Project


def write_report(project: Project, curated: Dataset | None) -> None:
    findings = [finding for step in ("curate", "split") for finding in project.catalogue.findings(project.name, step)]
    dataset = load_current(project, curated).noting(findings)
    images, facts = dataset.images, summary(project)
    page = render_report(
        project.name,
        dataset,
        compare_parts(dataset.select(images["status"] != "rejected")),
        description=project.config.description,
        partners={("copy", file): twin for file, twin in images[["file", "twin"]].dropna().to_numpy().tolist()},
        summary=facts,
        distorted=condition_samples(dataset, facts["baselines"]),
    )
    write_atomically(project.report_path, page.encode(errors="replace"))
