import pytest

from gunset.evaluation.average_precision import COCO_FIGURES, score_conditions
from tests.baselines.scenes import dataset_of, guesses_of, pycocotools_run, random_scene


def assert_equals_pycocotools(dataset, guesses):
    ours, theirs = score_conditions(dataset, {"clean": guesses})["clean"], pycocotools_run(dataset, guesses)

    assert [-1 if ours[name] is None else ours[name] for name in COCO_FIGURES] == pytest.approx(theirs.stats, abs=1e-6)
    for index, name in enumerate(dataset.classes):
        precision = theirs.eval["precision"][:, :, index, 0, -1]
        by_class = [ours["classes"][name][key] for key in ("ap", "ap50")]
        expected = [precision.mean(), precision[0].mean()]
        assert [-1 if value is None else value for value in by_class] == pytest.approx(expected, abs=1e-6)
    return ours


@pytest.mark.parametrize("seed", range(8))
def test_generated_predictions_with_crowds_ties_and_absent_classes_score_as_in_pycocotools(seed):
    dataset, guesses = random_scene(seed)

    scores = assert_equals_pycocotools(dataset, guesses)

    assert dataset.boxes["crowd"].any()
    assert 0 < scores["ap"] < scores["ap50"] < 1
    assert (scores["classes"]["absent"]["ap"], scores["classes"]["missed"]["ap"]) == (None, 0)


def test_more_than_a_hundred_predictions_in_an_image_score_as_in_pycocotools():
    assert_equals_pycocotools(*random_scene(0, pictures=6, strays=700))


def test_no_predictions_score_zero():
    assert assert_equals_pycocotools(random_scene(0)[0], guesses_of([]))["ap"] == 0


def test_images_with_no_true_box_have_no_ap():
    dataset = dataset_of([], files=["a.jpg"])

    assert assert_equals_pycocotools(dataset, guesses_of([("a.jpg", "gun", 0, 0, 9, 9, 0.9)]))["ap"] is None


def test_real_predictions_score_as_in_pycocotools(real_test, real_predictions):
    scores = assert_equals_pycocotools(real_test, real_predictions)

    assert scores["ap50"] == pytest.approx(0.69, abs=0.02)  # By Ultralytics' own measure.
