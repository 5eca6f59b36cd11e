from xml.etree import ElementTree

import pandas as pd
import pytest

from gunset import GunsetError
from gunset.annotation import choosing
from gunset.annotation.form import assign_keys, make_form, make_instructions

IMAGES = pd.DataFrame({"file": ["a1", "a2", "a3", "b1", "c1", "c2"], "sha256": list("123456"), "group": list("aaabcc")})
OURS = {"gun": "gun", "pistol": "gun", "person": "person", "hat": None}


def test_variety_starts_with_the_groups_that_have_least():
    assert choosing.order_by_variety(IMAGES, pd.Series({"b": 2})) == ["a1", "c1", "a2", "c2", "a3", "b1"]


def test_doubt_is_greatest_at_an_even_chance_but_no_group_goes_twice_first():
    predictions = pd.DataFrame({"file": ["a1", "a2", "a2", "b1", "c2"], "score": [0.6, 0.99, 0.5, 0.95, 0.2]})
    order = choosing.order_by_priority(IMAGES, choosing.doubt_by_file(predictions))
    assert order == ["a2", "c2", "b1", "a1", "c1", "a3"]


@pytest.mark.parametrize(("share", "places"), [(0, []), (0.01, [0]), (0.3, [0, 4, 7]), (1, list(range(10)))])
def test_the_overlap_is_spread_through_the_batch(share, places):
    assert [place for place, twice in enumerate(choosing.spread_evenly(10, share)) if twice] == places


def test_a_models_classes_match_by_alias_unless_a_map_names_them():
    detected = ["Pistol", "person", "hat", "hair drier"]
    assert choosing.map_model_classes(detected, None, OURS) == {"Pistol": "gun", "person": "person"}
    assert choosing.map_model_classes(detected, {"hair_drier": "gun"}, OURS) == {"hair drier": "gun"}


@pytest.mark.parametrize(
    ("class_map", "message"),
    [(None, "--class-map"), ({"cat": "gunn"}, "no label 'gunn'; did you mean 'gun'"), ({"dog": "gun"}, "not detect")],
)
def test_a_class_map_that_fits_neither_side_is_refused(class_map, message):
    with pytest.raises(GunsetError, match=message):
        choosing.map_model_classes(["cat"], class_map, OURS)


def test_keywords_rank_by_evidence_and_not_by_a_lucky_rate():
    tags = ["drill|tool"] * 10 + ["umbrella"] + [None] * 4
    negatives = pd.DataFrame({"file": "walls/x.jpg", "tags": pd.Series(tags, dtype=object)})
    negatives.loc[5:9, "tags"] = "drill"
    ranked = choosing.rank_keywords(negatives, pd.Series([False] * 2 + [True] * 10 + [False] * 3))
    assert [tuple(row.values())[:3] for row in ranked] == [
        ("drill", 8, 10),
        ("tool", 3, 5),
        ("umbrella", 1, 1),
        ("walls", 1, 4),
    ]


def test_classes_get_the_first_hot_keys_and_their_names_stay_text():
    odd = '"/><Script>'
    labels = ElementTree.fromstring(make_form(["gun", odd])).iter("Label")
    expected = {"1": "gun", "2": odd, "3": "uncertain gun", "4": f"uncertain {odd}"}
    assert {label.get("hotkey"): label.get("value") for label in labels} == expected
    instructions = make_instructions(
        {"gun": ["pistol", "<i>"], odd: []}, assign_keys(["gun", odd], {}), False, "<i>", []
    )
    assert "<b>gun</b> (key 1): includes pistol, &lt;i&gt;" in instructions
    assert "<Script>" not in instructions
