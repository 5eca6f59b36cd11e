"""Build, check, split, score and publish firearm-detection datasets."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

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
    "build": "workspace.build",
    "convert": "jobs.convert",
    "crawl": "jobs.crawl",
    "dedup": "jobs.dedup",
    "demo": "demonstration.run",
    "diff": "jobs.diff",
    "distort": "jobs.distort",
    "evaluate": "jobs.evaluate",
    "export": "workspace.export",
    "frames": "jobs.frames",
    "init": "workspace.init",
    "label": "workspace.label",
    "mark": "workspace.mark",
    "predict": "jobs.predict",
    "publish": "workspace.publish",
    "read": "formats.reading",
    "rebuild": "jobs.rebuild",
    "remove": "workspace.remove",
    "split": "jobs.split",
    "status": "workspace.status",
    "train": "jobs.train",
    "verify": "workspace.verify",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gunset' has no attribute {name!r}")
    return getattr(import_module(f"gunset.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
