import io

import numpy as np
import pytest
from PIL import Image

from gunset.core.errors import GunsetError
from gunset.evaluation.distortions.conditions import SUITES, choose_conditions, distort
from gunset.evaluation.distortions.views import Shot, load_views

SEED = "ab" * 32


def flat(value, height=100, width=200):
    return np.full((height, width, 3), value, np.uint8)


def dot(side=41):
    picture = flat(0, side, side)
    picture[side // 2, side // 2] = 255
    return picture


def noise(height=48, width=64):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def test_the_papers_suite_has_its_17_conditions():
    levels = {
        "salt-and-pepper": "0.01 0.02 0.05",
        "cutout": "1x30 2x15 3x10",
        "blur": "3 9 13",
        "gamma": "1.5 3 5",
        "shrink": "nearest bilinear bicubic lanczos",
    }

    assert SUITES["paper"] == ("clean", *(f"{name}-{level}" for name in levels for level in levels[name].split()))


@pytest.mark.parametrize(("level", "each"), [("0.01", 100), ("0.02", 200), ("0.05", 500)])
def test_salt_and_pepper_hits_its_share_of_20000_pixels(level, each):
    colours, counts = np.unique(
        distort(flat(90), f"salt-and-pepper-{level}", SEED).reshape(-1, 3), axis=0, return_counts=True
    )

    assert colours.tolist() == [[0] * 3, [90] * 3, [255] * 3]
    assert counts[[0, 2]].tolist() == [each, each]


@pytest.mark.parametrize(
    ("level", "count", "patch"), [("1x30", 1, 55 * 110), ("2x15", 2, 39 * 77), ("3x10", 3, 32 * 63)]
)
def test_cutout_covers_30_percent_when_its_patches_do_not_overlap(level, count, patch):
    covered = [(distort(flat(90), f"cutout-{level}", f"{seed:016x}")[..., 0] == 0).sum() for seed in range(30)]

    assert patch <= min(covered) <= max(covered) == count * patch == pytest.approx(6000, rel=0.01)


def test_blur_3_is_the_binomial_kernel_and_blur_13_has_a_sigma_of_2_3():
    assert distort(dot(), "blur-3", SEED)[19:22, 19:22, 0].tolist() == [[16, 32, 16], [32, 64, 32], [16, 32, 16]]
    weights = np.exp(-(np.arange(-6, 7) ** 2) / (2 * 2.3**2))
    line = dot().max(axis=0, keepdims=True).repeat(41, axis=0)
    assert distort(line, "blur-13", SEED)[20, 14:27, 0] == pytest.approx(255 * weights / weights.sum(), abs=1)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("gamma-1.5", [0, 91, 255]),
        ("gamma-3", [0, 32, 255]),
        ("gamma-5", [0, 8, 255]),
        ("fog-0.3", [66, 156, 244]),
        ("fog-0.7", [154, 192, 230]),
    ],
)
def test_black_grey_and_white_take_the_values_worked_out_by_hand(condition, expected):
    assert [distort(flat(value), condition, SEED)[0, 0, 0] for value in (0, 128, 255)] == pytest.approx(
        expected, abs=0.6
    )


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("nearest", [60, 60, 60, 180, 180, 180]),
        ("bilinear", [60, 60, 90, 150, 180, 180]),
        ("bicubic", [56, 47, 87, 153, 193, 184]),  # Keys' kernel with a = -0.75 weighs -0.105, 0.879, 0.262, -0.035.
    ],
)
def test_shrinking_averages_pairs_and_enlarges_them_again(method, expected):
    step = np.tile(np.array([50, 70] * 6 + [170, 190] * 6, np.uint8)[None, :, None], (4, 1, 3))

    assert distort(step, f"shrink-{method}", SEED)[0, 9:15, 0].tolist() == expected


def test_lanczos_weighs_eight_neighbours():
    small = np.array([60] * 6 + [180] * 6)
    offsets = np.arange(12) - (np.arange(9, 15)[:, None] / 2 - 0.25)
    weights = np.sinc(offsets) * np.sinc(offsets / 4) * (abs(offsets) < 4)
    step = np.tile(small.repeat(2).astype(np.uint8)[None, :, None], (4, 1, 3))

    assert distort(step, "shrink-lanczos", SEED)[0, 9:15, 0] == pytest.approx(weights @ small / weights.sum(1), abs=1)


def test_defocus_spreads_a_dot_evenly_over_the_13_pixels_of_its_disc():
    spread = distort(dot(), "defocus-2", SEED)[..., 0]

    assert spread[spread > 0].tolist() == [20] * 13


@pytest.mark.parametrize("seed", range(4))
def test_motion_blur_draws_a_dot_out_into_a_centred_line(seed):
    streak = distort(dot(), "motion-blur-21", f"{seed:016x}")[..., 0]

    points = np.argwhere(streak) - 20
    assert streak.sum() == pytest.approx(255, abs=5)
    assert points.mean(axis=0).tolist() == [0, 0]
    assert np.hypot(*points.T).max() == pytest.approx(10, abs=0.7)
    assert np.linalg.eigvalsh(np.cov(points.T))[0] < 0.15


def test_jpeg_equals_pillows():
    encoded = io.BytesIO()
    Image.fromarray(noise()).save(encoded, "JPEG", quality=50)

    assert distort(noise(), "jpeg-50", SEED) == pytest.approx(np.asarray(Image.open(encoded), float), abs=2)


def test_low_light_has_the_variance_of_its_electrons():
    electrons = (distort(flat(186), "low-light-0.1", SEED) / 255) ** 2.2 * 100

    # Grey 186 is half of white's 100 electrons. Shot noise adds a variance of 50, and read noise 4.
    assert (electrons.mean(), electrons.var()) == pytest.approx((50, 54), rel=0.02)


def test_a_combination_is_its_parts_in_order():
    expected = noise()
    for part in ("defocus-2", "shrink-bilinear", "jpeg-20"):
        expected = distort(expected, part, SEED)

    assert (distort(noise(), "combined-cctv", SEED) == expected).all()


@pytest.mark.parametrize("condition", SUITES["all"][1:])
def test_a_condition_repeats_itself_and_leaves_its_input_alone(condition):
    picture = noise()

    first, second = (distort(picture, condition, SEED) for _ in range(2))

    assert (picture == noise()).all()
    assert (first == second).all()
    assert (first != picture).any()
    assert (first.shape, first.dtype) == (picture.shape, np.uint8)
    assert distort(noise(1, 30), condition, SEED).shape == (1, 30, 3)


def test_another_image_gets_other_noise():
    assert (
        distort(flat(90), "salt-and-pepper-0.05", SEED) != distort(flat(90), "salt-and-pepper-0.05", "cd" * 32)
    ).any()


def test_a_kernel_means_the_same_on_a_large_source_as_on_a_small_one(tmp_path):
    views = []
    for scale in (1, 4):
        Image.fromarray(noise(26, 52).repeat(8 * scale, 0).repeat(8 * scale, 1)).save(path := tmp_path / f"{scale}.png")
        views += load_views(Shot(str(path), SEED, 416 * scale, 208 * scale, ["blur-9"]), 416, 416)

    assert views[0].shape == (208, 416, 3)
    assert (views[0] == views[1]).all()


def test_a_misspelt_condition_gets_the_nearest_name():
    with pytest.raises(GunsetError, match="did you mean 'blur-9'"):
        choose_conditions(None, ["blur9"])
