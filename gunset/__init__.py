"""Build, check, split, score and publish firearm-detection datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:  # For editors and type checkers. A test holds these equal to the table below.
    from gunset.app.viewer import view as view
    from gunset.core.dataset import Dataset as Dataset
    from gunset.core.errors import GunsetError as GunsetError
    from gunset.core.findings import Finding as Finding
    from gunset.demonstration.run import demo as demo
    from gunset.formats.reading import read as read
    from gunset.jobs.audit import audit as audit
    from gunset.jobs.clean import clean as clean
    from gunset.jobs.convert import convert as convert
    from gunset.jobs.crawl import crawl as crawl
    from gunset.jobs.dedup import dedup as dedup
    from gunset.jobs.diff import diff as diff
    from gunset.jobs.distort import distort as distort
    from gunset.jobs.evaluate import evaluate as evaluate
    from gunset.jobs.frames import frames as frames
    from gunset.jobs.predict import predict as predict
    from gunset.jobs.rebuild import rebuild as rebuild
    from gunset.jobs.split import split as split
    from gunset.jobs.train import train as train
    from gunset.workspace.annotating.accept import annotate_accept as annotate_accept
    from gunset.workspace.annotating.pull import annotate_pull as annotate_pull
    from gunset.workspace.annotating.push import annotate_push as annotate_push
    from gunset.workspace.annotating.serve import annotate_invite as annotate_invite
    from gunset.workspace.annotating.serve import annotate_serve as annotate_serve
    from gunset.workspace.commands.build import build as build
    from gunset.workspace.commands.export import export as export
    from gunset.workspace.commands.export import load as load
    from gunset.workspace.commands.init import init as init
    from gunset.workspace.commands.label import label as label
    from gunset.workspace.commands.mark import mark as mark
    from gunset.workspace.commands.publish import publish as publish
    from gunset.workspace.commands.remove import remove as remove
    from gunset.workspace.commands.status import status as status
    from gunset.workspace.commands.verify import verify as verify

# Names load on first use, so that `gunset --help` does not wait for pandas.
_MODULE_OF = {
    "Dataset": "core.dataset",
    "Finding": "core.findings",
    "GunsetError": "core.errors",
    "annotate_accept": "workspace.annotating.accept",
    "annotate_invite": "workspace.annotating.serve",
    "annotate_pull": "workspace.annotating.pull",
    "annotate_push": "workspace.annotating.push",
    "annotate_serve": "workspace.annotating.serve",
    "audit": "jobs.audit",
    "build": "workspace.commands.build",
    "clean": "jobs.clean",
    "convert": "jobs.convert",
    "crawl": "jobs.crawl",
    "dedup": "jobs.dedup",
    "demo": "demonstration.run",
    "diff": "jobs.diff",
    "distort": "jobs.distort",
    "evaluate": "jobs.evaluate",
    "export": "workspace.commands.export",
    "frames": "jobs.frames",
    "init": "workspace.commands.init",
    "label": "workspace.commands.label",
    "load": "workspace.commands.export",
    "mark": "workspace.commands.mark",
    "predict": "jobs.predict",
    "publish": "workspace.commands.publish",
    "read": "formats.reading",
    "rebuild": "jobs.rebuild",
    "remove": "workspace.commands.remove",
    "split": "jobs.split",
    "status": "workspace.commands.status",
    "train": "jobs.train",
    "verify": "workspace.commands.verify",
    "view": "app.viewer",
}


def _load(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gunset' has no attribute {name!r}")
    return getattr(import_module(f"gunset.{_MODULE_OF[name]}"), name)


if not TYPE_CHECKING:  # Else a misspelt name would pass as Any.
    __getattr__, __all__ = _load, list(_MODULE_OF)


def __dir__() -> list[str]:
    return list(_MODULE_OF)
