import pytest

from gunset import Dataset, Finding, GunsetError


@pytest.fixture(scope="module")
def dataset():
    images = [
        {"file": "cams/a[1].jpg", "split": "train", "source": "cctv-1", "status": "labelled", "tags": "night|rain"},
        {"file": "cams/b.jpg", "split": "test", "source": "CCTV-2", "status": "labelled", "tags": "night shift"},
        {"file": "web/c.jpg", "split": "val", "source": "web", "status": "negative"},
        {"file": "web/d.png", "status": "labelled", "label": "rifle"},
    ]
    sides = [("cams/a[1].jpg", "rifle", 10), ("cams/a[1].jpg", "Hand_Gun", 200), ("cams/b.jpg", "Hand_Gun", 50)]
    boxes = [{"file": file, "label": label, "x1": 0, "y1": 0, "x2": side, "y2": side} for file, label, side in sides]
    findings = [Finding("leak", "cams/b.jpg", ""), Finding("fractions", "", "")]
    return Dataset.from_rows(images, boxes, ["rifle", "Hand_Gun"], findings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "abcd"),
        ("source:cctv* label:rifle,handgun -split:test", "a"),
        ("  Split: TEST , val ", "bc"),
        ("split:none", "d"),
        ("-source:*", "d"),
        ("label:rifle", "ad"),
        ("-label:rifle", "bc"),
        ('label:rifle label:"hand gun"', "a"),
        ("tag:night", "a"),
        ('tag:"night shift",rain', "ab"),
        ("status:negative", "c"),
        ("size:small,medium -size:large", "b"),
        ("finding:leak", "b"),
        ("file:a[1].jpg", "a"),
        ("file:web/*", "cd"),
        ("file:web\\c.jpg,*.png", "cd"),
        ("file:?.jpg", ""),
    ],
)
def test_a_filter_selects_these_images(dataset, text, expected):
    assert "".join(file.rpartition("/")[2][0] for file in dataset.where(text).images["file"]) == expected


def test_an_image_keeps_all_its_boxes_and_others_findings_go(dataset):
    selected = dataset.where("size:small")

    assert selected.boxes["label"].tolist() == ["rifle", "Hand_Gun"]
    assert [finding.kind for finding in selected.findings] == ["fractions"]
    assert len(selected.where("split:val").where("tag:x size:large file:* label:rifle")) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lable:rifle", "did you mean 'label'"),
        ("label:rifel", "did you mean 'rifle'"),
        ("-split:valid", "did you mean 'val'"),
        ("size:tiny", "small, medium, large"),
        ("rifle", "cannot be read at 'rifle'"),
        ("tag: split:test", "cannot be read at 'tag:"),
        ("label:hand gun", "cannot be read at 'gun'"),
        ('tag:"night', "cannot be read"),
    ],
)
def test_a_slip_is_named(dataset, text, message):
    with pytest.raises(GunsetError, match=message):
        dataset.where(text)
