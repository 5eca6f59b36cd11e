import ensemble_boxes
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gunset import GunsetError
from gunset.baselines.ensemble.detector import fuse_tables, load_ensemble
from gunset.baselines.ensemble.fusion import Cells, Fusion, fuse
from gunset.baselines.ensemble.tuning import merits, tune_fusion
from gunset.baselines.settings import METHODS
from gunset.core.dataset import CORNERS, Dataset
from gunset.evaluation.counts import fit_of_matches
from gunset.evaluation.matching import Matcher

CLASSES = 3


def guesses(rng, models):
    """Return each model's corners, scores and labels for one image: noisy views of a few shared objects."""
    centres, halves = rng.uniform(0.3, 0.7, (2, 4, 2)) * [[[1]], [[0.3]]]
    found = []
    for _ in range(models):
        seen = rng.integers(4, size=rng.integers(1, 14))
        corners = np.c_[centres - halves, centres + halves][seen] + rng.uniform(-0.04, 0.04, (len(seen), 4))
        found.append((corners, rng.uniform(0.01, 1, len(seen)), (seen + (rng.random(len(seen)) < 0.2)) % CLASSES))
    return found


def oracle(found, fusion):
    corners, scores, labels = ([part.copy() for part in parts] for parts in zip(*found, strict=True))
    shared = {"weights": list(fusion.weights), "iou_thr": fusion.iou}
    if fusion.method == "nms":
        return ensemble_boxes.nms(corners, scores, labels, **shared)
    if fusion.method == "soft-nms":
        return ensemble_boxes.soft_nms(corners, scores, labels, sigma=fusion.sigma, thresh=fusion.min_score, **shared)
    method = {"wbf": ensemble_boxes.weighted_boxes_fusion, "nmw": ensemble_boxes.non_maximum_weighted}[fusion.method]
    return method(corners, scores, labels, skip_box_thr=fusion.min_score, **shared)


def ranked(corners, scores, labels):
    return np.column_stack([corners, scores, labels])[np.lexsort([scores, labels])]


@pytest.mark.parametrize("method", METHODS)
@given(
    seed=st.integers(0, 2**32),
    weights=st.lists(st.floats(0.1, 4), min_size=1, max_size=4),
    iou=st.floats(0.1, 0.9),
    min_score=st.floats(0, 0.3),
    sigma=st.floats(0.01, 1),
)
def test_every_image_is_fused_as_ensemble_boxes_fuses_it(method, seed, weights, iou, min_score, sigma):
    rng = np.random.default_rng(seed)
    # ensemble-boxes' NMS has no confidence threshold.
    fusion = Fusion(method=method, weights=weights, iou=iou, sigma=sigma, min_score=0 if method == "nms" else min_score)
    pictures = [guesses(rng, len(weights)) for _ in range(6)]
    parts = [
        (picture * CLASSES + labels, corners, scores, np.full(len(scores), model))
        for picture, found in enumerate(pictures)
        for model, (corners, scores, labels) in enumerate(found)
    ]
    cell, corners, scores, member = map(np.concatenate, zip(*parts, strict=True))

    fused = fuse(Cells(cell, corners.T, scores), member, fusion)

    for picture, found in enumerate(pictures):
        own = fused.take(fused.cell // CLASSES == picture)
        ours = ranked(own.corners.T, own.score, own.cell % CLASSES)
        np.testing.assert_allclose(ours, ranked(*oracle(found, fusion)), rtol=0, atol=1e-6)


def table(*rows):
    return pd.DataFrame(rows, columns=["file", "label", *CORNERS, "score"])


def test_pixel_boxes_fuse_by_class_name_and_never_across_images():
    first = table(("a", "Hand_Gun", 0, 0, 100, 100, 0.9), ("b", "knife", 0, 0, 100, 100, 0.8))
    second = table(("a", "hand gun", 20, 0, 100, 100, 0.3), ("b", "hand gun", 0, 0, 100, 100, 0.4))

    fused = fuse_tables([first, second], ["Hand_Gun", "knife"], Fusion(weights=(1, 1)))

    assert fused.round(9).to_numpy().tolist() == [
        ["a", "Hand_Gun", 5, 0, 100, 100, 0.6],
        ["b", "knife", 0, 0, 100, 100, 0.4],
        ["b", "Hand_Gun", 0, 0, 100, 100, 0.2],
    ]


@pytest.mark.parametrize("method", METHODS)
def test_a_box_that_every_model_is_sure_of_stays_sure_and_no_boxes_fuse_to_none(method):
    sure, fusion = table(("a", "gun", 0, 0, 9, 9, 0.9)), Fusion(method=method, weights=(1, 1, 1), sigma=0.01)

    assert fuse_tables([sure] * 3, ["gun"], fusion)["score"].tolist() == pytest.approx([0.9])
    assert fuse_tables([table()] * 3, ["gun"], fusion).empty


def scenes(count):
    images = [{"file": str(number), "status": "labelled", "width": 400, "height": 400} for number in range(count)]
    boxes = [{"file": image["file"], "label": "gun", "x1": 0, "y1": 0, "x2": 100, "y2": 100} for image in images]
    return Dataset.from_rows(images, boxes, ["gun"])


@pytest.mark.parametrize("method", METHODS)
def test_tuning_learns_to_distrust_a_confident_and_wrong_member(method):
    val = scenes(20)
    right = table(*((file, "gun", 0, 0, 100, 100, 0.5) for file in val.images["file"]))
    wrong = table(*((file, "gun", 200, 200, 300, 300, 0.9) for file in val.images["file"]))

    tuned = tune_fusion(val, [wrong, right], method)

    plain, best = (fuse_tables([wrong, right], ["gun"], fusion) for fusion in (Fusion(weights=(1, 1)), tuned))
    assert merits(val, [plain, best]) == pytest.approx([1, 2])


def test_faint_boxes_do_not_make_a_tuned_wbf_less_sure_than_its_best_member():
    val = scenes(10)
    sure = [(file, "gun", 0, 0, 100, 100, 0.6 + int(file) / 100) for file in val.images["file"]]
    member = table(*sure, *((file, "gun", 0, 0, 100, 99, 0.2) for file in val.images["file"]))

    plain, tuned = (
        fuse_tables([member, member], ["gun"], fusion)["score"]
        for fusion in (Fusion(weights=(1, 1)), tune_fusion(val, [member, member], "wbf"))
    )

    assert (plain.max(), tuned.min()) == pytest.approx((0.445, 0.5), abs=0.001)
    assert tuned.min() >= 0.5


def test_the_fit_of_matches_counts_right_boxes_only():
    found = table(("0", "gun", 10, 10, 110, 110, 0.9), ("0", "gun", 0, 0, 99, 99, 0.1), ("1", "gun", 0, 0, 9, 9, 0.9))

    fit = fit_of_matches(Matcher(scenes(2), found))

    assert fit == pytest.approx({"boxes": 1, "iou": 8100 / 11900, "giou": 8100 / 11900 - 200 / 12100})


@pytest.mark.parametrize(
    ("change", "message"),
    [("members: [a.pt, ../b.pt]", "in this folder"), ("members: [a.pt, b.pt, c.pt]", "as many weights")],
)
def test_an_ensemble_file_stays_in_its_folder_and_is_whole(tmp_path, change, message):
    (path := tmp_path / "ensemble.yaml").write_text(f"{change}\nsize_px: 64\nfusion: {{weights: [1, 1]}}\n")

    with pytest.raises(GunsetError, match=message):
        load_ensemble(path)
