import io
import signal
import subprocess

import httpx
import numpy as np
import pytest
from PIL import Image

import gunset
from gunset.curation import sorting
from tests.support import GUNSET, run_gunset, snapshot, write_files, yolo_files
from tests.workspace.bench import source


def client(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=60)


def post(http, name, **body):
    while (reply := http.post(f"api/{name}", json=body)).status_code == 202:
        pass
    return reply.json()


@pytest.fixture
def served(tmp_path):
    data = write_files(tmp_path / "data", yolo_files(range(4)) | {"secret.txt": "x"})
    write_files(tmp_path, {"outside.jpg": 9})
    with gunset.view(data, no_browser=True) as viewer, client(viewer.url) as http:
        post(http, "state")
        yield http


@pytest.mark.parametrize("path", ["", "main.js", "pixels?file=images/0.jpg"])
def test_only_its_own_page_with_the_token_is_answered(served, path):
    own = f"127.0.0.1:{served.base_url.port}"
    headers = [
        {"Host": "example.org"},
        {"Host": f"{own}.example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ]

    assert served.get(path, headers={"Origin": f"http://{own}"}).status_code == 200
    assert [served.get(path, headers=each).status_code for each in headers] == [403] * 4
    assert [served.get(f"http://{own}/{token}{path}").status_code for token in ("", "guess/", "é/")] == [403] * 3


def test_only_the_datasets_images_are_served(served, tmp_path):
    files = ["secret.txt", "labels/0.txt", "../outside.jpg", str(tmp_path / "outside.jpg")]

    assert [served.get("pixels", params={"file": file}).status_code for file in files] == [400] * 4
    assert served.get("%2e%2e/routes.py").status_code == 404
    assert served.get("pixels?file=images/0.jpg").headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("name", "body", "said"),
    [
        ("items", {"view": {"where": "label:gnu"}}, "no label 'gnu'"),
        ("items", {"view": {"sort": "up"}}, "sort cannot be"),
        ("items", {"view": {"queue": "miss"}}, "--model"),
        ("act", {"action": "reject", "keys": [["images/0.jpg"]]}, "never changes"),
        ("act", {"action": "save", "text": "x", "stamp": 1}, "list has changed"),
    ],
)
def test_a_request_that_cannot_be_met_gets_a_sentence(served, name, body, said):
    assert said in post(served, name, **body)["error"]


def test_a_photograph_that_is_stored_sideways_is_served_upright_as_its_boxes_are(tmp_path):
    pixels, exif = np.zeros((600, 1200, 3), np.uint8), Image.Exif()
    pixels[:300, :300], exif[274] = 255, 6  # Once upright, the white square is at the top right.
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)

    with gunset.view(tmp_path, no_browser=True) as viewer, client(viewer.url) as http:
        post(http, "state")
        whole, crop = (
            np.asarray(Image.open(io.BytesIO(http.get(f"pixels?file=a.jpg{more}").content)))
            for more in ("", "&side=50&region=320,0,600,280")
        )

    assert (whole.shape, whole[100, 500, 0] > 250, crop.shape, crop.min() > 240) == (
        (1200, 600, 3),
        True,
        (50, 50, 3),
        True,
    )


def test_the_command_prints_its_address_first_and_a_decision_outlives_a_kill(bench):
    before = snapshot(bench.yolo("guns", range(4)))
    bench.build(source("guns"))
    (bench.workspace / "guns").mkdir()

    for ending, status in ((signal.SIGKILL, -9), (signal.SIGINT, 0)):
        command = [GUNSET, "view", "guns", "--no-browser"]
        with subprocess.Popen(command, cwd=bench.workspace, stdout=subprocess.PIPE, text=True) as process:
            with client(process.stdout.readline().split()[-1]) as http:
                post(http, "act", action="tag", text=ending.name, keys=[["guns/images/1.jpg"]])
            process.send_signal(ending)
            assert process.wait() == status

    assert gunset.load("guns", bench.workspace).images["tags"].tolist() == [None, "SIGKILL|SIGINT", None, None]
    assert (gunset.verify(workspace=bench.workspace), snapshot(bench.root / "guns")) == ([], before)


def test_a_dataset_that_cannot_be_read_ends_the_command(tmp_path):
    done = run_gunset("view", tmp_path, "--no-browser")

    assert (done.returncode, "Traceback" in done.stderr, "no image" in done.stderr) == (1, False, True)


def test_the_margins_are_those_of_fitting_again_without_each_box():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [30, 20, 5])
    directions = sorting.as_directions(rng.normal(size=(55, 8)) + 9 * np.eye(8)[labels])
    features, targets, weights = (
        np.c_[directions, np.ones(55)],
        np.eye(3)[labels] - 1 / 3,
        55 / 3 / np.bincount(labels)[labels],
    )

    def margin(row):
        weighted = features.T * np.where(np.arange(55) == row, 0, weights)
        scores = features[row] @ np.linalg.solve(weighted @ features + np.eye(9), weighted @ targets)
        return scores[labels[row]] - np.delete(scores, labels[row]).max()

    assert sorting.check_classes(directions, labels).margins == pytest.approx(list(map(margin, range(55))), abs=1e-4)
