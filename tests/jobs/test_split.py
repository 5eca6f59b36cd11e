import pandas as pd
from PIL import Image, ImageOps

import gunset
from tests.support import run_gunset, write_files, yolo_files


def test_a_leaky_dataset_is_written_with_no_leak(tmp_path):
    leaky = write_files(tmp_path / "in", yolo_files(range(20), folder="train/") | yolo_files(range(5), folder="test/"))
    for path in (leaky / "test/images").iterdir():
        ImageOps.mirror(Image.open(path)).save(path)
    assert gunset.audit(leaky).summary()["leaked"] == 5

    options = ["--out", "out", "--csv", "splits.csv", "--report", "splits.html", "--ratios", "60,20,20"]
    result = run_gunset("split", leaky, *options, cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    table, written = pd.read_csv(tmp_path / "splits.csv"), gunset.audit(tmp_path / "out").summary()
    assert (list(table.columns), len(table), table["group"].nunique()) == (["file", "group", "split"], 25, 20)
    assert (written["leaked"], written["splits"]["val"], written["splits"]["test"]) == (0, 4, 4)
    assert "JS divergence of scales" in (tmp_path / "splits.html").read_text()


def test_folds_are_written_with_a_config_for_each(tmp_path):
    gunset.split(write_files(tmp_path / "in", yolo_files(range(9))), out=tmp_path / "out", folds=3)

    assert gunset.read(tmp_path / "out").images["split"].value_counts().to_dict() == {
        "fold1": 3,
        "fold2": 3,
        "fold3": 3,
    }
    assert (
        (tmp_path / "out/fold2.yaml")
        .read_text()
        .startswith("train:\n- images/fold1\n- images/fold3\nval: images/fold2")
    )


def test_class_folders_are_written_as_class_folders(tmp_path):
    write_files(
        tmp_path / "in", {f"{name}/{seed}.jpg": seed + at for seed in range(10) for name, at in (("a", 0), ("b", 50))}
    )

    gunset.split(tmp_path / "in", out=tmp_path / "out")

    assert [len(list((tmp_path / "out" / folder).iterdir())) for folder in ("train/a", "val/a", "test/b")] == [8, 1, 1]
