"""A state machine that drives a workspace beside `truth`, and checks the design's rules after every step."""

import json
import shutil
import tempfile
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import yaml
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from PIL import Image, ImageOps

import gunset
from gunset.workspace.labels.edits import Change
from gunset.workspace.labels.marks import Marking
from gunset.workspace.live import LiveDataset
from tests.annotation.support import box
from tests.machine.studio import Sent, Server
from tests.machine.truth import CLASSES, Answer, Edit, Known
from tests.support import save_image, write_files

SIZE, CELL = (160, 120), 40
EDITS = {
    "same": lambda image: image,
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90, expand=True),
    "padded": lambda image: ImageOps.pad(image, (200, 200)),
    "cropped": lambda image: image.crop((8, 6, *SIZE)),
}
some = st.integers(0, 999)
several = st.lists(some, min_size=1, max_size=3)
cells = st.frozensets(st.integers(0, 3), max_size=2)  # Each class has a row of the grid to itself.
formats = st.sampled_from(["yolo", "coco", "voc", "csv"])
edits = st.sampled_from(sorted(EDITS))
few = st.frozensets(st.integers(0, 1), max_size=2)  # So that annotators often agree.
kinds = st.sampled_from(["answer", "answer", "overwrite", "skip", "review", "review"])
clicks = st.tuples(kinds, some, st.sampled_from([1, 2]), st.tuples(few, few, few), st.booleans())


def corners(name, cell):
    x, y = cell * CELL, CLASSES.index(name) * CELL
    return x + 4, y + 4, x + CELL - 4, y + CELL - 4


def yolo_rows(boxes, classes):
    sides = ((classes.index(name), *corners(name, cell)) for name, cell in sorted(boxes))
    return "".join(
        f"{n} {(x1 + x2) / 2 / SIZE[0]} {(y1 + y2) / 2 / SIZE[1]} {(x2 - x1) / SIZE[0]} {(y2 - y1) / SIZE[1]}\n"
        for n, x1, y1, x2, y2 in sides
    )


def number_of(file):
    """Every file that the machine makes is named for its image. A copy's name starts with a letter."""
    stem = Path(file).name.partition("_")[0]
    return int(stem) if stem.isdecimal() else None


class Workspace(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.numbers = Path(tempfile.mkdtemp()), count()
        self.name, self.classes, self.names = "guns", ["gun"], {name: name for name in CLASSES}
        self.images, self.ever_in_test, self.format = {}, set(), "yolo"
        self.server, self.sent = Server(), []
        self.serving = patch("gunset.workspace.annotating.servers.open_server", lambda root: nullcontext(self.server))
        self.serving.start()

    def teardown(self):
        self.serving.stop()
        shutil.rmtree(self.root)

    @initialize()
    def start(self):
        write_files(self.root, {"a/classes.txt": "gun", "b/classes.txt": "gun"})
        save_image(self.root / "private/own.jpg", SIZE, 10**6)
        for source in "ab":  # Nothing changes these two, since a source with no gun at all would stop the build.
            self.add(source, frozenset([0]))
        for number in range(9):
            self.add("ab"[number % 2], None if number > 6 else frozenset([number % 4]))
        self.configure()

    # The user's files.

    def add(self, source, imported):
        number = len(self.images)
        self.images[number] = Known(source, f"{number}_0.jpg", imported)
        self.put(number)

    def path(self, number):
        return self.root / self.images[number].source / self.images[number].file

    def put(self, number):
        known, path = self.images[number], self.path(number)
        if not path.exists():
            save_image(path, SIZE, number, quality=90)
        path.with_suffix(".txt").unlink(missing_ok=True)
        if known.imported is not None:
            rows = yolo_rows({("gun", cell) for cell in known.imported}, ["gun"])
            path.with_suffix(".txt").write_text(rows + "0 0.5 oops\n" * known.lost_a_row)

    def configure(self):
        unlabelled = [self.names[name] for name in self.classes[1:]]
        sources = [{"import": f"../{name}", "licence": "CC0-1.0", "unlabelled": unlabelled} for name in "ab"]
        dataset = {
            "classes": {self.names[name]: [name, f"{name} 2"] for name in self.classes},
            "sources": [*sources, {"import": "../private", "publish": False}],
            "split": {"ratios": [50, 25, 25], "method": "random"},
        }
        write_files(
            self.root, {"workspace/datasets.yaml": yaml.safe_dump({"datasets": {self.name: dataset}}, sort_keys=False)}
        )

    def call(self, command, *arguments, **options):
        return getattr(gunset, command)(self.name, *arguments, workspace=self.root / "workspace", **options)

    def scratch(self):
        return self.root / "scratch" / str(next(self.numbers))

    def pick(self, *choices):
        there = [number for number, known in self.images.items() if number > 1 and known.present and not known.removed]
        return sorted({there[choice % len(there)] for choice in choices})

    def has_images_to_spare(self):
        return sum(known.present and not known.removed for known in self.images.values()) > 6

    @rule(source=st.sampled_from("ab"), labels=st.lists(st.none() | cells, min_size=1, max_size=4))
    def import_more(self, source, labels):
        for imported in labels:
            self.add(source, imported)

    @rule(choices=several, imported=st.none() | cells, lose_a_row=st.booleans())
    def edit_source_labels(self, choices, imported, lose_a_row):
        for number in self.pick(*choices):
            self.images[number].imported = imported
            self.images[number].lost_a_row = lose_a_row and imported is not None
            self.put(number)
        self.check_release()  # Before a build has seen it.

    def answered(self):
        return [number for number in self.pick(*range(99)) if self.images[number].answers]

    @precondition(lambda self: self.images and self.answered())
    @rule(cell=st.integers(0, 3))
    def add_a_gun_to_the_source_of_answered_images(self, cell):
        for number in self.answered():
            self.images[number].imported = (self.images[number].imported or frozenset()) | {cell}
            self.put(number)

    @rule(choices=st.lists(some, min_size=3, max_size=12), encode_again=st.booleans(), rename=st.booleans())
    def edit_files(self, choices, encode_again, rename):
        for number in self.pick(*choices):
            path, stamp = self.path(number), next(self.numbers)
            if encode_again:
                save_image(path, SIZE, number, quality=80 + stamp % 9)
            path.write_bytes(b"\xff\xd8\xff\xfe\x00\x08%06d" % stamp + path.read_bytes()[2:])
            if rename:
                self.images[number].file = f"{number}_{stamp}.jpg"
                path.with_suffix(".txt").unlink(missing_ok=True)
                path.rename(self.path(number))
                self.put(number)

    @precondition(has_images_to_spare)
    @rule(choice=some)
    def delete_a_file(self, choice):
        (number,) = self.pick(choice)
        if self.images[number].private:  # Its copy would take its place, and the truth knows nothing of copies.
            return
        self.path(number).unlink()
        self.path(number).with_suffix(".txt").unlink(missing_ok=True)
        self.images[number].present = False

    @precondition(lambda self: not all(known.present for known in self.images.values()))
    @rule()
    def put_files_back(self):
        for number, known in self.images.items():
            known.present = True
            self.put(number)

    @rule(choice=some, edit=edits)
    def add_a_private_copy(self, choice, edit):
        (number,) = self.pick(choice)
        EDITS[edit](Image.open(self.path(number))).save(self.root / f"private/of{number}_{edit}.jpg", quality=92)
        self.images[number].private = True

    # Settings.

    @precondition(lambda self: len(self.classes) < len(CLASSES))
    @rule(label_it=st.booleans())
    def add_a_class(self, label_it):
        self.classes.append(name := CLASSES[len(self.classes)])
        self.configure()
        if label_it:  # Or too few images would stay usable for later steps to show much.
            self.check()
            there = [number for number, known in self.images.items() if known.present and not known.removed]
            self.label({number: {name: frozenset([number % 4])} for number in there})

    @rule(choice=some)
    def rename_a_class(self, choice):
        name = self.classes[choice % len(self.classes)]
        self.names[name] = name if self.names[name] != name else f"{name} 2"
        self.configure()

    @rule(name=st.sampled_from(["guns", "firearms", "v2"]))
    def rename_the_dataset(self, name):
        self.name = name
        self.configure()

    # Labels.

    def label(self, drawn, by_model=False, **options):
        folder, call, classes = self.scratch(), next(self.numbers), list(next(iter(drawn.values())))
        write_files(folder, {"classes.txt": "\n".join(self.names[name] for name in classes)})
        for number, by_class in drawn.items():
            shutil.copyfile(self.path(number), folder / f"{number}.jpg")
            boxes = {(name, cell) for name in by_class for cell in by_class[name]}
            (folder / f"{number}.txt").write_text(yolo_rows(boxes, classes))
            known = self.images[number]
            # That a model sees nothing new says too little of an image which nobody has looked at.
            if boxes - known.boxes(self.classes) or not by_model or any(known.of_class(n)[1] for n in self.classes):
                known.hear(call, "label", by_class, self.classes, by_model)
        self.call("label", folder, model_labelled=by_model, author="a model" if by_model else "a team", **options)

    @rule(choices=several, choice=some, drawn=cells, by_model=st.booleans())
    def label_one_class(self, choices, choice, drawn, by_model):
        name = self.classes[choice % len(self.classes)]
        self.label({number: {name: drawn} for number in self.pick(*choices)}, by_model)

    @rule(choices=several, drawn=st.tuples(cells, cells, cells))
    def label_every_class(self, choices, drawn):
        by_class = dict(zip(self.classes, drawn, strict=False))
        self.label(dict.fromkeys(self.pick(*choices), by_class), empty="negative")

    @rule(choices=several, choice=some, cell=st.integers(0, 3))
    def hand_in_half_a_coco_file(self, choices, choice, cell):
        """It lists every image, and has boxes for a few."""
        folder, call, name = self.scratch(), next(self.numbers), self.classes[choice % len(self.classes)]
        listed, done, (x1, y1, x2, y2) = self.pick(*range(99)), self.pick(*choices), corners(name, cell)
        document = {
            "images": [{"id": number, "file_name": f"{number}.jpg"} for number in listed],
            "annotations": [
                {"image_id": number, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]} for number in done
            ],
            "categories": [{"id": 1, "name": self.names[name]}],
        }
        write_files(
            folder, {"done.json": json.dumps(document)} | {f"{n}.jpg": self.path(n).read_bytes() for n in listed}
        )
        for known in map(self.images.get, done):
            now, author, _ = known.of_class(name)
            if now != {cell} or author == "model":  # Boxes that were only loaded and saved show no work.
                known.hear(call, "label", {name: frozenset([cell])}, self.classes)
        self.call("label", folder)

    @rule(waiting=st.booleans(), choice=some, cell=st.integers(0, 3), to=formats)
    def correct_an_export(self, waiting, choice, cell, to):
        """A gun is added to one image in place, and the whole comes back, perhaps in another format."""
        if (folder := self.export(waiting, "yolo")) is None:
            return
        files = sorted(file for file in folder.rglob("*.jpg") if number_of(file) is not None)
        if not files:
            return
        file, call = files[choice % len(files)], next(self.numbers)
        known = self.images[number_of(file)]
        boxes = known.boxes(self.classes)
        if ("gun", cell) in boxes:
            return
        text = folder / str(file.relative_to(folder).with_suffix(".txt")).replace("images", "labels")
        text.write_text(yolo_rows(boxes | {("gun", cell)}, self.classes))
        drawn = {name: known.of_class(name)[0] | ({cell} if name == "gun" else set()) for name in self.classes}
        known.hear(call, "label", drawn, self.classes)
        for other in [] if waiting else map(self.images.get, map(number_of, files)):  # They confirm a model's boxes.
            other.hear(call, "label", {name: other.of_class(name)[0] for name in self.classes}, self.classes)
        if to != "yolo" and not waiting:
            gunset.convert(folder, folder := self.scratch(), to=to, workers=1)
        names = [self.names[name] for name in self.classes]
        self.call("label", folder, classes=names, empty=None if waiting else "negative")

    @rule(cell=st.integers(0, 3))
    def accept_a_model(self, cell):
        call = next(self.numbers)

        def predict(weights, dataset):
            files = [file for file in dataset.images["file"] if number_of(file) is not None]
            for known in map(self.images.get, map(number_of, files)):
                lacking = [name for name in self.classes if not known.of_class(name)[1]]
                if len(lacking) < len(self.classes) or {(name, cell) for name in lacking} - known.boxes(self.classes):
                    known.hear(call, "label", dict.fromkeys(lacking, frozenset([cell])), self.classes, by_model=True)
            rows = [(file, name, *corners(name, cell), 0.9) for file in files for name in self.classes]
            table = pd.DataFrame(rows, columns=["file", "label", "x1", "y1", "x2", "y2", "score"])
            return SimpleNamespace(classes=self.classes, boxes={"clean": table})

        if self.call("annotate_push", dry_run=True)["files"] and not any(
            k.in_doubt(self.classes) for k in self.images.values()
        ):
            with patch("gunset.baselines.inference.prediction.predict", predict):
                self.call("annotate_accept", model="model.pt")

    # Annotators.

    @rule(overlap=st.sampled_from([0, 1, 1]), steps=st.lists(clicks, min_size=2, max_size=8))
    def send_a_batch(self, overlap, steps):
        before = set(self.server.tasks)
        files = self.call("annotate_push", size=2, overlap=overlap)["files"]
        tasks = [task["data"] for number, task in self.server.tasks.items() if number not in before]
        for number, task in zip(map(number_of, files), tasks, strict=True):
            if number is not None:
                seen = {name: self.images[number].of_class(name)[0] for name in self.classes}
                self.sent.append(Sent(number, task["gunset"].split()[0], task["image_id"], 1 + overlap, seen))
        self.answer_edit_skip_and_review(steps)

    @precondition(lambda self: self.sent)
    @rule(steps=st.lists(clicks, min_size=1, max_size=6))
    def answer_edit_skip_and_review(self, steps):
        for click, choice, user, drawn, pulls in steps:
            if not (there := [each for each in self.sent if not self.images[each.number].removed]):
                return
            sent = there[-1 - choice % min(len(there), 3)]
            boxes = frozenset((name, cell) for name, own in zip(sent.seen, drawn, strict=False) for cell in own)
            result = [box(self.names[name], corners(name, cell), SIZE) for name, cell in sorted(boxes)]
            # What such a server overwrites before a pull is gone, and a review's task comes with a pull.
            if click in ("skip", "overwrite") or (click == "review" and not self.task_of(sent, "review")):
                self.pull()
            if click == "review" and (task := self.task_of(sent, "review")):
                sent.review = self.server.submit(task, 3, result), boxes
                sent.shown = max(sent.shown, task["id"])
            elif click == "skip":
                if not any(a["was_cancelled"] for a in self.task_of(sent, "first")["annotations"]):
                    self.server.submit(self.task_of(sent, "first"), user, None)
            elif click != "review":
                task = self.task_of(sent, "first")
                theirs = [a for a in task["annotations"] if a["completed_by"] != user and a["result"] != result]
                over = theirs[0]["completed_by"] if click == "overwrite" and theirs else None
                if click == "answer" and any(a["updated_by"] != a["completed_by"] for a in task["annotations"]):
                    self.pull()
                sent.answers[user] = self.server.submit(task, user, result, over), boxes
            if pulls:
                self.pull()
        self.pull()

    def task_of(self, sent, stage):
        tasks = self.server.tasks_of(f"{sent.marker} {stage}")
        return next((task for task in reversed(tasks) if task["data"]["image_id"] == sent.sha256), None)

    def pull(self):
        self.call("annotate_pull")
        call, answered = next(self.numbers), set()
        for sent in reversed(self.sent):
            if sent.number in answered or (verdict := sent.verdict()) is None:
                continue
            answered.add(sent.number)
            if verdict != sent.applied:
                known, sent.applied = self.images[sent.number], verdict
                known.answers = [answer for answer in known.answers if answer.command != sent.marker]
                for name, seen in sent.seen.items():
                    cells = frozenset(cell for label, cell in verdict[0] if label == name)
                    known.answers.append(Answer(call, sent.marker, False, name, cells, seen, bool(verdict[1])))

    def latest_call(self):
        answers = (answer for known in self.images.values() for answer in known.answers)
        return max((answer.call for answer in answers if answer.command == "label"), default=None)

    @precondition(lambda self: self.latest_call() is not None)
    @rule()
    def undo_labels(self):
        call = self.latest_call()
        self.call("label", undo=True)
        for known in self.images.values():
            known.answers = [answer for answer in known.answers if answer.call != call]

    @rule(choices=several, word=st.sampled_from(["keep", "reject", "complete", "undo"]))
    def mark(self, choices, word):
        numbers, call = self.pick(*choices), next(self.numbers)
        self.call("mark", [self.path(number) for number in numbers], **{word: True})
        for known in map(self.images.get, numbers):
            if word == "complete":
                known.hear(call, "mark", {name: known.of_class(name)[0] for name in self.classes}, self.classes)
            else:
                known.rejected = word == "reject"
            if word == "undo":
                known.answers = [answer for answer in known.answers if answer.command != "mark"]

    # The app.

    def in_the_app(self):
        return LiveDataset(self.name, self.root / "workspace")

    def check_before_a_build(self):
        dataset, classes = gunset.load(self.name, self.root / "workspace"), {v: k for k, v in self.names.items()}
        usable = dataset.usable()
        found = {
            number_of(file): sorted((classes[box.label], round(box.x1) // CELL) for box in boxes)
            for file, boxes in zip(usable.images["file"], usable.box_lists(), strict=True)
        }
        assert found == self.expected(usable=True), "a decision in the app is not in the dataset at once"

    @rule(choices=several, choice=some, cell=st.integers(0, 3))
    def draw_or_delete_a_box_in_the_app(self, choices, choice, cell):
        live, name = self.in_the_app(), self.classes[choice % len(self.classes)]
        for known in map(self.images.get, self.pick(*choices)):
            file, draws = f"{known.source}/{known.file}", cell not in known.of_class(name)[0]
            box = (self.names[name], *corners(name, cell))
            there = [each[1:6] for each in live.index.dataset.boxes_by_file()[file]]
            old = next((each for each in there if (each[0], round(each[1])) == box[:2]), None)
            outcome = live.edit([Change(file, old, box if draws else None)])
            known.edits.append(Edit(next(self.numbers), outcome.decision, name, cell, draws))
        self.check_before_a_build()

    def last_edited(self):
        there = (self.images[number] for number in self.pick(*range(99)))
        return [k for k in there if k.edits and all(answer.call < k.edits[-1].call for answer in k.answers)]

    @precondition(lambda self: self.images and self.last_edited())
    @rule()
    def undo_an_edit(self):
        self.in_the_app().undo(self.last_edited()[0].edits.pop().decision)
        self.check_before_a_build()

    @rule(choices=several, word=st.sampled_from(["keep", "reject"]), is_undone=st.booleans())
    def mark_in_the_app(self, choices, word, is_undone):
        live, chosen = self.in_the_app(), [self.images[number] for number in self.pick(*choices)]
        outcome = live.mark([f"{k.source}/{k.file}" for k in chosen], Marking(**{word: True}, tag=["seen"]), None)
        if is_undone and outcome.decision:
            live.undo(outcome.decision)
        for known in [] if is_undone else chosen:
            known.rejected = word == "reject"
        self.check_before_a_build()

    # Takedowns and splits.

    @precondition(has_images_to_spare)
    @rule(choice=some, edit=edits)
    def remove_an_image_whose_copy_then_turns_up(self, choice, edit):
        (number,) = self.pick(choice)
        gunset.remove(self.path(number), yes=True, workspace=self.root / "workspace")
        self.images[number].removed = True
        EDITS[edit](Image.open(self.path(number))).save(copy := self.root / f"a/back{number}_{edit}.jpg", quality=92)
        copy.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2")

    @rule(to=formats)
    def convert(self, to):
        for waiting in (False, True):
            if folder := self.export(waiting, self.format):
                gunset.convert(folder, converted := self.scratch(), to=to, workers=1)
                assert self.read(converted) == self.read(folder)
        self.format = to

    @rule()
    def split_afresh(self):
        if self.build(resplit=True) and self.expected(usable=True):
            self.ever_in_test.clear()

    # What must hold.

    def build(self, **options):
        """Return whether there is a split, which takes three usable images."""
        try:
            return bool(self.call("build", workers=1, **options)["split"])
        except gunset.GunsetError as error:
            if "too few for 3 splits" not in str(error):
                raise
            return False

    def export(self, waiting, to):
        try:
            self.call("export", folder := self.scratch(), waiting=waiting, to=to, workers=1)
        except gunset.GunsetError as error:
            if "waits for labels" not in str(error) and "is labelled yet" not in str(error):
                raise
            return None
        return folder

    def read(self, folder):
        """Return each file's boxes as cells, its split, its status and whether it is usable."""
        dataset, classes = gunset.read(folder), {label: name for name in CLASSES for label in (name, f"{name} 2")}
        found = {}
        for image, usable, boxes in zip(
            dataset.images.itertuples(), dataset.is_usable, dataset.box_lists(), strict=True
        ):
            drawn = sorted((classes[box.label], round(box.x1) // CELL) for box in boxes)
            if number_of(image.file) is not None:
                assert sorted(tuple(map(round, box.corners)) for box in boxes) == sorted(
                    corners(*each) for each in drawn
                )
            found[Path(image.file).name] = drawn, image.split, image.status, usable
        return found

    def expected(self, usable):
        return {
            number: sorted(known.boxes(self.classes))
            for number, known in self.images.items()
            if known.present and not (known.rejected or known.removed) and known.is_usable(self.classes) == usable
        }

    @invariant()
    def check(self):
        has_split = self.build()
        ready, waiting = (self.read(out) if (out := self.export(each, self.format)) else {} for each in (False, True))
        assert not [file for file in {**ready, **waiting} if file.startswith("back")], "a removed image came back"
        assert all(usable for *_, usable in ready.values())
        assert not any(usable for *_, usable in waiting.values())
        found = {number_of(file): boxes for file, (boxes, *_) in ready.items()}
        assert found == self.expected(usable=True) or not has_split, "rules 1 and 2, for usable images"
        found = {number_of(file): boxes for file, (boxes, *_) in waiting.items() if boxes}
        assert found == {n: boxes for n, boxes in self.expected(usable=False).items() if boxes}, (
            "rule 1, for the others"
        )
        splits = {number_of(file): split for file, (_, split, *_) in ready.items()}
        self.ever_in_test |= {number for number, split in splits.items() if split == "test"}
        assert not [number for number in self.ever_in_test if splits.get(number) == "train"], "rule 3"
        self.check_release(splits if has_split else None)
        shutil.rmtree(self.root / "scratch", ignore_errors=True)

    def check_release(self, splits=None):
        public = {n: boxes for n, boxes in self.expected(usable=True).items() if not self.images[n].private}
        try:
            self.call("publish", folder := self.scratch(), workers=1)
        except gunset.GunsetError:
            assert splits is None or {splits[number] for number in public} != {"train", "val", "test"}, "it was refused"
            return
        released = self.read(folder)
        assert {number_of(file): boxes for file, (boxes, *_) in released.items()} == public, "rule 4"
        assert len(pd.read_csv(folder / "manifest.csv")) == len(public)
        assert splits is None or all(splits[number_of(file)] == split for file, (_, split, *_) in released.items())
