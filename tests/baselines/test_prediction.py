import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gunset.baselines.inference import prediction
from gunset.baselines.inference.prediction import predict
from gunset.baselines.yolo.environment import run_with_ultralytics
from gunset.core.boxes import match_boxes
from gunset.core.cache import UserCache
from gunset.core.dataset import CORNERS, Dataset
from gunset.core.errors import GunsetError
from gunset.core.images import load_image
from gunset.evaluation.average_precision import score_conditions
from gunset.evaluation.nms import suppress
from tests.baselines import ultralytics_peer

PEER = ultralytics_peer.__name__


@pytest.fixture(autouse=True)
def tests_on_the_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)


@pytest.fixture(scope="module")
def few(real_test):
    return real_test.select(np.arange(len(real_test)) % 16 == 0)


@pytest.fixture(scope="module")
def oblong(few, tmp_path_factory):
    """Real images cut to wide and tall shapes, which need padding."""
    folder, rows = tmp_path_factory.mktemp("oblong"), []
    for number, path in enumerate(few.images["path"]):
        pixels = load_image(path)[:, 30:260] if number % 2 else load_image(path)[40:250]
        Image.fromarray(pixels).save(folder / f"{number}.png")
        rows.append(
            {
                "file": f"{number}.png",
                "path": str(folder / f"{number}.png"),
                "width": pixels.shape[1],
                "height": len(pixels),
            }
        )
    return Dataset.from_rows(rows)


@pytest.mark.parametrize("plain", [True, False])
def test_boxes_are_those_of_ultralytics_own_predict(oblong, real_weights, tmp_path, plain):
    task = real_weights, oblong.images["path"].tolist()
    theirs = list(run_with_ultralytics(f"{PEER}:predict", task, tmp_path / "log"))

    found = predict(real_weights, oblong, plain=plain, device="cpu")

    assert found.facts["runtime"].startswith("PyTorch" if plain else "OpenVINO float32")
    assert sum(map(len, theirs)) > 10
    for file, expected in zip(oblong.images["file"], theirs, strict=True):
        ours = found.boxes["clean"][found.boxes["clean"]["file"] == file].query("score > 0.3")
        pairs = match_boxes(expected[:, :4], ours[CORNERS], 0.98)
        assert len(pairs) == len(expected)
        for i, j, _ in pairs:
            assert ours["label"].iloc[j] == found.classes[int(expected[i, 5])]
            assert ours["score"].iloc[j] == pytest.approx(expected[i, 4], abs=0.001)


def test_the_fast_runtime_scores_within_0_005_of_plain_pytorch(real_test, real_weights, real_predictions):
    plain = predict(real_weights, real_test, plain=True).boxes["clean"]

    scores = score_conditions(real_test, {"fast": real_predictions, "plain": plain})

    assert scores["fast"]["ap50"] == pytest.approx(scores["plain"]["ap50"], abs=0.005)


def test_only_what_the_cache_lacks_is_run(few, real_weights, tmp_path, monkeypatch, network_attempts):
    asked, run = [], prediction.run_with_ultralytics

    def watched(function, task):
        asked.append(sum(len(shot.conditions) for shot in task[-1]))
        return run(function, task)

    monkeypatch.setattr(prediction, "run_with_ultralytics", watched)
    ten, moved = few.select(np.arange(len(few)) < 10), Path(shutil.copy(real_weights, tmp_path / "moved.pt"))

    first = predict(real_weights, ten, ["clean", "blur-9"], cache=UserCache())
    again = predict(moved, ten, ["clean", "blur-9"], cache=UserCache())
    predict(real_weights, few, ["clean", "blur-9", "gamma-3"], cache=UserCache())
    smaller = predict(real_weights, ten, ["blur-9"], reference_px=100, cache=UserCache())

    assert asked == [20, 3 * len(few) - 20, 10]
    assert again.boxes["blur-9"].equals(first.boxes["blur-9"])
    assert not smaller.boxes["blur-9"].equals(first.boxes["blur-9"])
    assert network_attempts.read_text() == ""
    assert not (Path.home() / "intel").exists()  # Where OpenVINO's telemetry keeps its id.


def test_other_generations_run_in_the_fast_runtime_and_a_segmenter_is_refused(few, tmp_path):
    names = ["yolov10n", "yolo26n", "yolo11n-seg"]
    list(run_with_ultralytics(f"{PEER}:save_untrained", (names, tmp_path), tmp_path / "log"))
    two = few.select(np.arange(len(few)) < 2)

    for name in names[:2]:
        found = predict(tmp_path / f"{name}.pt", two, device="cpu")
        assert found.facts["runtime"].startswith("OpenVINO")
        assert found.boxes["clean"][CORNERS].stack().between(0, 300).all()
        assert len(found.boxes["clean"]) > 0
    with pytest.raises(GunsetError, match="ends in a Segment layer"):
        predict(tmp_path / "yolo11n-seg.pt", two)


def test_a_file_that_is_not_weights_is_named(few, tmp_path):
    (tmp_path / "notes.pt").write_text("not weights")

    with pytest.raises(GunsetError, match=r"notes\.pt cannot be loaded as YOLO weights"):
        predict(tmp_path / "notes.pt", few)


def test_suppression_keeps_classes_apart_even_past_the_images_edge():
    rows = np.array(
        [
            [0, 0, 100, 100, 0.9, 0],
            [0, 0, 100, 71, 0.8, 0],  # IoU 0.71 with the first.
            [0, 0, 69, 100, 0.7, 0],
            [0, 0, 100, 100, 0.6, 1],
            [-101, -101, -1, -1, 0.5, 1],
        ]
    )

    assert suppress(rows)[:, 4].tolist() == [0.9, 0.7, 0.6, 0.5]
    assert suppress(rows[:0]).shape == (0, 6)
