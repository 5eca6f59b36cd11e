import json
import shutil

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gunset
from gunset import GunsetError
from gunset.baselines.ensemble.detector import save_ensemble
from gunset.baselines.ensemble.fusion import Fusion
from gunset.baselines.inference import prediction
from gunset.core.boxes import pairwise_iou
from gunset.core.dataset import CORNERS
from gunset.core.executor import using_workers
from tests.baselines.fixtures import network_attempts  # noqa: F401
from tests.cluster import cluster  # noqa: F401
from tests.crawlers.clips import write_clip
from tests.support import run_gunset


@pytest.fixture(scope="module")
def weights(shared):
    return shared / "detector/knife-pistol.pt"


@pytest.fixture(scope="module")
def pistols(shared):
    """Real images that each hold one large pistol."""
    dataset = gunset.read(shared / "data/guns-knives-coco").boxed()
    alone = dataset.boxes.drop_duplicates("file", keep=False).query("label == 'pistol' and x2 - x1 > 220")
    return dataset.select(dataset.images["file"].isin(alone["file"][:6]))


def test_an_ensemble_finds_the_same_boxes_in_images_and_in_a_sideways_video(weights, pistols, tmp_path):
    source, truth = tmp_path / "source", pistols.boxes.set_index("file").loc[pistols.images["file"], CORNERS]
    frames = [np.asarray(Image.open(path).convert("RGB")) for path in pistols.images["path"]]
    write_clip(source / "clip.mov", [np.rot90(frame, -1).copy() for frame in frames], display=(90, False), crf="8")
    for number, path in enumerate(pistols.images["path"]):
        shutil.copy(path, source / f"{number}.jpg")
    (source / "broken.jpg").write_text("no image")
    (source / "broken.mp4").write_text("no video")
    save_ensemble(tmp_path / "pair", [weights, weights], 224, Fusion(method="nms", weights=(1, 2)))

    done = run_gunset("predict", source, "--model", tmp_path / "pair", "--out", out := tmp_path / "out", "--json")

    result, boxes = json.loads(done.stdout), pd.read_csv(out / "boxes.csv")
    assert (result["pictures"], result["frames"], [*result["problems"]]) == (6, 6, ["broken.jpg", "broken.mp4"])
    best = boxes.drop_duplicates(["file", "frame"])
    stills, filmed = best[best["frame"].isna()], best[best["frame"].notna()]
    assert filmed["time"].tolist() == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert pairwise_iou(stills[CORNERS], truth).diagonal().min() > 0.6
    # Compression can change which of a frame's boxes is the best.
    for number, still in enumerate(stills.itertuples()):
        in_frame = boxes[(boxes["frame"] == number) & (boxes["label"] == still.label)]
        assert pairwise_iou([still.x1, still.y1, still.x2, still.y2], in_frame[CORNERS]).max() > 0.9
    with av.open(out / "drawn/clip.mov.mp4") as video:
        drawn = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]
    assert [time for time, _ in drawn] == pytest.approx(filmed["time"].tolist())
    number = stills["label"].tolist().index("pistol")
    x1, _, x2, y2 = stills[CORNERS].iloc[number].astype(int)
    for pixels in (drawn[number][1], np.asarray(Image.open(out / f"drawn/{number}.jpg"))):
        lower_edge = pixels[y2 - 2 : y2 + 1, x1 + 9 : x2 - 9].mean(axis=1)
        assert np.abs(lower_edge - [0x00, 0x72, 0xB2]).max(axis=1).min() < 70


def test_several_models_are_fused_and_a_model_fused_with_itself_scores_as_it_does_alone(weights, shared, tmp_path):
    twin = shutil.copy(weights, tmp_path / "twin.pt")

    fused = gunset.evaluate(shared / "data/guns-knives-coco", model=[weights, twin], fusion="nms")

    alone = fused["others"][0]
    assert [run["name"] for run in (fused, *fused["others"])] == ["nms", "knife-pistol", "twin"]
    assert (fused["fusion"]["tuned"], fused["versus"]["name"]) == (False, "knife-pistol")
    assert fused["conditions"]["clean"]["ap50"] == pytest.approx(alone["conditions"]["clean"]["ap50"], abs=0.03)
    assert fused["parameters"] == 2 * alone["parameters"]


def test_a_clusters_workers_find_what_this_machine_finds(weights, pistols, cluster, monkeypatch):  # noqa: F811
    conditions = ["clean", "blur-9", "salt-and-pepper-0.05"]
    monkeypatch.setattr(prediction, "_VIEWS_OF_A_TASK", 9)

    with using_workers(None, cluster.address):
        spread = prediction.predict(weights, pistols, conditions)

    local = prediction.predict(weights, pistols, conditions)
    assert all(log for log in cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    for name in conditions:
        pd.testing.assert_frame_equal(spread.boxes[name], local.boxes[name], atol=1e-3)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("absent", {}, "does not exist"),
        ("empty", {}, "holds no image or video"),
        ("empty", {"min_score": 25}, "from 0 to 1"),
        ("empty", {"out": "empty/out"}, "never writes to"),
        ("empty", {"model": "empty"}, "is not a detector"),
    ],
)
def test_a_mistake_gets_its_remedy_and_leaves_no_folder(tmp_path, monkeypatch, source, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "model.pt").touch()

    with pytest.raises(GunsetError, match=message):
        gunset.predict(source, **{"model": "model.pt"} | options)

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "model.pt"]
