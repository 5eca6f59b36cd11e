"""Real photographs, in subsets small enough for a test. benchmarks/dedup.py scores the whole sets."""

import runpy

import pytest

import gunset
from gunset.curation.duplicates import find_duplicates


@pytest.fixture(scope="module")
def copies(shared):
    return runpy.run_path(str(shared / "tools/copies.py"))


@pytest.fixture(scope="module")
def guns_knives(shared):
    return gunset.read(shared / "data/guns-knives-yolo")


def test_edited_photographs_are_found_with_no_false_pair(shared, copies, tmp_path):
    copies["make"](shared / "data/originals", tmp_path, seed=11, limit=120)
    gunset.dedup(tmp_path / "images", csv=tmp_path / "found.csv")

    for column, least_recall in (("cluster", 0.95), ("group", 0.99)):
        recall, precision, _ = copies["score"](tmp_path / "truth.csv", tmp_path / "found.csv", column)
        assert recall >= least_recall
        assert precision == 1


def test_knives_in_one_frame_and_revolvers_of_one_outline_stay_apart(shared, copies, guns_knives, tmp_path):
    truth = shared / "data/hard-copies.csv"
    names = {line.split(",")[0] for line in truth.read_text().splitlines()}
    hard = guns_knives.select([file.rpartition("/")[2] in names for file in guns_knives.images["file"]])
    find_duplicates(hard).table.to_csv(tmp_path / "found.csv")

    assert copies["score"](truth, tmp_path / "found.csv", "cluster")[1] == 1
    assert min(copies["score"](truth, tmp_path / "found.csv", "group")[:2]) >= 0.9


def test_frames_in_which_people_move_are_all_kept_in_one_group(guns_knives):
    frames = guns_knives.select(guns_knives.images["file"].str.contains("KnifeDefenseTechniques0(?:3[7-9]|[4-9])"))

    table = find_duplicates(frames).table

    assert table["siblings"].nunique() == len(table) == 27
    assert table["group"].nunique() == 1
