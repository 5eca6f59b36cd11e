"""A workspace beside its sources, with short ways to drive it through the public functions."""

import json
from itertools import count

import yaml

import gunset
from tests.support import run_gunset, write_files

GUN, OTHER_GUN, PERSON = "0 0.5 0.5 0.5 0.4\n", "0 0.1 0.1 0.1 0.1\n", "0.9 0.5 0.1 0.8\n"
# The same, in pixels of a 200×100 image.
GUN_BOX, OTHER_GUN_BOX, PERSON_BOX = ("gun", 50, 30, 150, 70), ("gun", 10, 5, 30, 15), ("person", 170, 10, 190, 90)


def source(name, **settings):
    return {"import": f"../{name}", "licence": "CC0-1.0", **settings}


def boxes_by_stem(dataset):
    rows = zip(dataset.images["file"], dataset.box_lists(), strict=True)
    return {
        file.rpartition("/")[2].partition(".")[0]: sorted((b.label, *map(round, b.corners)) for b in boxes)
        for file, boxes in rows
    }


class Bench:
    def __init__(self, root):
        self.root, self.workspace, self.name, self._numbers = root, root / "workspace", "guns", count()

    def yolo(self, folder, seeds, rows=GUN, names="gun"):
        """Write an image for each seed. With `rows=None` they get no label files."""
        files = {f"images/{seed}.jpg": seed for seed in seeds}
        if rows is not None:
            files |= {f"labels/{seed}.txt": rows for seed in seeds} | {"classes.txt": names.replace(",", "\n")}
        return write_files(self.root / folder, files)

    def coco(self, folder, listed, boxes, names=("gun",)):
        """`boxes` holds a list for some of the seeds that are listed."""
        annotations = [
            {"image_id": seed, "category_id": names.index(name), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for seed, own in boxes.items()
            for name, x1, y1, x2, y2 in own
        ]
        document = {
            "images": [{"id": seed, "file_name": f"{seed}.jpg"} for seed in listed],
            "annotations": annotations,
            "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        }
        return write_files(self.yolo(folder, listed, None), {"instances_default.json": json.dumps(document)})

    def configure(self, *sources, classes=("gun",), others=None, **settings):
        dataset = {"classes": classes if isinstance(classes, dict) else list(classes), "sources": list(sources)}
        datasets = {self.name: dataset | settings} | (others or {})
        write_files(self.workspace, {"datasets.yaml": yaml.safe_dump({"datasets": datasets}, sort_keys=False)})

    def build(self, *sources, **settings):
        if sources:
            self.configure(*sources, **settings)
        return self.call("build", workers=1)

    def call(self, command, *arguments, **options):
        return getattr(gunset, command)(self.name, *arguments, workspace=self.workspace, **options)

    def run(self, *arguments):
        return run_gunset(*arguments, cwd=self.workspace)

    def new(self):
        return self.root / f"out-{next(self._numbers)}"

    def export(self, **options):
        self.call("export", out := self.new(), workers=1, **options)
        return out

    def boxes(self, **options):
        """Build, and return the boxes of each exported image."""
        self.build()
        return boxes_by_stem(gunset.read(self.export(**options)))

    def splits(self):
        return {path.stem: path.parent.name for path in self.export().glob("images/*/*")}

    def publish(self):
        self.call("publish", out := self.new(), workers=1)
        return out

    def published(self):
        return set(boxes_by_stem(gunset.read(self.publish())))

    def remove(self, target, **options):
        return gunset.remove(target, workspace=self.workspace, **options)
