"""Time each reader of other tools' formats against a peer: python benchmarks/formats.py PHOTOS PEER_PYTHON

PEER_PYTHON has fiftyone, datasets and motmetrics, and FIFTYONE_DATABASE_URI names a MongoDB server. Each side is timed
after its imports, and must find the same boxes. The peers are in format_peers.py.
"""

import argparse
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from timing import run_timed

NAMES, WIDTH, HEIGHT = ["pistol", "rifle"], 640, 480


def make_boxes(count):
    """Return each image's stem, and its boxes as class, x, y, width and height."""
    rng = np.random.default_rng(0)
    low, high = (0, 1, 1, 20, 20), (2, 400, 300, 200, 150)
    return {f"f{n:06}": rng.integers(low, high, (rng.integers(1, 4), 5)).tolist() for n in range(1, count + 1)}


def layouts(boxes):
    """Return each format's folder of images, and its label files."""
    flat = [(stem, *box) for stem, own in boxes.items() for box in own]

    def each(folder, row):
        return {f"{folder}/{stem}.txt": "".join(row(*box) + "\n" for box in own) for stem, own in boxes.items()}

    def table(row, header=""):
        return header + "".join(row(*box) + "\n" for box in flat)

    def centred(c, x, y, w, h):
        return {"label": NAMES[c], "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}}

    def shares(c, x, y, w, h):
        return f"{c} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}"

    kitti = each("labels", lambda c, x, y, w, h: f"{NAMES[c]} 0 0 0 {x} {y} {x + w} {y + h} 0 0 0 0 0 0 0")
    open_images = {
        "labels/detections.csv": table(
            lambda stem, c, x, y, w, h: (
                f"{stem},xclick,/m/0{c},1,{x / WIDTH},{(x + w) / WIDTH},{y / HEIGHT},{(y + h) / HEIGHT},0,0,0,0,0"
            ),
            "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsTruncated,IsGroupOf,IsDepiction,IsInside\n",
        ),
        "metadata/classes.csv": "".join(f"/m/0{c},{name}\n" for c, name in enumerate(NAMES)),
        "metadata/image_ids.csv": "ImageID,Subset\n" + "".join(f"{stem},train\n" for stem in boxes),
    }
    create_ml = [{"image": f"{stem}.jpg", "annotations": [centred(*box) for box in own]} for stem, own in boxes.items()]
    hub = (json.dumps({"file_name": f"{stem}.jpg", "objects": objects_of(own)}) for stem, own in boxes.items())
    keras = (
        " ".join([f"data/{stem}.jpg", *(f"{x},{y},{x + w},{y + h},{c}" for c, x, y, w, h in own)])
        for stem, own in boxes.items()
    )
    return {
        "kitti": ("data", kitti),
        "open_images": ("data", open_images),
        "toolkit": ("data", each("data/Label", lambda c, x, y, w, h: f"{NAMES[c]} {x} {y} {x + w} {y + h}")),
        "create_ml": ("data", {"annotations.json": json.dumps(create_ml)}),
        "make_sense": (
            "data",
            {
                "labels.csv": table(
                    lambda stem, c, x, y, w, h: f"{NAMES[c]},{x},{y},{w},{h},{stem}.jpg,{WIDTH},{HEIGHT}"
                )
            },
        ),
        "keras": ("data", {"train.txt": "\n".join(keras)}),
        "mot": (
            "img1",
            {"gt/gt.txt": table(lambda stem, c, x, y, w, h: f"{int(stem[1:])},{x},{x},{y},{w},{h},1,{c + 1},1")},
        ),
        "imagefolder": ("train", {"train/metadata.jsonl": "\n".join(hub)}),
        "predictions": ("data", each("labels", shares) | each("../found", lambda *box: f"{shares(*box)} 0.9")),
    }


def objects_of(own):
    return {"bbox": [box[1:] for box in own], "category": [box[0] for box in own]}


def write_all(root, photographs, boxes):
    images = [root / f"{n}.jpg" for n in range(len(photographs))]
    for path, photograph in zip(images, photographs, strict=True):
        Image.open(photograph).convert("RGB").resize((WIDTH, HEIGHT)).save(path)
    image_of = {stem: images[n % len(images)] for n, stem in enumerate(boxes)}
    for name, (folder, labels) in layouts(boxes).items():
        (root / name / folder).mkdir(parents=True)
        for stem, image in image_of.items():
            os.link(image, root / name / folder / f"{stem}.jpg")
        for file, text in labels.items():
            (root / name / file).parent.mkdir(parents=True, exist_ok=True)
            (root / name / file).write_text(text)
    rows = [
        {"image": {"bytes": image_of[stem].read_bytes(), "path": f"{stem}.jpg"}, "objects": objects_of(own)}
        for stem, own in boxes.items()
    ]
    (root / "parquet").mkdir()
    pl.DataFrame(rows).write_parquet(root / "parquet/train.parquet", row_group_size=100, compression="snappy")
    with tarfile.open(root / "packed.tar", "w", dereference=True) as archive:
        archive.add(root / "kitti", "packed")


# The reader, its input, and its peers.
CONTESTS = {
    "KITTI": ("kitti", ["fiftyone_kitti"]),
    "A tar of KITTI": ("packed.tar", ["fiftyone_tar"]),
    "Open Images": ("open_images", ["fiftyone_open_images"]),
    "The Open Images toolkit": ("toolkit", ["fiftyone_toolkit"]),
    "Create ML": ("create_ml", ["fiftyone_create_ml"]),
    "make-sense, with no header": ("make_sense", ["fiftyone_make_sense"]),
    "Keras-YOLO": ("keras", ["fiftyone_keras"]),
    "MOT": ("mot", ["fiftyone_mot", "motmetrics_rows"]),
    "Hugging Face image folder": ("imagefolder", ["datasets_folder"]),
    "Hugging Face parquet": ("parquet", ["fiftyone_parquet", "datasets_parquet"]),
    "YOLO predictions": ("predictions", ["fiftyone_predictions"]),
}


def measure(python, name, path):
    """Return the seconds taken, and the number of boxes with the sum of their sides."""
    return json.loads(
        run_timed(python, Path(__file__).with_name("format_peers.py"), name, path).output.splitlines()[-1]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("peer_python")
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--only", default="", help="a part of the reader's name")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_all(Path(scratch), sorted(options.photographs.glob("*.jpg"))[:100], make_boxes(options.images))
        for title, (entry, peers) in CONTESTS.items():
            for peer in peers if options.only in title else ():
                path = Path(scratch, entry)
                ours_s, *ours = measure(
                    sys.executable, "gunset_predictions" if entry == "predictions" else "gunset_read", path
                )
                theirs_s, *theirs = measure(options.peer_python, peer, path)
                assert np.allclose(ours, theirs, rtol=1e-6), (title, ours, theirs)
                print(f"| {title} | {ours_s:.2f} | {peer} {theirs_s:.2f} | {theirs_s / ours_s:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
