import numpy as np

import gunset


def counts(column):
    return column.value_counts().to_dict()


def kinds(dataset, kind):
    return [finding for finding in dataset.findings if finding.kind == kind]


def test_roboflow_yolo_with_stale_paths(shared):
    parts = gunset.read(shared / "data/guns-knives-yolo").by_split()

    assert list(parts) == ["train", "test"]
    assert counts(parts["train"].images["status"]) == {"labelled": 4389, "negative": 20}
    assert counts(parts["train"].boxes["label"]) == {"knife": 2766, "pistol": 2344}
    assert counts(parts["test"].images["status"]) == {"labelled": 382, "negative": 3}
    assert counts(parts["test"].boxes["label"]) == {"knife": 216, "pistol": 200}


def test_yolo_and_coco_forms_of_one_split_agree_to_half_a_pixel(shared):
    yolo = gunset.read(shared / "data/guns-knives-yolo/test")
    coco = gunset.read(shared / "data/guns-knives-coco")

    assert yolo.classes == coco.classes == ["knife", "pistol"]
    theirs = {file.split("/")[-1]: boxes for file, boxes in coco.boxes_by_file().items()}
    for file, boxes in yolo.boxes_by_file().items():
        twins = theirs.pop(file.split("/")[-1])
        assert [box.label for box in boxes] == [box.label for box in twins]
        assert np.allclose([box[2:6] for box in boxes], [box[2:6] for box in twins], rtol=0, atol=0.5)
    assert not theirs


def test_bbox_label_tool_without_class_names(shared):
    dataset = gunset.read(shared / "data/guns-bboxtool")

    assert (len(dataset), len(dataset.boxes)) == (333, 428)
    assert any("Labels/70.txt:2" in finding.message for finding in kinds(dataset, "box_clipped"))


def test_voc_and_csv_of_the_same_labels_are_read_once(shared):
    dataset = gunset.read(shared / "data/frames-voc")

    assert counts(dataset.images["status"]) == {"labelled": 404, "unlabelled": 206}
    assert (len(dataset.boxes), counts(dataset.boxes["label"])["handgun"]) == (456, 312)
    assert "voc ones were read" in kinds(dataset, "labels_twice")[0].message


def test_class_folders(shared):
    dataset = gunset.read(shared / "data/lookalikes-folders")

    assert counts(dataset.images["label"]) == dict.fromkeys(dataset.classes, 20)
    assert len(dataset.classes) == len(kinds(dataset, "unreadable")) == 12


def test_roboflow_coco(shared):
    dataset = gunset.read(shared / "data/rendered-coco")

    assert counts(dataset.images["split"]) == {"train": 210, "val": 20, "test": 10}
    assert counts(dataset.boxes["label"]) == {"rifle": 126, "pistol": 63, "shotgun": 51}


def test_labels_without_images(youtube_gdd):
    assert counts(youtube_gdd.images["split"]) == {"train": 4000, "val": 500, "test": 500}
    assert counts(youtube_gdd.boxes["label"]) == {"person": 4523, "gun": 8032}
    assert youtube_gdd.images["group"].nunique() == 343


def test_recorded_label_studio_exports_give_boxes(shared):
    for export in (shared / "data/label-studio-exports").iterdir():
        dataset = gunset.read(export)
        assert len(dataset.boxes) > 0
        assert not kinds(dataset, "bad_row")
