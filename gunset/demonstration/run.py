"""`gunset demo`: the ordinary commands, one after another."""

import tempfile
from pathlib import Path
from typing import Any

from gunset.core.dataset import CORNERS, Dataset
from gunset.core.executor import using_workers
from gunset.core.file_names import safe_name
from gunset.core.files import PathLike, require_new_folder, require_outside, user_path
from gunset.core.results import Built
from gunset.demonstration.drawing import CLASSES
from gunset.demonstration.site import FPS, Truth, draw_site, serve
from gunset.formats.reading import read
from gunset.formats.writing import write
from gunset.workspace.commands.build import build
from gunset.workspace.commands.export import export
from gunset.workspace.commands.init import create_workspace, importing
from gunset.workspace.commands.label import label
from gunset.workspace.commands.publish import publish

NAME = "shapes"
_SCENES = 400
_DESCRIPTION = "These images are shapes that gunset drew, not photographs. Their boxes come from the drawing program."
# Settings under which a nano model learns from scratch in minutes on a CPU.
_OPTIONS = {"optimizer": "AdamW", "lr0": 0.002, "warmup_epochs": 1, "warmup_bias_lr": 0.002, "mosaic": 0, "scale": 0.3}


def demo(
    folder: PathLike, *, data: PathLike | None = None, epochs: int | None = None, workers: int | None = None
) -> Built:
    """Build a dataset in a new workspace, and publish it or, with `data`, export it.

    Return the build's summary, with the release or export under `output`.
    """
    folder = user_path(folder).resolve()
    require_new_folder(folder)
    with using_workers(workers):
        return _on_drawn_images(folder, epochs or 16) if data is None else _on_own_data(folder, data, epochs or 10)


def _baseline(imgsz: int, batch: int, epochs: int) -> dict[str, Any]:
    settings = {"model": "yolov8n", "pretrained": False, "imgsz": imgsz, "epochs": epochs, "batch": batch}
    return settings | {"options": _OPTIONS | {"nbs": batch}}


def _on_own_data(folder: Path, data: PathLike, epochs: int) -> Built:
    require_outside(folder, data)
    name = safe_name(user_path(data).resolve().stem)
    create_workspace(folder, {"datasets": {name: importing(data) | {"baselines": [_baseline(224, 32, epochs)]}}})
    summary = build(name, workspace=folder)
    export(name, folder / "export", waiting=summary["split"] is None, workspace=folder)
    return summary | {"output": str(folder / "export")}


def _on_drawn_images(folder: Path, epochs: int) -> Built:
    truth = draw_site(folder / "site", _SCENES)
    with serve(folder / "site") as address:
        shared = {"licence": "CC0-1.0", "delay_seconds": 0}
        sources = [{"name": "gallery", "gallery": address}, {"name": "video", "videos": f"{address}clip.mp4"}]
        settings = {
            "description": _DESCRIPTION,
            "classes": CLASSES,
            "sources": [source | shared for source in sources],
            "split": {"ratios": [70, 15, 15]},
            "baselines": [_baseline(128, 16, epochs)],
        }
        create_workspace(folder, {"datasets": {NAME: settings}})
        build(NAME, workspace=folder)  # Stops with every image waiting for labels.
    _label_from_truth(folder, truth)
    summary = build(NAME, workspace=folder)
    publish(NAME, folder / "release", workspace=folder)
    return summary | {"output": str(folder / "release"), "report": str(folder / "release/report.html")}


def _label_from_truth(folder: Path, truth: Truth) -> None:
    """Do what an annotator would: take the waiting images, draw their boxes, and hand them back."""
    with tempfile.TemporaryDirectory() as scratch:
        export(NAME, Path(scratch, "waiting"), waiting=True, workspace=folder)
        images, boxes = read(Path(scratch, "waiting")).images, []
        for image in images.itertuples():
            found = truth.frames[round(image.time * FPS)] if image.video else truth.images[image.url.rpartition("/")[2]]
            boxes += [
                {"file": image.file, "label": name, **dict(zip(CORNERS, box, strict=True))} for name, box in found
            ]
        with_boxes = images["file"].isin({box["file"] for box in boxes})
        images = images.assign(status=with_boxes.map({True: "labelled", False: "negative"}))
        write(Dataset.from_rows(images.to_dict("records"), boxes, CLASSES), Path(scratch, "labelled"), "coco")
        label(
            NAME,
            Path(scratch, "labelled"),
            author="gunset demo",
            model_labelled=True,
            empty="negative",
            workspace=folder,
        )
