"""What each kind of finding means to a reader, in order of how much it matters."""

from collections import defaultdict
from typing import NamedTuple

from gunset.core.findings import Finding


class Kind(NamedTuple):
    """`{path}` in a remedy is the dataset. A kind with no `why` is listed but never leads the report."""

    title: str
    why: str = ""
    remedy: str = ""


CLEAN = "`gunset clean {path} DIR`"
_RELABEL = "Correct the label files named below. Until then, gunset neither trains on these images nor scores them."
_FILTER = "Look at them below. To drop them, give the source `quality: reject` in datasets.yaml."
_REDRAW = "Look at them below, worst first, and correct those where the model is right."

KINDS = {
    "leak": Kind(
        "Val and test images that leak",
        "A copy or a frame of the same scene is in another split, so scores reward memory.",
        CLEAN,
    ),
    "series": Kind(
        "Val and test frames of a video that is in another split too",
        "Numbered files that look alike show the same people in the same place.",
        CLEAN,
    ),
    "no_boxes": Kind(
        "No boxes",
        "Nothing can be trained or scored.",
        "Check that the label files were downloaded, or label the images.",
    ),
    "shared": Kind(
        "Images shared with the other dataset",
        "A model trained on one has already seen this part of the other.",
        "Import both into a workspace, the second with `split: test`.",
    ),
    "in_two_splits": Kind("Listed in two splits", "The same images are trained on and scored.", CLEAN),
    "unlabelled": Kind(
        "Unlabelled images",
        "Trainers take an image with no label file for background, guns and all.",
        CLEAN,
    ),
    "unread_labels": Kind(
        "Images whose labels may be in a file that was not read",
        "Someone's work is not being used.",
        "Export those labels as YOLO, COCO or VOC.",
    ),
    "bad_row": Kind(
        "Label rows that cannot be read", "The object that each row meant would train as background.", _RELABEL
    ),
    "missing_picture": Kind(
        "Labels with no image",
        "Someone's work is not being used.",
        "Put the images back, or download the dataset again.",
    ),
    "ambiguous_picture": Kind(
        "Labels that fit several images", "They were left out, not guessed.", "Give the images different names."
    ),
    "labels_differ": Kind(
        "Label files that contradict each other",
        "One of them is out of date.",
        "Remove the stale file, or give the right one in place of the folder.",
    ),
    "missing_box": Kind("Likely missing boxes", "An unboxed object trains as background.", _REDRAW),
    "wrong_class": Kind("Likely wrong classes", "The model is sure of another class.", _REDRAW),
    "class_spelling": Kind(
        "Class names that differ only in spelling",
        "One class is being learnt and scored as two.",
        "Import the dataset into a workspace, and list them under one class in its datasets.yaml.",
    ),
    "shortcut": Kind(
        "Ways to score without looking for the object",
        "A model can learn these, and then fails on other images.",
        "Report these figures beside your scores, and add images in which the cue misleads.",
    ),
    "labels_disagree": Kind(
        "Copies whose labels disagree",
        "One label of each pair is wrong or loose.",
        "Compare each pair below, and correct or delete one.",
    ),
    "copy": Kind("Copies", "They count twice in training and in scores.", CLEAN),
    "augmented": Kind(
        "Augmented images",
        "The dataset has fewer photographs than files, and scoring these measures the augmentation.",
        "Count and score only the originals. A new split by gunset keeps the others out of val and test.",
    ),
    "unreadable": Kind(
        "Files that cannot be read as images",
        "They stop some trainers and are silently skipped by others.",
        CLEAN,
    ),
    "empty_box": Kind("Boxes with no area", "The object that each meant has no box.", _RELABEL),
    "box_outside": Kind("Boxes outside their image", "The object that each meant has no box.", _RELABEL),
    "no_class_names": Kind("No class names", "Datasets are merged and scored by name.", "Name them with `--classes`."),
    "class_not_in_split": Kind(
        "Classes missing from a split",
        "Each is either never learnt or never scored.",
        "Gather more of them, or add `--resplit` when you clean the dataset.",
    ),
    "class_imbalance": Kind(
        "Rare classes",
        "Their scores rest on few examples.",
        "Gather more of them, or merge them into another class in datasets.yaml.",
    ),
    "size_mismatch": Kind(
        "Images of another size than declared", "Their boxes may have been drawn on another version.", _RELABEL
    ),
    "repeated_box": Kind("Repeated boxes", "A detector can match only one, so the other counts as a miss.", CLEAN),
    "two_classes": Kind(
        "Objects boxed as two classes",
        "One of the two is usually wrong.",
        "Look at them below, and delete the wrong box.",
    ),
    "loose_box": Kind("Likely loose boxes", "They lower AP at strict overlaps.", _REDRAW),
    "link_outside": Kind(
        "Links that were not followed",
        "What they point to is not in this report.",
        "Copy their targets into the dataset.",
    ),
    "blank": Kind("Blank images", "They teach nothing.", _FILTER),
    "blurred": Kind("Blurred images", "They matter if your cameras are sharp.", _FILTER),
    "dark": Kind("Dark images", "They matter unless you work at night.", _FILTER),
    "blown_out": Kind("Blown-out images", "Little detail is left in them.", _FILTER),
    "tiny": Kind("Tiny images", "They are mostly thumbnails and icons.", _FILTER),
    "tiny_box": Kind("Tiny boxes", "They are often slips of the mouse.", "Look at them below, and delete the slips."),
    "box_clipped": Kind("Boxes that overhang their image"),
    "missing_split": Kind("Splits that are named but not there"),
    "unread_file": Kind("Files that were not read"),
    "passed_over": Kind("Images that were passed over"),
    "images_not_here": Kind("Tables that also label images that are not here"),
    "labels_twice": Kind("Labels stored twice"),
    "resembles_removed": Kind("Held because they resemble a removed image"),
    "new_boxes": Kind("Boxes that a source added after a person's answer"),
    "not_negative": Kind("Not taken as negatives"),
    "cannot_balance": Kind("What no split can balance"),
    "links_splits": Kind("Held out because they link two splits"),
    "spare_sibling": Kind("Held out as augmented or further versions of a val or test image"),
    "split_emptied": Kind("Splits that cleaning emptied"),
    "not_written": Kind("What the format cannot hold"),
    "group_cut": Kind("Groups that the folds cut in two"),
}


def by_kind(findings: list[Finding]) -> list[tuple[str, Kind, list[Finding]]]:
    """Return the findings by kind, those that matter most first."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.kind].append(finding)
    known = [key for key in KINDS if key in grouped]
    return [
        (key, KINDS.get(key) or Kind(key.replace("_", " ").capitalize()), grouped[key])
        for key in [*known, *sorted(grouped.keys() - KINDS.keys())]
    ]


def headcount(findings: list[Finding]) -> int:
    """A finding about the whole dataset is not counted beside those about its images."""
    return sum(bool(finding.file) for finding in findings) or len(findings)
