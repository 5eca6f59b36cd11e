import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

import gunset
from gunset.core.dataset import Dataset
from gunset.core.groups import join_groups
from gunset.splits.declared_groups import declared_groups
from gunset.splits.divergence import compare_parts, js_divergence
from gunset.splits.placement import split_dataset, with_val
from gunset.splits.settings import GroupingSettings, SplitSettings


def make(sizes, seed=0, label_of=lambda group: "gun"):
    rng, images, boxes = np.random.default_rng(seed), [], []
    for group, size in enumerate(sizes):
        for number in range(size):
            file, sides = f"g{group}/{number}.jpg", rng.choice([10, 50, 150], rng.integers(3))
            images.append({"file": file, "group": f"g{group}", "status": "labelled" if len(sides) else "negative"})
            boxes += [{"file": file, "label": label_of(group), "x1": 0, "y1": 0, "x2": s, "y2": s} for s in sides]
    return Dataset.from_rows(images, boxes, ["gun", "knife"])


def splits_of(result):
    return dict(zip(result.dataset.images["file"], result.dataset.images["split"], strict=True))


def test_js_divergence_is_the_square_of_scipys_distance():
    p, q = np.array([3, 0, 9]), np.array([20, 5, 11])

    assert js_divergence(p, q) == pytest.approx(jensenshannon(p, q, base=2) ** 2)
    assert js_divergence(np.array([1, 0]), np.array([0, 1])) == pytest.approx(1)


group_sizes = st.lists(st.integers(1, 30), min_size=4, max_size=12)
ways = st.sampled_from([{}, {"method": "random"}, {"ratios": (90, 10)}, {"folds": 4}, {"ratios": (1, 1, 1)}])


@settings(max_examples=20)
@given(sizes=group_sizes, way=ways, seed=st.integers(0, 99))
def test_every_image_is_placed_no_group_is_cut_and_order_does_not_matter(sizes, way, seed):
    dataset, asked = make(sizes, seed), SplitSettings(seed=seed, **way)
    shuffled = Dataset(dataset.images.sample(frac=1, random_state=seed), dataset.boxes[::-1], dataset.classes)

    result = split_dataset(dataset, asked)

    images = result.dataset.images
    assert set(images["split"]) == set(asked.shares())
    assert (images.groupby("group")["split"].nunique() == 1).all()
    assert splits_of(split_dataset(shuffled, asked)) == splits_of(result)


@settings(max_examples=15)
@given(sizes=group_sizes, growth=st.lists(st.integers(0, 9), min_size=16, max_size=16), way=ways)
def test_growth_moves_nothing(sizes, growth, way):
    before = splits_of(split_dataset(make(sizes), SplitSettings(**way)))
    grown = make([old + new for old, new in zip([*sizes, *[0] * 16], growth, strict=False)], seed=1)

    result = split_dataset(grown, SplitSettings(**way), previous=grown.images["file"].map(before))

    assert before.items() <= splits_of(result).items()
    assert (result.dataset.images.groupby("group")["split"].nunique(dropna=False) == 1).all()


def test_a_newcomer_that_links_two_splits_is_held_out():
    dataset = make([3, 1, 1])

    result = split_dataset(dataset, SplitSettings(), previous=pd.Series(["train", "test", None, "val", None]))

    assert result.dataset.images["split"].tolist()[:4] == ["train", "test", None, "val"]
    assert result.findings[0] == ("links_splits", "g0/2.jpg", "its group g0 reaches into train and test")


def test_only_train_keeps_more_than_one_sibling():
    dataset = make([3] * 20)

    result = split_dataset(dataset, SplitSettings(), siblings=dataset.images["group"])

    assert result.dataset.images["split"].value_counts().to_dict() == {"train": 48, "val": 2, "test": 2}
    assert [finding.kind for finding in result.findings].count("spare_sibling") == 8


def test_a_test_only_source_fills_test_and_the_rest_keep_their_ratio():
    dataset = make([1] * 140)

    result = split_dataset(dataset, SplitSettings(), pinned=pd.Series(["test"] * 50 + [None] * 90))

    assert result.dataset.images["split"].value_counts().to_dict() == {"train": 80, "test": 50, "val": 10}


def test_sources_and_negatives_are_shared_out():
    dataset = make([1] * 200).assign(source=["web"] * 150 + ["camera"] * 50)

    images = split_dataset(dataset, SplitSettings()).dataset.images

    for split in ("val", "test"):
        part = images[images["split"] == split]
        assert (part["source"] == "camera").sum() == pytest.approx(5, abs=1)
        assert (part["status"] == "negative").sum() == pytest.approx((images["status"] == "negative").sum() / 10, abs=2)


def test_class_folders_are_balanced_by_class():
    rows = [{"file": f"{n}.jpg", "label": "gun" if n < 20 else "knife", "status": "labelled"} for n in range(100)]

    table = split_dataset(Dataset.from_rows(rows, classes=["gun", "knife"]), SplitSettings()).table

    assert [row["classes"] for row in table[1:3]] == [{"gun": 2, "knife": 8}] * 2


def test_a_class_in_too_few_groups_is_trained_on_and_explained():
    result = split_dataset(make([5] * 20, label_of=lambda group: "gun" if group > 1 else "knife"), SplitSettings())

    assert result.table[0]["classes"]["knife"] > 0
    assert "knife lives in 2 groups" in result.findings[0].message


def test_val_is_carved_from_trains_groups_alone():
    dataset = make([2] * 25).assign(split=["train"] * 40 + ["test"] * 10)

    splits = with_val(dataset, seed=0).images["split"]

    assert splits[:40].value_counts().to_dict() == {"train": 36, "val": 4}
    assert set(splits[40:]) == {"test"}


def test_fewer_groups_than_splits_is_refused():
    with pytest.raises(gunset.GunsetError, match="only 2 groups, too few for 3 splits"):
        split_dataset(make([9, 9]), SplitSettings())


@pytest.mark.parametrize("ratios", ["80,10,10", "0.8, 0.1, 0.1", "8:1:1", "80%/10%/10%", [80, 10, 10], ["80/10/10"]])
def test_ratios_can_be_written_in_the_usual_ways(ratios):
    assert SplitSettings(ratios=ratios).shares() == pytest.approx({"train": 0.8, "val": 0.1, "test": 0.1})


@pytest.mark.parametrize(
    "ratios", ["80,10,20", "100,0,0", "0,50,50", "110,-5,-5", "100", "a,b", "nan,1,1", "25,25,25,25"]
)
def test_ratios_that_make_no_sense_are_refused(ratios):
    with pytest.raises(gunset.GunsetError, match="ratios"):
        SplitSettings.from_options(ratios=ratios)


@pytest.mark.parametrize(
    ("grouping", "groups"),
    [
        ({"group_by": "folder"}, [0, 0, 1]),
        ({"group_by": "day"}, [0, 1, 0]),
        ({"group_by": "video"}, [0, 1, 2]),
        ({"group_pattern": r"cam(\d)"}, [0, 1, 1]),
    ],
)
def test_groups_come_from_names(grouping, groups):
    files = ["a/cam1_2026-03-14_001.jpg", "a/cam2_2026-03-15_001.jpg", "b/cam2_20260314_002.jpg"]
    images = Dataset.from_rows({"file": file} for file in files).images

    assert declared_groups(images, GroupingSettings(**grouping)).factorize()[0].tolist() == groups


def test_groupings_join_through_chains():
    joined = join_groups(pd.Series(list("abcd")), pd.Series(["x", "x", "y", "z"]), pd.Series([None, "k", "k", None]))

    assert joined.tolist() == ["x", "x", "x", "z"]


def test_folds_give_the_papers_table(youtube_gdd):
    result = split_dataset(youtube_gdd, SplitSettings(method="folds"))

    folds = result.folds[:10]
    assert [fold["classes"]["person"] for fold in folds] == [467, 430, 466, 427, 471, 415, 394, 475, 460, 518]
    assert [fold["classes"]["gun"] for fold in folds] == [1265, 620, 905, 751, 716, 718, 879, 636, 589, 953]
    assert [fold["groups"] for fold in folds] == [35, 34, 31, 31, 36, 43, 42, 34, 33, 32]
    assert [list(folds[n - 1]["scales"].values()) for n in (2, 6, 9)] == [[4, 84, 962], [13, 122, 998], [3, 57, 989]]
    lowest = sorted(folds, key=lambda fold: fold["scale_js"])
    assert [row["classes"] for row in result.table[1:3]] == [lowest[1]["classes"], lowest[0]["classes"]]
    assert [finding.kind for finding in result.findings] == ["group_cut"] * len(result.findings)
    assert len(result.findings) == (result.dataset.images.groupby("group")["split"].nunique() > 1).sum() > 0


@pytest.mark.parametrize("seed", range(10))
def test_balanced_beats_the_published_split_by_far(youtube_gdd, seed):
    published = min(row["class_scale_js"] for row in compare_parts(youtube_gdd)[1:3])

    result = split_dataset(youtube_gdd, SplitSettings(seed=seed))

    assert (result.dataset.images.groupby("video")["split"].nunique() == 1).all()
    for row in result.table[1:3]:
        assert jensenshannon(*(list(r["scales"].values()) for r in (row, result.table[-1])), base=2) ** 2 <= 1e-4
        assert abs(row["pictures"] - 500) <= 10
        assert row["groups"] >= 25
        assert row["class_scale_js"] < published
    assert "small gun boxes" in result.findings[0].message
