"""Workspaces of images that wait, and answers as Label Studio writes them."""

from types import SimpleNamespace

import pandas as pd
import yaml

import gunset
from gunset.core.dataset import CORNERS
from gunset.workspace.current import load_current
from gunset.workspace.project import open_project
from tests.support import save_image, write_files


def add_dataset(root, name, pictures, build=True, classes=("gun", "person"), **source):
    """Add a dataset that imports `root/name`, with this many unlabelled 320×240 images, and return that folder."""
    path = root / "datasets.yaml"
    config = yaml.safe_load(path.read_text()) if path.exists() else {"datasets": {}}
    config["datasets"][name] = {
        "classes": classes if isinstance(classes, dict) else list(classes),
        "sources": [{"import": name, "licence": "CC0-1.0", **source}],
    }
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    for number in range(pictures):
        save_image(root / name / f"{number:03d}.jpg", (320, 240), seed=number)
    if build:
        gunset.build(name, workspace=root)
    return root / name


def configure(root, name, change):
    """Let `change` edit a dataset's settings, and build it."""
    config = yaml.safe_load((root / "datasets.yaml").read_text())
    change(config["datasets"][name])
    (root / "datasets.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    gunset.build(name, workspace=root)


def standing(root, name):
    with open_project(name, root, writing=False) as project:
        return load_current(project)


def boxes_of(root, name):
    """Return the usable images' (label, x1, y1, x2, y2), by the last part of each image's name."""
    found = standing(root, name).usable().boxes_by_file()
    return {file.rpartition("/")[2]: [tuple(box[1:6]) for box in boxes] for file, boxes in found.items() if boxes}


def box(label, corners, size=(320, 240), rotation=0):
    (x1, y1, x2, y2), (width, height) = corners, size
    value = {"x": x1 / width, "y": y1 / height, "width": (x2 - x1) / width, "height": (y2 - y1) / height}
    return {
        "id": f"{label}-{x1}-{y1}",
        "type": "rectanglelabels",
        "from_name": "box",
        "to_name": "image",
        "original_width": width,
        "original_height": height,
        "value": {key: 100 * share for key, share in value.items()}
        | {"rotation": rotation, "rectanglelabels": [label]},
    }


def rejection(reason):
    return {
        "id": "reject",
        "type": "choices",
        "from_name": "reject",
        "to_name": "image",
        "value": {"choices": [reason]},
    }


def fake_model(monkeypatch, classes, found):
    """Stand in for a detector. `found` gives rows of label, corners and score by the last part of an image's name."""

    def predict(weights, dataset):
        rows = [(file, *row) for file in dataset.images["file"] for row in found.get(file.rpartition("/")[2], [])]
        return SimpleNamespace(
            classes=classes, boxes={"clean": pd.DataFrame(rows, columns=["file", "label", *CORNERS, "score"])}
        )

    monkeypatch.setattr("gunset.baselines.inference.prediction.predict", predict)
    return "fake.pt"


def add_gun_dataset(root, name, labels, **source):
    """Add a YOLO dataset with one image for each text in `labels`, in which class 0 is gun."""
    files = {"classes.txt": "gun"} | {f"labels/{number}.txt": text for number, text in enumerate(labels)}
    write_files(root / name, files | {f"images/{number}.jpg": number for number in range(len(labels))})
    return add_dataset(root, name, 0, **source)
