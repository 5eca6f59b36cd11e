import numpy as np
import pandas as pd
import pytest

from gunset.core.dataset import concatenate
from gunset.evaluation.assessment import assess, compare
from gunset.evaluation.intervals import Resamples, mean_of_known
from gunset.evaluation.matching import Matcher
from tests.baselines.scenes import dataset_of, guesses_of, pycocotools_run, random_scene
from tests.baselines.simulation import coverage


@pytest.mark.parametrize("seed", range(3))
def test_a_draw_scores_as_pycocotools_scores_its_groups_repeated(seed):
    dataset, guesses = random_scene(seed)
    dataset = dataset.assign(group=np.arange(len(dataset)) // 3)
    guesses["score"] += np.arange(len(guesses)) * 1e-7  # The order of equal scores would depend on the copies' order.
    resamples, matcher = Resamples(dataset.images["group"], 3), Matcher(dataset, guesses)

    ap50 = mean_of_known(resamples.average_precision(matcher, matcher.coco(0.5)))

    for draw, times in enumerate(resamples.times[resamples.group_of_image].T):
        copies = [dataset.select(times > copy).under(str(copy)) for copy in range(times.max())]
        repeated = concatenate(copies)
        copied = pd.concat([guesses.assign(file=f"{copy}/" + guesses["file"]) for copy in range(times.max())])
        expected = pycocotools_run(repeated, copied[copied["file"].isin(repeated.images["file"])]).stats[1]
        assert ap50[draw] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_our_matches_give_pycocotools_ap_at_every_iou_with_crowds_and_ties(seed):
    dataset, guesses = random_scene(seed, pictures=8, strays=500) if seed == 0 else random_scene(seed)
    resamples, matcher = Resamples(dataset.images["group"], 0), Matcher(dataset, guesses)

    ap = [mean_of_known(resamples.average_precision(matcher, matcher.coco(iou))) for iou in np.linspace(0.5, 0.95, 10)]

    assert np.mean(ap) == pytest.approx(pycocotools_run(dataset, guesses).stats[0], abs=1e-9)


@pytest.mark.parametrize(("videos", "uneven"), [(30, False), (40, True)])
def test_intervals_of_a_score_a_gain_and_a_drop_hold_the_truth_92_to_98_times_in_100(videos, uneven):
    shares = coverage(400, videos, uneven)

    assert all(0.92 <= share <= 0.98 for share in shares.values()), shares


def test_resampling_frames_in_place_of_videos_would_miss_the_truth_far_more_often():
    assert coverage(60, 30, False, resampled="file")["ap50"] < 0.8


def test_one_video_gives_no_interval():
    dataset, guesses = random_scene(0)

    clean = assess(dataset.assign(group="clip"), {"clean": guesses})["conditions"]["clean"]

    assert clean["ap50"] > 0
    assert clean["ap50_interval"] is None


def test_ten_hits_out_of_ten_leave_room_for_doubt():
    boxes = [(f"{number}.jpg", "gun", 0, 0, 50, 50) for number in range(10)]

    clean = assess(dataset_of(boxes), {"clean": guesses_of([(*box, 0.9) for box in boxes])})["conditions"]["clean"]

    assert clean["recall_interval"] == pytest.approx([0.6915, 1], abs=1e-4)  # Clopper and Pearson's, for 10 of 10.


def test_a_paired_interval_finds_a_gain_that_two_overlapping_intervals_hide():
    dataset, better = random_scene(0, pictures=150)
    worse = better[~better["file"].isin(dataset.images["file"][:15])]
    runs = [
        {"name": name, "family": "one", "split": "test", **assess(dataset, {"clean": guesses})}
        for name, guesses in (("worse", worse), ("better", better))
    ]

    first, second = compare(runs)

    low, high = (run["conditions"]["clean"] for run in (first, second))
    assert high["ap50_interval"][0] < low["ap50_interval"][1]
    assert second["versus"]["gain"] == pytest.approx(high["ap50"] - low["ap50"])
    assert second["versus"]["gain_interval"][0] > 0
    assert first["repeats"]["ap50_sd"] == pytest.approx(second["versus"]["gain"] / 2**0.5)
