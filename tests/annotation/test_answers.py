import json

import pytest

from gunset import GunsetError
from gunset.annotation import verdicts
from gunset.annotation.agreement import describe_annotators
from gunset.annotation.regions import Region
from gunset.annotation.tasks import Annotation, Answer, Task, read_answer, read_export, standing_answers
from tests.annotation.support import box, rejection

CLASS_OF = {"gun": "gun", "pistol": "gun", "person": "person", "hat": None}.__getitem__
GUN, PERSON = Region("gun", 0, 0, 100, 100), Region("person", 150, 0, 200, 100)


def settle(first, review, wanted):
    def signed(answers):
        return [each._replace(regions=[r._replace(author=each.author) for r in each.regions]) for each in answers]

    return verdicts.settle(signed(first), signed(review), wanted, (320, 240))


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


def test_it_takes_a_reviewer_to_reject_an_image_with_boxes():
    stray = read(box("gun", (1, 1, 9, 9)), rejection("poor quality"))

    verdicts = [settle([stray], [], 1), settle([stray, stray._replace(author="b")], [], 2), settle([], [stray], 1)]

    assert [(v.state, len(v.regions)) for v in verdicts] == [("in_review", 1), ("in_review", 1), ("rejected", 0)]


@pytest.mark.parametrize(
    ("theirs", "said", "shown"),
    [
        ([GUN._replace(label="person")], "The class differs at the top left: gun or person?", 1),
        ([GUN._replace(x1=40)], "The position of the gun at the top left differs: the two boxes overlap by 60%.", 2),
        ([GUN, PERSON], "One answer lacks the person at the top.", 2),
    ],
)
def test_the_reviewer_is_told_what_differs(theirs, said, shown):
    verdict = settle([Answer("a", [GUN]), Answer("b", theirs)], [], 2)
    assert (verdict.why, len(verdicts.to_show(verdict.regions))) == (said, shown)


@pytest.mark.parametrize(
    ("revisions", "expected"),
    [
        ([(1, 0, 1, False), (2, 9, 2, False)], [("1", 1, None), ("2", 2, None)]),
        ([(1, 0, 1, False), (2, 9, 1, False)], [("1", 1, None)]),
        ([(1, 0, 1, False), (1, 9, 0, True)], [("1", 1, None)]),
        ([(1, 0, 1, True)], []),
        ([(1, 9, 1, True)], [("1", 1, "An answer was submitted, and then skipped.")]),
        ([(2, 9, 2, False)], [("2", 2, "An annotator wrote over another's answer, which is lost.")]),
    ],
)
def test_on_any_server_each_revision_is_its_makers_and_a_skip_removes_none(revisions, expected):
    """Each is a user, seconds after user 1 made the annotation, a number of boxes, and whether it is a skip."""
    annotations = [
        Annotation(
            *(7, user, "2027-01-01T00:00:00", f"2027-01-01T00:00:0{seconds}", None, skipped),
            *(json.dumps([box("gun", (n * 20, 0, n * 20 + 9, 9)) for n in range(count)]), 1),
        )
        for user, seconds, count, skipped in revisions
    ]
    answers = standing_answers(annotations, str, Task("", "", 320, 240, [], "", 1), CLASS_OF)
    assert [(answer.author, len(answer.regions), answer.doubt) for answer in answers] == expected


def test_recall_and_precision_on_known_images_match_a_count_by_hand():
    far, hard = GUN._replace(x1=200, x2=300), GUN._replace(y1=120, y2=200, difficult=True)
    tests = [
        ({"gun"}, [GUN, far, hard], [Answer("a", [GUN, PERSON, hard]), Answer("b", [GUN], "poor quality")]),
        ({"gun", "person"}, [PERSON], [Answer("a", [PERSON, GUN, far])]),
    ]
    rows = describe_annotators([], tests)
    assert [[row[key] for key in ("known", "known_boxes", "recall", "precision")] for row in rows] == [
        [2, 3, 2 / 3, 2 / 4],
        [1, 2, 0, None],
    ]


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
    assert settle(first, [Answer("r", []), Answer("s", [PERSON])], 2)[:3] == (
        "labelled",
        [PERSON._replace(author="s")],
        "s",
    )


def test_annotators_figures_match_a_count_by_hand():
    suggested = [GUN._replace(suggested=True), PERSON._replace(suggested=True)]
    a, b = Answer("a", [GUN, PERSON], seconds=2), Answer("b", [GUN._replace(x1=20)], seconds=7)
    pictures = [(suggested, [a, b], [Answer("b", [GUN], seconds=9)]), (suggested, [Answer("a", [GUN], seconds=4)], [])]
    shared = {
        "compared": 1,
        "box_f1": 2 / 3,
        "mean_iou": 0.8,
        "known": 0,
        "known_boxes": 0,
        "recall": None,
        "precision": None,
    }
    assert describe_annotators(pictures) == [
        {"annotator": "a", "pictures": 2, "reviews": 0, "median_seconds": 3, "suggestions_untouched": 0.75} | shared,
        {"annotator": "b", "pictures": 1, "reviews": 1, "median_seconds": 8, "suggestions_untouched": 0} | shared,
    ]


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b'{"a": 1}', b'[{"image": "a.jpg"}]', b"[3]"])
def test_what_is_not_a_full_export_is_refused(content):
    with pytest.raises(GunsetError, match="not a Label Studio export"):
        read_export(content, "file")
