import json

import pytest

from gunset import GunsetError
from gunset.annotation.agreement import describe_annotators
from gunset.annotation.regions import Region
from gunset.annotation.tasks import Annotation, Answer, Task, read_answer, read_export
from gunset.annotation.verdicts import settle
from tests.annotation.support import box, rejection

CLASS_OF = {"gun": "gun", "pistol": "gun", "person": "person", "hat": None}.__getitem__
GUN, PERSON = Region("gun", 0, 0, 100, 100), Region("person", 150, 0, 200, 100)


def read(*result, shown=()):
    annotation = Annotation(1, 1, "", "", 3.0, False, json.dumps(result))
    return read_answer(annotation, "a", Task("", "", 320, 240, list(shown), "", 1), CLASS_OF)


def test_labels_become_classes_and_boxes_are_cut_to_the_image():
    answer = read(box("pistol", (-16, 24, 160, 300)), box("uncertain person", (8, 6, 16, 12)), box("hat", (1, 1, 9, 9)))
    assert [region[:6] for region in answer.regions] == [
        ("gun", 0, 24, 160, 240, False),
        ("person", 8, 6, 16, 12, True),
    ]
    assert (answer.unknown, answer.faults) == ((), ())


def test_a_box_keeps_the_flags_that_the_form_cannot_show():
    [region] = read(box("gun", (0, 0, 96, 96)), shown=[GUN._replace(crowd=True)]).regions
    assert region.crowd


@pytest.mark.parametrize(
    "result",
    [
        box("gun", (400, 10, 500, 20)),
        box("gun", (10, 10, 10, 20)),
        box("gun", (10, 10, 20, 20)) | {"value": {"x": "left", "rectanglelabels": ["gun"]}},
        box("gun", (10, 10, 20, 20)) | {"value": {"x": 1, "y": 1, "width": 5, "height": 5, "rectanglelabels": []}},
        {"from_name": "comment", "type": "textarea", "value": {"text": ["a gun at the left"]}},
        "not a region",
    ],
)
def test_an_unreadable_answer_goes_to_review_and_is_no_negative(result):
    assert settle([read(result)], [], 1).state == "in_review"


def test_a_rejection_outweighs_the_boxes_beside_it():
    verdict = settle([read(box("gun", (1, 1, 9, 9)), rejection("poor quality"))], [], 1)
    assert (verdict.state, verdict.regions, verdict.why) == ("rejected", [], "poor quality")


def test_answers_that_agree_give_the_mean_box():
    verdict = settle([Answer("b", [GUN]), Answer("a", [GUN._replace(x1=10)])], [], 2)
    assert (verdict.state, verdict.author, verdict.regions[0][:6]) == (
        "labelled",
        "a, b",
        ("gun", 5, 0, 100, 100, False),
    )


@pytest.mark.parametrize(
    "other",
    [
        Answer("b", []),
        Answer("b", [GUN, PERSON]),
        Answer("b", [GUN._replace(x1=35)]),
        Answer("b", [GUN._replace(label="person")]),
        Answer("b", [GUN._replace(uncertain=True)]),
        Answer("b", [], "out of scope"),
    ],
)
def test_any_difference_waits_for_the_reviewer_whose_latest_answer_is_final(other):
    first = [Answer("a", [GUN]), other]
    assert settle(first[:1], [], 2) is None
    assert settle(first, [], 2).state == "in_review"
    assert settle(first, [Answer("r", []), Answer("s", [PERSON])], 2)[:3] == ("labelled", [PERSON], "s")


def test_annotators_figures_match_a_count_by_hand():
    suggested = [GUN._replace(suggested=True), PERSON._replace(suggested=True)]
    a, b = Answer("a", [GUN, PERSON], seconds=2), Answer("b", [GUN._replace(x1=20)], seconds=7)
    pictures = [(suggested, [a, b], [Answer("b", [GUN], seconds=9)]), (suggested, [Answer("a", [GUN], seconds=4)], [])]
    shared = {"compared": 1, "box_f1": 2 / 3, "mean_iou": 0.8}
    assert describe_annotators(pictures) == [
        {"annotator": "a", "pictures": 2, "reviews": 0, "median_seconds": 3, "suggestions_untouched": 0.75} | shared,
        {"annotator": "b", "pictures": 1, "reviews": 1, "median_seconds": 8, "suggestions_untouched": 0} | shared,
    ]


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b'{"a": 1}', b'[{"image": "a.jpg"}]', b"[3]"])
def test_what_is_not_a_full_export_is_refused(content):
    with pytest.raises(GunsetError, match="not a Label Studio export"):
        read_export(content, "file")
