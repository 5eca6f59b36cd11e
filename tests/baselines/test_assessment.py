import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from gunset.evaluation.assessment import assess, compare
from gunset.evaluation.counts import best_threshold
from gunset.evaluation.matching import Matcher
from tests.baselines.scenes import dataset_of, guesses_of, pycocotools_run, random_scene

HERE, THERE = (0, 0, 100, 100), (300, 300, 400, 400)


def scores_of(boxes, guesses, files=None, **options):
    return assess(dataset_of(boxes, files), {"clean": guesses_of(guesses)}, **options)


def test_the_imfdb_papers_counts_give_its_printed_figures():
    files = [f"{number}.jpg" for number in range(427 + 19 + 6 + 217)]
    alarms = files[:427] + files[446:452]

    scores = scores_of([(f, "gun", *HERE) for f in files[:446]], [(f, "gun", *HERE, 0.9) for f in alarms], files)

    pictures = scores["by_picture"]
    assert [pictures[name] for name in ("tp", "fp", "fn", "tn")] == [427, 6, 19, 217]
    percentages = [100 * pictures[name] for name in ("sensitivity", "specificity", "accuracy")]
    assert percentages == pytest.approx([95.73, 97.30, 96.26], abs=0.01)


def test_each_kind_of_error_is_counted_at_the_papers_thresholds():
    boxes = [(file, "gun", *HERE) for file in "abcde"] + [("f", "knife", *HERE), ("g", "gun", *HERE, "crowd")]
    guesses = [
        ("a", "gun", 0, 0, 100, 46, 0.9),  # IoU 0.46 is enough.
        ("a", "gun", *HERE, 0.8),  # A second box on one gun.
        ("b", "gun", 0, 0, 100, 44, 0.9),  # IoU 0.44 is not.
        ("c", "gun", *HERE, 0.49),  # Too unsure.
        ("d", "knife", *HERE, 0.7),
        ("e", "gun", *HERE, 0.5),
        ("e", "gun", *THERE, 0.6),
        ("f", "knife", *HERE, 0.9),
        ("g", "gun", 10, 10, 20, 20, 0.9),  # Inside a crowd, so neither right nor wrong.
    ]

    scores = scores_of(boxes, guesses, threshold=0.4)

    clean = scores["conditions"]["clean"]
    assert [clean[name] for name in ("tp", "fp", "fn")] == [3, 4, 3]
    assert [clean[name] for name in ("precision", "recall", "f1")] == pytest.approx([3 / 7, 3 / 6, 6 / 13])
    assert [clean["mean_precision"], clean["mean_recall"]] == pytest.approx([(2 / 5 + 1 / 2) / 2, (2 / 5 + 1) / 2])
    assert [scores["tuned"][name] for name in ("tp", "fp", "fn")] == [4, 4, 2]
    assert scores["errors"] == dict.fromkeys(scores["errors"], 1) | {"wrong_class_and_place": 0}
    assert scores["confusion"]["matrix"] == [[2, 1, 2], [0, 1, 0], [3, 0, 0]]
    assert [miss["file"] for miss in scores["misses"]] == ["b", "d", "c"]
    assert [alarm["file"] for alarm in scores["false_alarms"]] == ["d", "e", "b", "a"]


def test_voc_ap_ignores_difficult_boxes_and_gives_a_guess_no_second_choice():
    beside = (10, 0, 110, 100)
    boxes = [("a", "gun", *HERE), ("a", "gun", *beside), ("b", "gun", *HERE), ("b", "gun", *THERE, "difficult")]
    guesses = [("b", "gun", *THERE, 1), ("a", "gun", *HERE, 0.9), ("a", "gun", *HERE, 0.8), ("b", "gun", *HERE, 0.7)]

    scores = scores_of(boxes, guesses)

    # Right, wrong, right of three boxes: precision 1 up to recall 1/3, and 2/3 up to 2/3.
    assert scores["voc"]["ap"] == pytest.approx(1 / 3 + 2 / 9)
    assert scores["voc"]["ap_11_points"] == pytest.approx((4 + 3 * 2 / 3) / 11)
    assert scores["conditions"]["clean"]["ap50"] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_curves_agree_with_pycocotools_and_the_area_under_roc_with_mann_whitney(seed):
    dataset, guesses = random_scene(seed)

    scores = assess(dataset, {"clean": guesses})

    precision = pycocotools_run(dataset, guesses).eval["precision"][0, :, 0, 0, -1]
    assert scores["precision_curves"]["gun"] == pytest.approx(precision, abs=6e-4)
    best = guesses[guesses["label"] == "gun"].groupby("file")["score"].max().reindex(dataset.images["file"]).fillna(0)
    holds = best.index.isin(dataset.boxes["file"][dataset.boxes["label"] == "gun"])
    expected = mannwhitneyu(best[holds], best[~holds]).statistic / (holds.sum() * (~holds).sum())
    assert scores["by_picture"]["classes"]["gun"]["auc"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_threshold_gives_the_best_f1_of_all(seed):
    dataset, guesses = random_scene(seed, pictures=15)

    def f1(threshold):
        matcher = Matcher(dataset, guesses[guesses["score"] >= threshold])
        matches = matcher.coco(0.45)
        return 2 * (matches >= 0).sum() / ((matches >= -1).sum() + (~dataset.boxes["crowd"]).sum())

    assert f1(best_threshold(Matcher(dataset, guesses))) == max(map(f1, guesses["score"].unique()))


def test_a_drop_is_relative_to_clean_and_leaked_images_can_be_left_out():
    boxes = [(file, "gun", *HERE) for file in "abcd"]
    found = [(*box, 0.9) for box in boxes]
    predictions = {"clean": guesses_of(found[:2]), "blur-9": guesses_of(found[:1]), "gamma-5": guesses_of([])}

    scores = assess(dataset_of(boxes), predictions, leaked=pd.Series([True, False, False, False]))

    # Of COCO's 101 levels of recall, 51 lie within a half, 26 within a quarter and 34 within a third.
    assert scores["conditions"]["blur-9"]["drop"] == pytest.approx(25 / 51)
    assert scores["mean_drop"] == pytest.approx((25 / 51 + 1) / 2)
    assert (scores["without_leaked"]["pictures"], scores["without_leaked"]["ap50"]) == (3, pytest.approx(34 / 101))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("boxes", [[], [("a", "gun", *HERE)], [("a", "gun", *HERE, "crowd")]])
@pytest.mark.parametrize("guesses", [[], [("b", "knife", *HERE, 0.9)], [("a", "gun", 5, 5, 5, 5, 0.9)]])
def test_nothing_to_find_or_nothing_found_gives_plain_json(boxes, guesses):
    predictions = dict.fromkeys(["clean", "blur-3"], guesses_of(guesses))

    scores = assess(dataset_of(boxes, list("abcd")), predictions, threshold=0.3, leaked=pd.Series(np.ones(4, bool)))

    del scores["ap50_by_draw"], scores["ap50_by_condition_and_draw"]
    assert json.loads(json.dumps(scores, allow_nan=False))["conditions"]["clean"]["tp"] == 0


def test_a_run_under_distortions_gains_over_the_control_of_its_own_recipe():
    dataset = dataset_of([(file, "gun", *HERE) for file in "abcd"])

    def run(name, recipe, clean, blurred, **settings):
        found = {"clean": clean, "blur-9": blurred}
        boxes = {key: guesses_of([(file, "gun", *HERE, 0.9) for file in files]) for key, files in found.items()}
        return {"name": name, "family": name, "split": "test", "recipe": recipe, "settings": settings} | assess(
            dataset, boxes
        )

    under, *rest = compare(
        [run("under", 1, "ab", "abcd", train_under="paper"), run("other", 2, "a", "a"), run("control", 1, "abcd", "a")]
    )

    gains = {name: own["gain"] for name, own in under["control"]["conditions"].items()}
    assert gains == pytest.approx({"clean": 51 / 101 - 1, "blur-9": 1 - 26 / 101})
    assert (under["control"]["name"], under["control"]["mean_gain"]) == ("control", gains["blur-9"])
    assert [own["control"] for own in rest] == [None, None]
