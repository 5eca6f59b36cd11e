import csv
import json
import shutil

import pytest
from bs4 import BeautifulSoup

import gunset
from gunset import GunsetError
from gunset.formats.writing import write
from tests.baselines.fixtures import network_attempts  # noqa: F401
from tests.baselines.folders import BOX, contents, yolo_folder
from tests.support import run_gunset, save_image

ASIDE = [0, 0, 20, 20]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Images 0-3 are train, 4-7 val and 8-15 test."""
    return yolo_folder(tmp_path_factory.mktemp("data"), {"train": 4, "val": 4, "test": 8})


def guess(number, score=0.9, bbox=BOX, **fields):
    return {"image_id": number, "category_id": number % 2 + 1, "bbox": bbox, "score": score} | fields


def saved(folder, entries, name="found.json"):
    (folder / name).write_text(entries if isinstance(entries, str) else json.dumps(entries))
    return folder / name


def test_json_has_the_public_keys_and_the_input_is_left_alone(data, tmp_path):
    before, found = contents(data), saved(tmp_path, [guess(number) for number in range(8, 12)])

    done = run_gunset("evaluate", data, "--predictions", found, "--json", "--out", tmp_path / "report.html")

    clean = json.loads(done.stdout)["conditions"]["clean"]
    expected = {"ap": 51 / 101, "ap50": 51 / 101, "precision": 1, "recall": 0.5, "f1": 2 / 3}
    assert {name: clean[name] for name in expected} == pytest.approx(expected)
    assert clean["ap50_interval"][0] < clean["ap50"] < clean["ap50_interval"][1]
    assert len(BeautifulSoup((tmp_path / "report.html").read_bytes(), "html.parser").select(".thumbnail img")) == 4
    assert contents(data) == before


def test_the_threshold_comes_from_val_even_where_test_would_choose_another(data, tmp_path):
    val = [guess(number, 0.3) for number in range(4, 8)] + [guess(number, 0.2, ASIDE) for number in range(4, 8)]
    found = saved(tmp_path, val + [guess(number, 0.1) for number in range(8, 16)])

    on_test, on_val = (gunset.evaluate(data, predictions=found, split=split) for split in ("test", "valid"))

    assert (on_test["tuned"]["threshold"], on_test["tuned"]["tp"]) == (0.3, 0)
    assert (on_val["split"], on_val["tuned"]) == ("val", None)


def test_a_leaky_split_is_also_scored_without_its_leaks(data, tmp_path):
    leaky = shutil.copytree(data, tmp_path / "leaky")
    for train, test in ((0, 8), (1, 9)):
        save_image(leaky / f"images/test/{test:04}.jpg", seed=train, quality=60)

    done = run_gunset("evaluate", leaky, "--predictions", saved(tmp_path, [guess(8), guess(9)]))

    assert "2 of the 8 images share a group with another split. On the other 6, AP50 is 0.000" in done.stdout


def test_images_shared_with_the_dataset_trained_on_count_as_leaked(data, tmp_path):
    other = yolo_folder(tmp_path / "other", {"train": 5}, first_seed=13)

    scores = gunset.evaluate(data, predictions=saved(tmp_path, []), trained_on=other)

    assert (scores["pictures"], scores["without_leaked"]["leaked"]) == (8, 3)


def test_a_second_file_is_compared_with_the_first(data, tmp_path):
    files = [saved(tmp_path, [guess(number) for number in range(8, end)], f"{end}.json") for end in (12, 16)]

    (other,) = gunset.evaluate(data, predictions=files, tables=tmp_path / "tables")["others"]

    assert (other["versus"]["name"], other["versus"]["gain"]) == ("12", pytest.approx(50 / 101))
    best, worst = csv.DictReader((tmp_path / "tables/leaderboard.csv").read_text().splitlines())
    assert (best["Model"], float(best["AP50"]), float(worst["AP50 low"]) < 0.5) == ("16", pytest.approx(1), True)


@pytest.mark.parametrize(
    "naming",
    [
        lambda n: {"category_id": n % 2},
        lambda n: {"category_id": ["Gun", "KNIFE"][n % 2], "image_id": f"{n:04}"},
        lambda n: {"image_id": 99, "file_name": f"C:\\data\\{n:04}.jpg"},
        lambda n: {"image_id": float(n), "bbox": [str(value) for value in BOX], "score": "0.9"},
    ],
)
def test_images_and_classes_can_be_named_in_several_ways(data, tmp_path, naming):
    found = saved(tmp_path, [guess(number) | naming(number) for number in range(8, 16)])

    assert gunset.evaluate(data, predictions=found)["conditions"]["clean"]["tp"] == 8


def test_a_coco_dataset_gives_its_own_ids_though_its_splits_share_them(tmp_path):
    for split, seeds in (("train", (1, 2, 3)), ("test", (4, 5))):
        names = [save_image(tmp_path / f"data/{split}/{seed}.jpg", seed=seed).name for seed in seeds]
        document = {
            "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
            "categories": [{"id": 2, "name": "gun"}, {"id": 1, "name": "knife"}],
            "annotations": [{"id": n, "image_id": n, "category_id": n % 2 + 1, "bbox": BOX} for n in range(len(names))],
        }
        saved(tmp_path / "data" / split, document, "_annotations.coco.json")

    scores = gunset.evaluate(tmp_path / "data", predictions=saved(tmp_path, [guess(0), guess(1)]))

    assert scores["conditions"]["clean"]["f1"] == 1
    with pytest.raises(GunsetError, match="not in the scored split"):
        gunset.evaluate(tmp_path / "data", predictions=saved(tmp_path, [guess(0), guess(1), guess(2)]))


def test_merged_classes_count_one_object_once(data, tmp_path):
    twice = [guess(number, category_id=name) for number in range(8, 16) for name in ("pistol", "rifle")]
    rename = {"pistol": "gun", "Rifle": "gun", "knife": "gun"}

    clean = gunset.evaluate(data, predictions=saved(tmp_path, twice), rename=rename)["conditions"]["clean"]

    assert (clean["tp"], clean["fp"], list(clean["classes"])) == (8, 0, ["gun"])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("[{", "not valid JSON"),
        ({"annotations": []}, "not a COCO results file"),
        ([7], "prediction 1 cannot be read"),
        ([guess(9), {"image_id": 8, "category_id": 1, "bbox": BOX}], "prediction 2 .* has no 'score'"),
        ([guess(9, score=90)], "not from 0 to 1"),
        ([guess(9, score=float("nan"))], "prediction 1 cannot be read"),
        ([guess(9, bbox=[5, 5, -1, 9])], "negative"),
        ([guess(9, bbox=[0.2, 0.2, 0.5, 0.5])], "fractions of the image"),
        ([guess(9, bbox=[100, 80, 150, 110])] * 10, "seem to be corners"),
        ([guess(99)], "image 99, which this dataset lacks"),
        ([guess(5)], "Choose the right split with --split"),
        ([guess(8)], "could count from 0 or from 1"),
        ([guess(9, category_id=7)], "category id 7, and this dataset's are 1 gun, 2 knife"),
        ([guess(9, category_id="cat")], "none is a class of this dataset"),
    ],
)
def test_a_bad_predictions_file_gets_its_cause(data, tmp_path, entries, message):
    with pytest.raises(GunsetError, match=message):
        gunset.evaluate(data, predictions=saved(tmp_path, entries))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda data, found: {}, "nothing to score"),
        (lambda data, found: {"model": "absent.pt"}, "does not exist"),
        (lambda data, found: {"model": found}, r"is not a detector"),
        (lambda data, found: {"predictions": found, "robustness": True}, "cannot be run on distorted"),
        (lambda data, found: {"predictions": found, "split": "tset"}, "did you mean 'test'"),
        (lambda data, found: {"predictions": found, "out": data / "report.html"}, "never writes to"),
        (lambda data, found: {"predictions": found, "out": found}, "never writes to"),
    ],
)
def test_a_bad_option_gets_its_remedy(data, tmp_path, options, message):
    with pytest.raises(GunsetError, match=message):
        gunset.evaluate(data, **options(data, saved(tmp_path, [])))


def test_a_class_name_stays_text_everywhere(tmp_path):
    name = r"=1+1|<script>x</script>\input{a}_&%"
    data = yolo_folder(tmp_path / "data", {"test": 4}, [name])

    gunset.evaluate(
        data, predictions=saved(tmp_path, [guess(0)]), first_class_id=1, out=tmp_path / "r.html", tables=tmp_path
    )

    page = BeautifulSoup((tmp_path / "r.html").read_bytes(), "html.parser")
    assert (page.select("script"), name in page.text) == ([], True)
    header, row, _ = csv.reader((tmp_path / "confusion.csv").read_text().splitlines())
    assert header[2] == row[1] == f"'{name}"
    assert r"=1+1\|\<script\>x\</script\>\\input{a}\_\&%" in (tmp_path / "classes.md").read_text()
    assert r"\textbackslash{}input\{a\}\_\&\% &" in (tmp_path / "classes.tex").read_text()


def test_real_weights_are_matched_by_name_and_lose_most_under_cutout(shared, tmp_path):
    source = gunset.read(shared / "data/guns-knives-coco")
    some = source.select(source.images.index % 10 == 0)
    some.classes.reverse()
    write(some, tmp_path / "data", "yolo")

    scores = gunset.evaluate(
        tmp_path / "data", model=shared / "detector/knife-pistol.pt", robustness=True, out=tmp_path / "r.html"
    )

    ap50 = {name: own["ap50"] for name, own in scores["conditions"].items()}
    assert (len(ap50), scores["reference_px"]) == (17, 416)
    assert ap50["clean"] > 0.5
    assert "bfloat16" not in scores["runtime"]  # Too few boxes for it.
    assert min(ap50, key=ap50.get).startswith("cutout")
    assert scores["mean_drop"] == pytest.approx(1 - (sum(ap50.values()) - ap50["clean"]) / 16 / ap50["clean"])
    page = BeautifulSoup((tmp_path / "r.html").read_bytes(), "html.parser")
    assert len({picture["src"] for picture in page.select(".family img")}) == 17
