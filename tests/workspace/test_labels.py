"""Sequences of commands in which a box could be lost, or a negative invented."""

import json
import shutil

import pandas as pd
import pytest
from PIL import Image, ImageOps

import gunset
from tests.support import write_files
from tests.workspace.bench import GUN, GUN_BOX, OTHER_GUN, OTHER_GUN_BOX, PERSON, PERSON_BOX, source

BOTH = ["gun", "person"]


def each(keys, boxes):
    return dict.fromkeys(keys, boxes)


@pytest.fixture
def guns(bench):
    bench.yolo("a", range(6))
    bench.build(source("a"))
    return bench


@pytest.fixture
def lacking_people(bench):
    bench.yolo("a", range(6))
    bench.build(source("a", unlabelled=["person"]), classes=BOTH)
    return bench


@pytest.mark.parametrize("to", ["yolo", "coco", "voc", "csv", "bbox-label-tool"])
def test_waiting_images_go_out_with_their_boxes_and_come_back_untouched_as_they_were(lacking_people, to):
    out = lacking_people.export(waiting=True, to=to)

    back = gunset.read(out)
    assert (len(back.boxes), len(back.usable()), set(back.images["covered"])) == (6, 0, {"gun"})
    assert lacking_people.call("label", out).changed == 0


@pytest.mark.parametrize(("names", "row"), [("person", f"0 {PERSON}"), ("gun,person", f"1 {PERSON}")])
def test_labelling_one_class_keeps_the_boxes_of_the_others(lacking_people, names, row):
    done = lacking_people.call("label", lacking_people.yolo("people", range(6), row, names))

    assert done.changes == {"added": 6, "moved": 0, "removed": 0, "confirmed": 0, "negatives": 0, "completed": 6}
    assert list(lacking_people.boxes().values()) == [[GUN_BOX, PERSON_BOX]] * 6


def test_finding_nobody_does_not_erase_the_guns_unless_the_user_says_so(lacking_people):
    nobody = lacking_people.yolo("people", range(6), "", "gun,person")

    assert lacking_people.call("label", nobody, empty="negative", dry_run=True).changes["removed"] == 6
    lacking_people.call("label", nobody)

    assert list(lacking_people.boxes().values()) == [[GUN_BOX]] * 6


@pytest.mark.parametrize("to", ["yolo", "coco"])
def test_a_tools_file_can_be_saved_into_the_waiting_export(lacking_people, to):
    out = lacking_people.export(waiting=True, to=to)
    names = sorted(path.name for path in out.rglob("*.jpg"))
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    people = [{"image_id": number, "category_id": 1, "bbox": [170, 10, 20, 80]} for number in range(4)]
    document = {"images": images, "annotations": people, "categories": [{"id": 1, "name": "person"}]}
    write_files(out, {"tool.json": json.dumps(document)})

    lacking_people.call("label", out)

    assert list(lacking_people.boxes().values()) == [[GUN_BOX, PERSON_BOX]] * 4
    assert lacking_people.call("status")["waiting"] == 2


@pytest.mark.parametrize(("empty", "waiting", "negatives"), [(None, 4, 0), ("negative", 0, 4)])
def test_an_image_that_a_coco_file_only_lists_is_a_negative_only_on_the_users_word(bench, empty, waiting, negatives):
    bench.yolo("raw", range(7), None)
    bench.build(source("raw"))

    done = bench.call("label", bench.coco("tool", range(7), each(range(3), [GUN_BOX])), empty=empty)

    account = bench.build()
    assert (account["waiting"], account["images"]["negative"], done.changes["negatives"]) == (
        waiting,
        negatives,
        negatives,
    )


def test_boxes_that_a_tool_only_loaded_and_saved_do_not_show_that_anyone_looked_for_more(lacking_people):
    boxes = each(range(6), [GUN_BOX]) | each(range(3), [GUN_BOX, PERSON_BOX])

    lacking_people.call("label", lacking_people.coco("tool", range(6), boxes, BOTH))

    assert lacking_people.build()["waiting"] == 3


def test_a_model_fills_only_what_nobody_covered(bench):
    bench.yolo("a", range(4)), bench.yolo("a", [4, 5], None)
    bench.build(source("a"))
    bench.yolo("predicted", [0, 5], "")

    bench.call("label", bench.yolo("predicted", [1, 4], OTHER_GUN), model_labelled=True, author="a detector")

    assert bench.boxes() == each("0123", [GUN_BOX]) | {"4": [OTHER_GUN_BOX]}
    assert bench.call("label", bench.yolo("checked", [4], OTHER_GUN)).changes["confirmed"] == 1
    bench.build()
    assert sorted(pd.read_csv(bench.publish() / "manifest.csv")["labelled_by"]) == ["import"] * 4 + ["person"]


def test_a_gun_that_the_source_adds_after_an_answer_waits_for_a_second_look(guns):
    guns.call("label", guns.yolo("answers", [0], ""))
    assert guns.boxes()["0"] == []

    guns.yolo("a", [0], GUN + OTHER_GUN)

    assert guns.boxes(waiting=True) == {"0": [OTHER_GUN_BOX]}
    assert guns.call("annotate_push", dry_run=True)["files"] == ["a/images/0.jpg"]
    guns.call("mark", "0.jpg", complete=True)
    assert guns.boxes()["0"] == [OTHER_GUN_BOX]


def test_two_people_hand_back_one_export_and_only_their_edits_count(guns):
    first = guns.export()
    second = shutil.copytree(first, guns.root / "second")
    next(first.glob("labels/*/0.txt")).write_text(GUN + OTHER_GUN)
    next(second.glob("labels/*/1.txt")).write_text(OTHER_GUN)
    guns.yolo("a", [2], OTHER_GUN)
    guns.build()

    assert [guns.call("label", folder, author=folder.name).changed for folder in (first, second)] == [1, 1]

    found = guns.boxes()
    assert [found[stem] for stem in "0123"] == [[OTHER_GUN_BOX, GUN_BOX], [OTHER_GUN_BOX], [OTHER_GUN_BOX], [GUN_BOX]]
    assert pd.read_csv(guns.publish() / "manifest.csv")["labelled_by"].value_counts().to_dict() == {
        "import": 4,
        "person": 2,
    }


@pytest.mark.parametrize("tool", ["in place", "no manifest", "renames and resizes"])
def test_a_correction_reaches_an_image_that_export_encoded_anew(bench, tool):
    data = bench.yolo("a", range(6))
    Image.open(data / "images/0.jpg").save(data / "images/0.webp", quality=95)
    (data / "images/0.jpg").unlink()
    bench.build(source("a"))
    out = bench.export()
    image, text = next(out.glob("images/*/0.jpg")), next(out.glob("labels/*/0.txt"))
    text.write_text(GUN + OTHER_GUN)
    if tool != "in place":
        (out / "manifest.csv").unlink()
    if tool == "renames and resizes":
        Image.open(image).resize((400, 200)).save(image.with_stem("other"))
        image.unlink(), text.rename(text.with_stem("other"))

    bench.call("label", out)

    assert bench.boxes()["0"] == [OTHER_GUN_BOX, GUN_BOX]


def test_a_correction_to_a_dropped_copy_is_not_lost(guns):
    Image.open(guns.root / "a/images/0.jpg").resize((150, 75)).save(guns.root / "a/images/small.jpg")
    write_files(guns.root, {"a/labels/small.txt": GUN})
    assert guns.build()["dropped"] == {"copy": 1}
    split, small = guns.splits()["0"], (guns.root / "a/images/small.jpg").read_bytes()

    guns.call(
        "label", write_files(guns.root / "fix", {"s.jpg": small, "s.txt": "0 0.5 0.5 0.4 0.4", "classes.txt": "gun"})
    )

    assert (guns.boxes()["small"], guns.splits()["small"]) == ([("gun", 45, 22, 105, 52)], split)


def test_an_answer_that_lost_a_row_replaces_nothing_and_its_image_waits(guns):
    guns.call("label", guns.yolo("answers", [0], OTHER_GUN + "0 0.5 oops"))

    assert guns.boxes(waiting=True) == {"0": [OTHER_GUN_BOX, GUN_BOX]}


def test_merging_classes_keeps_the_boxes_of_the_one_that_was_not_corrected(bench):
    bench.yolo("a", range(6), GUN + "1 0.1 0.1 0.1 0.1", "pistol,rifle")
    bench.build(source("a"), classes=["pistol", "rifle"])
    bench.call("label", bench.yolo("answers", [0], "", "pistol"))

    bench.configure(source("a"), classes={"gun": ["pistol", "rifle"]})

    assert bench.boxes()["0"] == [OTHER_GUN_BOX]


def test_renaming_a_class_without_its_old_name_does_not_bring_back_a_deleted_box(guns):
    guns.call("label", guns.yolo("answers", [0], ""))

    with pytest.raises(gunset.GunsetError, match="no class claims 'gun'"):
        guns.build(source("a", classes={"gun": "firearm"}), classes=["firearm"])


def test_label_says_what_it_changes_and_is_undone_call_by_call(guns):
    guns.yolo("first", [0], "0 0.5 0.5 0.4 0.4\n" + OTHER_GUN), guns.yolo("first", [1], "")
    before = guns.boxes()

    tried = guns.run("label", "guns", "../first", "--dry-run").stdout
    assert "Boxes: 1 added, 1 moved, 1 removed. New negatives: 1." in tried
    assert guns.boxes() == before
    guns.call("label", guns.root / "first"), guns.call("label", guns.yolo("second", [2, 3], OTHER_GUN))

    assert guns.call("label", guns.root / "first", undo=True).changed == 2
    assert guns.boxes() == before | each("23", [OTHER_GUN_BOX])
    assert guns.run("label", "guns", "--undo").returncode == 0
    assert guns.boxes() == before
    with pytest.raises(gunset.GunsetError, match="no labels to take back"):
        guns.call("label", undo=True)


def test_keep_vouches_for_nothing_and_complete_only_for_todays_classes(lacking_people):
    files = [f"{seed}.jpg" for seed in range(4)]

    lacking_people.call("mark", files, keep=True)
    assert lacking_people.call("status")["waiting"] == 6
    lacking_people.call("mark", files, complete=True, reason="nobody is in them")
    assert lacking_people.boxes() == each("0123", [GUN_BOX])
    lacking_people.call("mark", "0.jpg", undo=True)
    assert lacking_people.call("status")["waiting"] == 3

    later = source("a", unlabelled=["person", "knife"])
    assert lacking_people.build(later, classes=[*BOTH, "knife"])["waiting"] == 6


@pytest.mark.parametrize("word", ["--keep", "--complete", "--undo"])
def test_a_mark_that_changes_nothing_says_so_and_is_no_error(guns, word):
    done = guns.run("mark", "guns", "0.jpg", word)

    assert (done.returncode, "nothing changed" in done.stdout) == (0, True)
    assert guns.call("mark", "0.jpg", **{word[2:]: True}) == 0


FOLDERS = ["Drills", "Revolvers", "AK-47", "no_gun", "Nail guns", "Farms/barn", "tools/Pocket_Knives"]


@pytest.mark.parametrize(
    ("negative", "taken"),
    [(True, ["Drills", "Farms/barn"]), (["nail_guns", "Farms", "tools"], ["Farms/barn", "Nail guns"])],
)
def test_a_folder_named_for_a_weapon_is_negative_only_if_it_is_listed(guns, negative, taken):
    write_files(guns.root / "more", {f"{folder}/x.jpg": 50 + at for at, folder in enumerate(FOLDERS)})

    account = guns.build(source("a"), source("more", negative=negative))

    assert account["negative_folders"] == {f"more/{folder}": 1 for folder in taken}
    assert account["images"]["negative"] == 2
    assert f"more/{taken[0]} (1)" in guns.run("status", "guns").stdout


@pytest.mark.parametrize("rows", [None, ""])
def test_negatives_are_not_vouched_for_a_class_that_comes_later(guns, rows):
    guns.yolo("more", [50], rows)
    guns.build(source("a"), source("more", negative=True))

    for absent, waiting in (([], 1), (["person"], 0)):
        sources = source("a", absent=["person"]), source("more", negative=True, absent=absent)
        assert guns.build(*sources, classes=BOTH)["waiting"] == waiting


def test_a_waiting_export_that_is_imported_again_still_waits_for_the_same_class(lacking_people):
    out = lacking_people.export(waiting=True)
    shutil.rmtree(lacking_people.workspace)
    assert lacking_people.build(source(out.name), classes=BOTH)["waiting"] == 6

    lacking_people.call("label", lacking_people.yolo("people", range(6), f"0 {PERSON}", "person"))

    assert list(lacking_people.boxes().values()) == [[GUN_BOX, PERSON_BOX]] * 6


def test_edits_to_one_image_from_two_copies_of_an_export_are_merged_however_often_they_come(guns):
    first = guns.export()
    second = shutil.copytree(first, guns.root / "second")
    next(first.glob("labels/*/0.txt")).write_text(GUN + OTHER_GUN)
    next(second.glob("labels/*/0.txt")).write_text("0 0.9 0.9 0.1 0.1")

    for folder in (first, second, first, second):
        guns.call("label", folder)

    assert guns.boxes()["0"] == [OTHER_GUN_BOX, ("gun", 170, 85, 190, 95)]


def test_a_box_that_was_deleted_by_mistake_can_be_put_back_in_the_same_export(guns):
    out = guns.export()

    for rows, boxes in (("", []), (GUN, [GUN_BOX])):
        next(out.glob("labels/*/0.txt")).write_text(rows)
        guns.call("label", out)
        assert guns.boxes()["0"] == boxes


def test_the_manifest_alone_shows_which_waiting_images_were_left_untouched(lacking_people):
    out = lacking_people.export(waiting=True)
    (out / "unlabelled/coverage.csv").unlink()
    next(out.glob("unlabelled/0.*.txt")).write_text(f"{GUN}1 {PERSON}")

    assert lacking_people.call("label", out).changes["completed"] == 1
    assert lacking_people.call("status")["waiting"] == 5


@pytest.mark.parametrize("edit", [ImageOps.mirror, lambda image: image.crop((10, 5, 200, 100))])
def test_an_image_that_a_tool_flipped_or_cropped_under_its_exported_name_is_refused(lacking_people, edit):
    image = next(lacking_people.export(waiting=True).glob("unlabelled/0.*.jpg"))
    tool = write_files(lacking_people.root / "tool", {f"{image.stem}.txt": f"0 {PERSON}", "classes.txt": "person"})
    edit(Image.open(image)).save(tool / image.name)

    with pytest.raises(gunset.GunsetError, match="cropped, stretched or turned"):
        lacking_people.call("label", tool)


def test_files_that_name_one_merged_label_keep_the_boxes_of_the_other(bench):
    bench.yolo("a", range(6), GUN + "1 0.1 0.1 0.1 0.1", "pistol,rifle")
    bench.build(source("a"), classes={"gun": ["pistol", "rifle"]})

    bench.call("label", bench.yolo("answers", [0], "", "pistol"))

    assert bench.boxes()["0"] == [OTHER_GUN_BOX]


def test_two_sources_that_each_labelled_one_class_of_an_image_complete_it(bench):
    bench.yolo("a", range(6)), bench.yolo("b", range(4), f"0 {PERSON}", "person")
    bench.build(source("a", unlabelled=["person"]), source("b", unlabelled=["gun"]), classes=BOTH)

    assert bench.boxes() == each("0123", [GUN_BOX, PERSON_BOX])


def test_one_image_can_wait_in_two_sources(bench):
    bench.yolo("a", [0]), bench.yolo("b", [0], OTHER_GUN)
    bench.build(source("a", unlabelled=["person"]), source("b", unlabelled=["person"]), classes=BOTH)

    assert len(gunset.read(bench.export(waiting=True)).boxes) == 2


@pytest.mark.parametrize("rival", ["waits", "is rejected", "has as many boxes"])
def test_a_copy_that_lacks_a_box_is_not_used_whatever_becomes_of_the_copy_that_has_it(bench, rival):
    bench.yolo("a", range(6), f"{GUN}1 {PERSON}", "gun,person")
    original = bench.yolo("b", [9], None if rival == "waits" else f"{GUN}1 {PERSON}", "gun,person") / "images/9.jpg"
    sources = [source("a"), source("b")]
    bench.build(*sources, classes=BOTH)
    if rival == "waits":
        bench.call("label", bench.yolo("answers", [9]))
    rows = {"copy.txt": f"{OTHER_GUN}1 {PERSON}", "classes.txt": "gun\nperson"} if rival == "has as many boxes" else {}
    write_files(bench.root / "c", {"copy.jpg": original.read_bytes()} | rows)
    Image.open(original).resize((180, 90)).save(bench.root / "c/copy.jpg")
    bench.build(*sources, source("c", negative=not rows), classes=BOTH)
    if rival == "is rejected":
        bench.call("mark", "9.jpg", reject=True)

    assert "copy" in bench.boxes(waiting=True)


def test_a_models_silence_does_not_mend_a_lost_row(guns):
    guns.yolo("a", [0], GUN + "0 0.1 oops")
    guns.build()

    guns.call("label", guns.yolo("predicted", [0]), model_labelled=True)

    assert guns.call("status")["waiting"] == 1


@pytest.mark.parametrize("authors", [("first", "second"), (None, None)])
def test_another_copy_of_an_export_in_the_same_place_erases_no_earlier_edit(guns, authors):
    out, inbox = guns.export(), guns.root / "inbox"

    for stem, author in zip("01", authors, strict=True):
        shutil.rmtree(inbox, ignore_errors=True)
        next(shutil.copytree(out, inbox).glob(f"labels/*/{stem}.txt")).write_text(GUN + OTHER_GUN)
        guns.call("label", inbox, author=author)

    assert [guns.boxes()[stem] for stem in "01"] == [[OTHER_GUN_BOX, GUN_BOX]] * 2


def test_a_new_export_in_an_old_place_starts_from_what_it_holds(guns):
    for _ in range(2):
        shutil.rmtree(out := guns.root / "export", ignore_errors=True)
        guns.call("export", out)
        next(out.glob("labels/*/0.txt")).write_text(GUN + OTHER_GUN)
        assert guns.call("label", out).changes["added"] == 1
        guns.call("label", guns.yolo("answers", [0]))
        guns.build()


def test_of_two_moves_of_one_box_the_later_stands(guns):
    first = guns.export()
    second = shutil.copytree(first, guns.root / "second")

    for folder, row in ((first, "0 0.5 0.5 0.9 0.9"), (second, "0 0.5 0.5 0.4 0.4")):
        next(folder.glob("labels/*/0.txt")).write_text(row)
        guns.call("label", folder)

    assert guns.boxes()["0"] == [("gun", 60, 30, 140, 70)]


@pytest.mark.parametrize("rows", [GUN + OTHER_GUN, ""])
def test_editing_one_image_of_an_export_confirms_no_models_boxes_in_the_others(bench, rows):
    bench.yolo("raw", range(6), None)
    bench.build(source("raw"))
    bench.yolo("predicted", [5], "")
    bench.call("label", bench.yolo("predicted", range(5)), model_labelled=True, empty="negative")
    bench.build()
    next((out := bench.export()).glob("labels/*/0.txt")).write_text(rows)

    done = bench.call("label", out)

    assert (done.changed, done.changes["confirmed"]) == (1, bool(rows))


def test_an_answer_for_one_sources_file_does_not_drop_a_box_that_only_the_other_source_has(guns):
    guns.yolo("b", [0], ""), guns.yolo("b", [9])
    guns.build(source("a"), source("b"))
    next((out := guns.export(waiting=True)).glob("unlabelled/0.*.jpg")).with_suffix(".txt").write_text(OTHER_GUN)

    guns.call("label", out)

    assert guns.boxes()["0"] == [OTHER_GUN_BOX, GUN_BOX]


def test_an_unlabelled_copy_stays_dropped_when_a_model_labels_the_kept_one(bench):
    raw = bench.yolo("raw", range(6), None)
    Image.open(raw / "images/0.jpg").resize((150, 75)).save(raw / "images/small.jpg")
    bench.build(source("raw"))

    bench.call("label", bench.yolo("predicted", range(6)), model_labelled=True)

    assert (bench.build()["dropped"], bench.build()["waiting"]) == ({"copy": 1}, 0)
