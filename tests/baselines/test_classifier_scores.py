import numpy as np
import pandas as pd
import pytest
import torch

from gunset.baselines.classifier.scores import score_logits

CLASSES = ["knife", "pistol", "rifle", "never seen"]


def guessing(seed, samples=200):
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, samples, p=[0.6, 0.3, 0.1])
    return rng.normal(size=(samples, 4)) + 1.5 * np.eye(4)[truth], truth, [CLASSES[index] for index in truth]


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_those_of_pandas_and_pytorch(seed):
    logits, truth, labels = guessing(seed)
    true, said = pd.Series(truth), pd.Series(logits.argmax(axis=1))
    oracle = {
        "sensitivity": [(said[true == index] == index).mean() for index in range(3)],
        "specificity": [(said[true != index] != index).mean() for index in range(3)],
    }

    scores = score_logits(logits, CLASSES, labels, [str(number // 3) for number in range(len(truth))])

    assert scores["confusion"]["matrix"] == pd.crosstab(true, said).reindex(range(4), fill_value=0).values.tolist()
    assert scores["accuracy"] == pytest.approx((true == said).mean())
    assert scores["loss"] == pytest.approx(torch.nn.CrossEntropyLoss()(torch.tensor(logits), torch.tensor(truth)))
    for rate, wanted in oracle.items():
        assert [own[rate] for own in scores["classes"].values()] == pytest.approx(wanted)
        assert scores[rate] == pytest.approx(np.mean(wanted))


def test_copies_within_a_group_do_not_narrow_an_interval():
    logits, _, labels = guessing(0, 60)
    groups = [str(number) for number in range(60)]

    once = score_logits(logits, CLASSES, labels, groups)
    copied = score_logits(np.tile(logits, (5, 1)), CLASSES, labels * 5, groups * 5)

    for rate in ("accuracy", "sensitivity", "specificity"):
        low, high = once[f"{rate}_interval"]
        assert low < once[rate] < high
        assert copied[f"{rate}_interval"] == pytest.approx([low, high])


def test_a_class_that_the_model_lacks_counts_against_it():
    scores = score_logits(np.log([[0.8, 0.2], [0.2, 0.8], [0.9, 0.1]]), ["a", "b"], ["a", "b", "c"], ["1", "2", "3"])

    assert scores["confusion"] == {"classes": ["a", "b", "c"], "matrix": [[1, 0, 0], [0, 1, 0], [1, 0, 0]]}
    assert (scores["accuracy"], scores["loss"]) == pytest.approx((2 / 3, -np.log(0.8)))
    assert scores["unknown_classes"] == ["c"]


def test_no_mistake_among_few_groups_still_leaves_doubt():
    scores = score_logits(np.tile(np.eye(2), (5, 1)), ["a", "b"], ["a", "b"] * 5, list("0123456789"))

    assert scores["sensitivity_interval"] == pytest.approx([0.025 ** (1 / 5), 1])
