"""Decisions made in the app, beside the commands and the sources that change the same images."""

import random
import shutil

import pandas as pd
import pytest
from PIL import Image

import gunset
from gunset.workspace.labels.edits import SORTING, Change
from gunset.workspace.labels.marks import Marking
from gunset.workspace.live import LiveDataset
from tests.workspace.bench import GUN, GUN_BOX, OTHER_GUN, OTHER_GUN_BOX, boxes_by_stem, source

FILE = "a/images/1.jpg"
RIFLE_BOX = ("rifle", *GUN_BOX[1:])


def opened(bench):
    return LiveDataset(bench.name, bench.workspace)


def stored(live, file, box):
    """Return the box with the corners that gunset holds, which a text format leaves a hair off."""
    boxes = live.index.dataset.boxes_by_file()[file]
    return next(each[1:6] for each in boxes if (each.label, *map(round, each[2:6])) == box)


def change(live, file, old, new, **options):
    return live.edit([Change(file, old and stored(live, file, old), new)], **options).decision


def used(bench):
    bench.call("build", until="curate", workers=1)
    dataset = gunset.load(bench.name, bench.workspace).usable()
    return dict(
        zip(
            dataset.images["file"],
            ([(b.label, *map(round, b.corners)) for b in own] for own in dataset.box_lists()),
            strict=True,
        )
    )


def start(bench, rows=GUN, **settings):
    bench.yolo("a", range(6), rows)
    bench.build(source("a", **(settings or {"absent": ["rifle"]})), classes=("gun", "rifle"))
    return opened(bench)


def with_a_copy(bench, rows, same_bytes, **settings):
    bench.yolo("a", range(6))
    bench.yolo("b", [1], rows)
    if not same_bytes:
        Image.open(bench.root / FILE).save(bench.root / "b/images/1.jpg", quality=60)
    bench.build(source("a"), source("b", **settings))
    return opened(bench)


def test_drawing_a_box_is_no_look_for_its_class(bench):
    live = start(bench, unlabelled=["rifle"])

    change(live, FILE, None, ("rifle", 0, 0, 20, 20))

    assert used(bench) == {}
    assert bench.boxes(waiting=True)["1"] == [GUN_BOX, ("rifle", 0, 0, 20, 20)]
    live.mark([FILE], Marking(complete=True), None)
    assert used(bench) == {FILE: [GUN_BOX, ("rifle", 0, 0, 20, 20)]}


def test_deleting_the_only_box_of_an_image_that_nobody_has_looked_at_makes_no_negative(bench):
    live = start(bench, unlabelled=["gun", "rifle"])

    change(live, FILE, GUN_BOX, None)
    bench.call("label", bench.yolo("hand", [1], "", names="rifle"))

    assert used(bench) == {}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (GUN + OTHER_GUN, [OTHER_GUN_BOX, RIFLE_BOX]),
        ("0 0.52 0.5 0.5 0.4\n", [RIFLE_BOX]),
        ("", [RIFLE_BOX]),
    ],
)
def test_an_edit_stands_while_the_images_other_boxes_follow_the_source(bench, rows, expected):
    change(start(bench), FILE, GUN_BOX, RIFLE_BOX)

    bench.yolo("a", [1], rows)

    assert bench.boxes()["1"] == expected


def test_deleting_one_of_two_overlapping_guns_leaves_the_other_even_when_the_source_moves_it(bench):
    live = start(bench, GUN + "0 0.55 0.5 0.5 0.4\n")

    change(live, FILE, GUN_BOX, None)
    bench.yolo("a", [1], GUN + "0 0.56 0.5 0.5 0.4\n")

    assert bench.boxes()["1"] == [("gun", 62, 30, 162, 70)]


def test_an_older_export_that_comes_back_is_merged_with_the_edit(bench):
    live, out = start(bench), bench.export()
    change(live, FILE, GUN_BOX, RIFLE_BOX)

    next(out.glob("labels/*/1.txt")).write_text(GUN + OTHER_GUN)
    bench.call("label", out)

    assert bench.boxes()["1"] == [OTHER_GUN_BOX, RIFLE_BOX]


@pytest.mark.parametrize("same_bytes", [True, False])
def test_a_dropped_copy_does_not_bring_a_deleted_box_back(bench, same_bytes):
    live = with_a_copy(bench, GUN, same_bytes)

    change(live, FILE, GUN_BOX, None)

    assert {file: boxes for file, boxes in used(bench).items() if "1.jpg" in file} == {FILE: []}


def test_a_copy_never_trains_without_the_box_that_was_drawn_on_another(bench):
    live, copy = with_a_copy(bench, GUN, same_bytes=False), "b/images/1.jpg"
    change(live, FILE, None, OTHER_GUN_BOX)

    with pytest.raises(gunset.GunsetError, match=f"dropped copy of {FILE}"):
        change(live, copy, GUN_BOX, None)
    kept = live.mark([copy], Marking(keep=True), None)
    assert [file for file in used(bench) if "1.jpg" in file] == [FILE]
    change(live, copy, GUN_BOX, ("gun", 52, 30, 150, 70))
    live.undo(kept.decision)

    assert [file for file in used(bench) if "1.jpg" in file] == []
    assert len(opened(bench).index.dataset.where("finding:labels_disagree")) == 1


@pytest.mark.parametrize("same_bytes", [True, False])
def test_vouching_for_both_sides_of_a_dispute_leaves_it_open(bench, same_bytes):
    with_a_copy(bench, GUN + OTHER_GUN, same_bytes)

    marked = bench.call("mark", where="file:*", complete=True)

    assert [len(boxes) for file, boxes in used(bench).items() if "1.jpg" in file] == [2]
    assert "1 image stayed in doubt" in " ".join(marked.notes)


def test_an_edit_to_the_copy_that_lacks_a_gun_does_not_make_that_gun_background(bench):
    live = with_a_copy(bench, GUN + OTHER_GUN, same_bytes=False)

    change(live, FILE, GUN_BOX, ("gun", 52, 30, 150, 70))

    assert [file for file in used(bench) if "1.jpg" in file] == ["b/images/1.jpg"]


@pytest.mark.parametrize("same_bytes", [True, False])
def test_the_copy_that_is_chosen_is_used_once_with_its_own_boxes_until_that_is_undone(bench, same_bytes):
    live, before = with_a_copy(bench, GUN + OTHER_GUN, same_bytes), used(bench)

    outcome = live.choose(FILE, "b/images/1.jpg")

    assert [boxes for file, boxes in used(bench).items() if "1.jpg" in file] == [[GUN_BOX]]
    live.undo(outcome.decision)
    assert used(bench) == before


@pytest.mark.parametrize("same_bytes", [True, False])
def test_the_source_of_higher_priority_wins_a_disagreement_even_with_fewer_boxes(bench, same_bytes):
    with_a_copy(bench, GUN + OTHER_GUN, same_bytes, priority=-1)

    assert {file: boxes for file, boxes in used(bench).items() if "1.jpg" in file} == {FILE: [GUN_BOX]}


def test_a_proposal_that_nobody_confirmed_is_released_as_model_labelled_and_without_tags(bench):
    live = start(bench)
    for number in (1, 2):
        change(live, f"a/images/{number}.jpg", GUN_BOX, RIFLE_BOX, command=SORTING, by_model=True)
    live.mark(["a/images/2.jpg"], Marking(complete=True, tag=["ask-a-lawyer"]), None)
    bench.build()

    manifest = pd.read_csv((release := bench.publish()) / "manifest.csv")

    by = dict(zip(manifest["file"].str[-5], manifest["labelled_by"], strict=True))
    assert (by["0"], by["1"], by["2"]) == ("import", "model", "person")
    assert not [path for path in release.rglob("*.*") if b"ask-a-lawyer" in path.read_bytes()]
    assert len(gunset.read(bench.export()).where("tag:ask-a-lawyer")) == 1


def test_an_edit_that_a_later_one_rests_on_is_not_undone_first(bench):
    live = start(bench)
    first = change(live, FILE, GUN_BOX, OTHER_GUN_BOX)
    second = change(live, FILE, OTHER_GUN_BOX, ("gun", 100, 0, 120, 20))

    with pytest.raises(gunset.GunsetError, match="undo those first"):
        live.undo(first)
    for decision in (second, first):
        live.undo(decision)

    assert bench.boxes()["1"] == [GUN_BOX]
    with pytest.raises(gunset.GunsetError, match="already been undone"):
        live.undo(first)


def test_curating_a_part_gives_the_members_and_counts_of_curating_the_whole(bench):
    bench.yolo("a", range(5))
    bench.yolo("b", [0, 1], GUN)
    bench.yolo("b", [2, 3], GUN + OTHER_GUN)
    bench.yolo("b", [4, 5], None)
    for seed in (1, 3):
        Image.open(bench.root / f"a/images/{seed}.jpg").save(bench.root / f"b/images/{seed}.jpg", quality=60)
    bench.build(source("a"), source("b"))
    live, rng, made = opened(bench), random.Random(0), []

    def standing(dataset):
        status, columns = bench.call("status"), ["status", "complete", "reason", "labelled_by", "tags", "twin"]
        counts = [status[key] for key in ("images", "dropped", "waiting", "boxes_read")]
        findings = sorted(f for f in dataset.findings if f.kind in ("copy", "labels_disagree", "dropped", "waiting"))
        return dataset.images[columns].to_numpy().tolist(), list(map(set, dataset.box_lists())), findings, counts

    for step in range(24):
        file = rng.choice(live.index.files)
        boxes, other = live.index.dataset.boxes_by_file()[file], "ba"[file[0] == "b"] + file[1:]
        if step % 4 == 0 and not len(live.index.dataset.where(f"file:{file} status:rejected")):
            made.append(live.edit([Change(file, boxes[0][1:6] if boxes else None, ("gun", step, 80, step + 9, 90))]))
        elif step % 4 == 1:
            made.append(live.mark([file], Marking(**{rng.choice(["keep", "reject", "complete"]): True}), None))
        elif step % 4 == 2 and other in live.index.files:
            made.append(live.choose(file, other))
        elif made and (last := made.pop().decision):
            live.undo(last)
        if step % 3 == 2:
            amended = standing(live.index.dataset)
            bench.call("build", until="curate", workers=1)
            assert standing(opened(bench).index.dataset) == amended


def test_mark_takes_a_filter_tags_and_a_reason(bench):
    bench.yolo("a", range(6))
    bench.yolo("a", [6, 7], OTHER_GUN)
    bench.build(source("a"))

    tagged = bench.run("mark", "guns", "--where", "size:small", "--tag", "Far away, dim")
    bench.call("mark", ["6.jpg", "0.jpg"], where='tag:"far away"', reject=True, reason="too small")
    bench.call("mark", where="file:7*", untag="DIM")

    dataset = opened(bench).index.dataset
    assert "Images marked: 2" in tagged.stdout
    assert dataset.images["tags"].tolist() == [None] * 6 + ["dim|Far away", "Far away"]
    assert [f[1:] for f in dataset.findings if f.kind == "dropped"] == [("a/images/6.jpg", "was rejected: too small")]
    with pytest.raises(gunset.GunsetError, match="filter is empty"):
        bench.call("mark", where=" ", reject=True)


def test_keeping_all_that_a_filter_matches_frees_no_lookalike_of_a_removed_image(bench):
    bench.yolo("a", range(6))
    bench.build(source("a"))
    bench.remove(FILE, yes=True)
    Image.open(bench.root / FILE).crop((20, 10, 190, 100)).save(bench.root / "a/images/9.jpg")
    assert bench.build()["held"] == ["a/images/9.jpg"]

    bench.call("mark", where="file:*", keep=True)
    (live := opened(bench)).mark(live.index.files.tolist(), Marking(keep=True), None)

    assert bench.call("status")["held"] == ["a/images/9.jpg"]
    bench.call("mark", where="finding:resembles_removed", keep=True)
    assert bench.call("status")["held"] == []


def test_a_labelled_image_that_is_tagged_for_annotators_goes_first(bench):
    bench.yolo("a", range(6))
    bench.yolo("a", [6], None)
    bench.build(source("a"))

    bench.call("mark", "3.jpg", tag="for-annotators")

    assert bench.call("annotate_push", dry_run=True)["files"] == ["a/images/3.jpg", "a/images/6.jpg"]


def test_a_private_image_tests_annotators_only_if_a_filter_asks_for_it(bench):
    bench.yolo("a", range(3), None)
    bench.yolo("b", range(3, 7))
    bench.build(source("a"), source("b", publish=False))

    with pytest.raises(gunset.GunsetError, match="there are 0"):
        bench.call("annotate_push", known=0.5, dry_run=True)
    assert len(bench.call("annotate_push", known=0.5, known_where="source:b", dry_run=True)["known"]) == 3


@pytest.mark.parametrize(
    ("settings", "stems"),
    [
        ({"include": "Night"}, "345"),
        ({"include": ["night/", "[0].jpg"], "exclude": "*5.JPG"}, "34["),
        ({"exclude": ["./images/night/**/*.jpg", "?.jpg"]}, "["),
        ({"exclude": "images\\night"}, "12["),
    ],
)
def test_include_and_exclude_choose_a_sources_files(bench, settings, stems):
    images = bench.yolo("a", range(6), None) / "images"
    (images / "night").mkdir()
    (images / "0.jpg").rename(images / "[0].jpg")
    for seed in "345":
        shutil.move(images / f"{seed}.jpg", images / "night")

    bench.build(source("a", **settings))

    assert "".join(sorted(stem[0] for stem in boxes_by_stem(gunset.load("guns", bench.workspace)))) == stems


def test_a_pattern_that_fits_no_file_stops_the_build(bench):
    bench.yolo("a", range(3))

    with pytest.raises(gunset.GunsetError, match="'nihgt' fits no image of a"):
        bench.build(source("a", exclude="nihgt"))
