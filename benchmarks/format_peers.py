"""Both sides of formats.py. Each sets up, yields, reads, yields, and then gives the width and height of every box.

Where FiftyOne has no importer, its peer parses the files and adds samples, as FiftyOne's manual advises.
"""

import csv
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

WIDTH, HEIGHT = 640, 480
os.environ.update(FIFTYONE_DO_NOT_TRACK="true", FIFTYONE_SHOW_PROGRESS_BARS="false", HF_HUB_OFFLINE="1")


def _sides(boxes):
    return zip(boxes["x2"] - boxes["x1"], boxes["y2"] - boxes["y1"], strict=True)


def gunset_read(path):
    from gunset import read

    yield
    dataset = read(path)
    yield
    assert dataset.images["complete"].all()
    yield _sides(dataset.boxes)


def gunset_predictions(path):
    from gunset import read
    from gunset.baselines.inference.results_file import read_results

    dataset = read(path, classes=["pistol", "rifle"])
    yield
    found = read_results(path.with_name("found"), dataset, dataset.is_usable, {})
    yield
    yield _sides(found.boxes["clean"])


def _fiftyone(load, field="ground_truth", before=lambda fo: None):
    import fiftyone as fo

    earlier = before(fo)
    yield
    dataset = load(fo) if earlier is None else load(earlier) or earlier
    yield
    boxes = dataset.values(f"{field}.detections.bounding_box")
    yield ((box[2] * WIDTH, box[3] * HEIGHT) for own in boxes for box in own)


def fiftyone_kitti(path):
    return _fiftyone(lambda fo: fo.Dataset.from_dir(path, fo.types.KITTIDetectionDataset))


def fiftyone_tar(path):
    return _fiftyone(
        lambda fo: fo.Dataset.from_archive(str(path), fo.types.KITTIDetectionDataset, cleanup=False, progress=False)
    )


def fiftyone_open_images(path):
    options = {"label_types": "detections", "load_hierarchy": False, "include_id": False}
    return _fiftyone(lambda fo: fo.Dataset.from_dir(path, fo.types.OpenImagesV6Dataset, **options))


def fiftyone_predictions(path):
    def add(dataset):
        from fiftyone.utils.yolo import add_yolo_labels

        add_yolo_labels(dataset, "found", str(path.with_name("found")), ["pistol", "rifle"])

    return _fiftyone(add, "found", lambda fo: fo.Dataset.from_images_dir(path / "data"))


def _samples(rows):
    """`rows` yields each box's image, class, corner and size."""

    def load(fo):
        boxes, samples = defaultdict(list), []
        for image, *box in rows:
            boxes[str(image)].append(box)
        for image, own in boxes.items():
            metadata = fo.ImageMetadata.build_for(image)
            scale = (metadata.width, metadata.height) * 2
            found = [
                fo.Detection(label=label, bounding_box=[float(n) / side for n, side in zip(box, scale, strict=True)])
                for label, *box in own
            ]
            samples.append(fo.Sample(image, metadata=metadata, ground_truth=fo.Detections(detections=found)))
        (dataset := fo.Dataset()).add_samples(samples)
        return dataset

    return _fiftyone(load)


def _corner_and_size(*corners):
    x1, y1, x2, y2 = map(float, corners)
    return x1, y1, x2 - x1, y2 - y1


def _lines(path):
    yield from path.read_text().splitlines()


def fiftyone_toolkit(path):
    rows = ((file.stem, *line.split()) for file in path.glob("data/Label/*") for line in _lines(file))
    return _samples((path / f"data/{stem}.jpg", label, *_corner_and_size(*box)) for stem, label, *box in rows)


def fiftyone_create_ml(path):
    def rows():
        for entry in json.loads((path / "annotations.json").read_text()):
            for box in entry["annotations"]:
                x, y, width, height = box["coordinates"].values()
                yield path / "data" / entry["image"], box["label"], x - width / 2, y - height / 2, width, height

    return _samples(rows())


def fiftyone_make_sense(path):
    return _samples((path / "data" / row[5], *row[:5]) for row in csv.reader(_lines(path / "labels.csv")))


def fiftyone_keras(path):
    rows = ((image, *box.split(",")) for image, *boxes in map(str.split, _lines(path / "train.txt")) for box in boxes)
    return _samples((path / image, label, *_corner_and_size(*box)) for image, *box, label in rows)


def fiftyone_mot(path):
    rows = csv.reader(_lines(path / "gt/gt.txt"))
    return _samples((path / f"img1/f{row[0]:0>6}.jpg", row[7], *row[2:6]) for row in rows)


def fiftyone_parquet(path):
    """FiftyOne, like gunset, needs each image as a file."""
    import pyarrow.parquet as pq

    def rows():
        (folder := path.with_name("unpacked")).mkdir()
        for batch in pq.ParquetFile(path / "train.parquet").iter_batches(500):
            for row in batch.to_pylist():
                (image := folder / row["image"]["path"]).write_bytes(row["image"]["bytes"])
                for box, label in zip(*row["objects"].values(), strict=True):
                    yield image, str(label), *box

    return _samples(rows())


def motmetrics_rows(path):
    """It reads the one text file, and opens no image."""
    import motmetrics

    yield
    table = motmetrics.io.loadtxt(path / "gt/gt.txt", fmt="mot16")
    yield
    yield table[["Width", "Height"]].to_numpy()


def _datasets(builder, path):
    """It loads, and goes through the rows. Each image is opened for its size, as in gunset, and none is decoded."""
    import io

    import datasets
    from PIL import Image

    with tempfile.TemporaryDirectory() as cache:
        yield
        dataset = datasets.load_dataset(builder, data_dir=str(path), cache_dir=cache, split="train")
        sides = []
        for batch in (
            dataset.cast_column("image", datasets.Image(decode=False)).iter(500)
            if builder == "imagefolder"
            else dataset.iter(500)
        ):
            for image, objects in zip(batch["image"], batch["objects"], strict=True):
                Image.open(io.BytesIO(image["bytes"]) if image["bytes"] else image["path"]).close()
                sides += [box[2:] for box in objects["bbox"]]
        yield
        yield sides


def datasets_folder(path):
    return _datasets("imagefolder", path)


def datasets_parquet(path):
    return _datasets("parquet", path)


if __name__ == "__main__":
    steps = globals()[sys.argv[1]](Path(sys.argv[2]))
    next(steps)
    start = time.perf_counter()
    next(steps)
    seconds = time.perf_counter() - start
    sides = [width + height for width, height in next(steps)]
    print(f"\n{json.dumps([seconds, len(sides), float(sum(sides))])}")
