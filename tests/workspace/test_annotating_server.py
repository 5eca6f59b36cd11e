"""The whole round against a real Label Studio. A script plays the annotators, so all labels are model-labelled."""

import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image, ImageOps

import gunset
from gunset.annotation import sending, server
from gunset.annotation.client import Client
from gunset.core.dataset import CORNERS
from tests.annotation.support import add_dataset, box, boxes_of, rejection, standing
from tests.support import GUNSET, run_gunset, save_picture


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; run .ci/install-label-studio")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Person:
    """Uses the server as its own pages do, with a session."""

    def __init__(self, url, email, password):
        self.email, self.password = email, password
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)
        csrf = self.http.get("/user/login/").cookies["csrftoken"]
        form = {"email": email, "password": password, "csrfmiddlewaretoken": csrf}
        reply = self.http.post("/user/login/", data=form, headers={"Cookie": f"csrftoken={csrf}"})
        assert reply.is_redirect
        # The cookies are for HTTPS only, since the server has a public address; browsers send them to loopback too.
        self.http.headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in reply.cookies.items())

    def call(self, method, path, body=None):
        reply = self.http.request(method, path, json=body).raise_for_status()
        return reply.json() if reply.content else None

    def projects(self, name):
        return {p["title"]: p["id"] for p in self.call("GET", f"/api/projects?title={name}:")["results"]}

    def tasks(self, project):
        return self.call("GET", f"/api/projects/{project}/export?exportType=JSON&download_all_tasks=true")

    def answer(self, task, *result, **more):
        body = {"result": result, "lead_time": 4.0} | more
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", body)


class Studio:
    def __init__(self, root, public_url):
        self.root, self.public_url, self.port = root, public_url, free_port()
        self.start()

    def start(self):
        command = [GUNSET, "annotate", "serve", "--port", str(self.port), "--public-url", self.public_url]
        self.process = subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, text=True)
        self.printed = "".join(self.process.stdout.readline() for _ in range(4))
        self.login = server.saved_login(self.root / ".gunset/label-studio")

    def stop(self):
        self.process.kill()
        self.process.communicate()
        while server._is_listening(self.port):
            pass

    def invite(self, email):
        printed = run_gunset("annotate", "invite", email, cwd=self.root).stdout
        assert self.public_url in printed
        return Person(self.login.url, email, printed.split()[-1])

    def push(self, name, **options):
        """Push a batch, and return its tasks by the name of their picture."""
        pushed = gunset.annotate_push(name, workspace=self.root, **options)
        return self.tasks(name, int(pushed["url"].split("/")[-2]))

    def tasks(self, name, project):
        images = standing(self.root, name).images
        kept = images.sort_values("reason", na_position="last")
        names = dict(zip(kept["sha256"], kept["file"].str.rpartition("/")[2], strict=True))
        tasks = self.first.tasks(project)
        assert len({task["data"]["image_id"] for task in tasks}) == len(tasks)
        return {names[task["data"]["image_id"]]: task for task in tasks}

    def pull(self, name, **options):
        return gunset.annotate_pull(name, workspace=self.root, **options)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    require(server.is_installed(), "Label Studio")
    root = tmp_path_factory.mktemp("studio")
    add_dataset(root, "spare", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LABEL_STUDIO_URL", raising=False)
        studio = Studio(root, f"https://localhost:{free_port()}")
        try:
            studio.first, studio.second, studio.reviewer = (
                studio.invite(f"{name}@example.org") for name in ("first", "second", "reviewer")
            )
            yield studio
        finally:
            studio.stop()


def counts(pulled):
    return {key: n for key, n in pulled["batches"][-1].items() if n and key not in ("name", "pictures", "sent")}


def test_serve_prints_a_login_that_works_and_keeps_the_token_to_itself(studio):
    email, password = (re.search(rf"{word} +(\S+)", studio.printed)[1] for word in ("Email", "Password"))
    assert f"http://127.0.0.1:{studio.port}" in studio.printed
    assert Person(studio.login.url, email, password).call("GET", "/api/current-user/whoami")["email"] == email
    log = (studio.root / ".gunset/label-studio/server.log").read_text()
    assert studio.login.token not in studio.printed + log
    assert password not in log
    assert "already running" in run_gunset("annotate", "serve", cwd=studio.root).stderr


def test_nobody_signs_up_without_an_invitation(studio):
    page = f"{studio.login.url}/user/signup/"
    csrf = httpx.get(page, trust_env=False).cookies["csrftoken"]
    form = {"email": "uninvited@example.org", "password": "long-enough-password", "csrfmiddlewaretoken": csrf}
    assert httpx.post(page, data=form, headers={"Cookie": f"csrftoken={csrf}"}, trust_env=False).status_code == 403
    assert gunset.annotate_invite("First@example.org", workspace=studio.root).password is None


def test_200_pictures_go_round_through_two_annotators_and_review(studio, tmp_path):
    folder = add_dataset(studio.root, "round", 199, build=False)
    exif = Image.Exif()
    exif[0x0112] = 6
    save_picture(folder / "turned.jpg", (320, 240), seed=1000, exif=exif)
    shutil.copy(folder / "000.jpg", folder / "copy.jpg")
    gunset.build("round", workspace=studio.root)
    gunset.mark("round", "198.jpg", reject=True, workspace=studio.root)
    save_picture(folder / "wide.jpg", (1280, 720), seed=1001)
    assert gunset.build("round", workspace=studio.root)["waiting"] == 200

    tasks = studio.push("round", batch="one", overlap=0.1)
    assert len(tasks) == 200
    assert "198.jpg" not in tasks
    for again in ({"batch": "one"}, {}):
        assert gunset.annotate_push("round", workspace=studio.root, **again)["added"] == 0
    [project] = studio.first.projects("round").values()
    shown = Image.open(io.BytesIO(studio.first.http.get(tasks["turned.jpg"]["data"]["image"]).content))
    upright = ImageOps.exif_transpose(Image.open(folder / "turned.jpg"))
    assert (shown.size, dict(shown.getexif())) == ((240, 320), {})
    assert np.abs(np.subtract(shown, upright, dtype=float)).mean() < 3

    names = {task["id"]: name for name, task in tasks.items()}
    truth = {name: (10.25 + n % 50, 20.5, 100.75 + n % 90, 90 + n % 60) for n, name in enumerate(tasks)}
    sizes = dict.fromkeys(tasks, (320, 240)) | {"turned.jpg": (240, 320), "wide.jpg": (1280, 720)}
    answers = {name: box("gun", truth[name], sizes[name]) for name in tasks}
    answers["wide.jpg"] = box("gun", (512, 144, 896, 216), (1280, 720), rotation=30)
    truth["wide.jpg"] = (476, 144, 844.55, 398.35)
    for name, task in tasks.items():
        studio.first.answer(task, answers[name])
    assert counts(studio.pull("round")) == {"labelled": 180, "awaiting_second": 20}

    # The server's own queue offers the second annotator just the overlap.
    disputed = []
    while (reply := studio.second.http.get(f"/api/projects/{project}/next")).is_success:
        name = names[reply.json()["id"]]
        disputed += [name] * (len(disputed) < 5)
        extra = [box("person", (1, 1, 30, 60), sizes[name])] * (name in disputed)
        studio.second.answer(tasks[name], answers[name], *extra, lead_time=10)
    pulled = studio.pull("round")
    assert (pulled["new"], pulled["sent_to_review"], counts(pulled)) == (20, 5, {"labelled": 195, "in_review": 5})
    assert (studio.pull("round")["new"], studio.pull("round")["sent_to_review"]) == (0, 0)
    assert gunset.build("round", workspace=studio.root)["images"]["uncertain"] == 5
    images = standing(studio.root, "round").images
    assert images["split"][images["status"] == "uncertain"].isna().all()
    assert images["split"].notna().sum() == 195

    reviews = studio.tasks("round", studio.first.projects("round")["round: one (review)"])
    assert sorted(reviews) == sorted(disputed)
    for name, task in reviews.items():
        [prediction] = studio.reviewer.call("GET", f"/api/tasks/{task['id']}")["predictions"]
        assert [r["value"]["rectanglelabels"] for r in prediction["result"]] == [["gun"], ["uncertain person"]]
        studio.reviewer.answer(task, answers[name])
    assert counts(studio.pull("round")) == {"labelled": 200}
    assert gunset.build("round", workspace=studio.root)["waiting"] == 0
    found = boxes_of(studio.root, "round")
    assert {name: [label for label, *_ in rows] for name, rows in found.items()} == {name: ["gun"] for name in tasks}
    assert max(np.abs(np.subtract(found[name][0][1:], truth[name])).max() for name in tasks) < 0.01

    first, reviewer, second = json.loads(run_gunset("status", "round", "--json", cwd=studio.root).stdout)["annotators"]
    assert (first["annotator"], first["pictures"], first["median_seconds"]) == ("first@example.org", 200, 4)
    assert (second["pictures"], second["median_seconds"], reviewer["reviews"]) == (20, 10, 5)
    assert (second["box_f1"], second["mean_iou"]) == pytest.approx((40 / 45, 1))
    assert "one, 200 pictures: 200 labelled" in run_gunset("status", "round", cwd=studio.root).stdout
    gunset.publish("round", tmp_path / "release", workspace=studio.root)
    assert len(gunset.read(tmp_path / "release").boxes[CORNERS]) == 200
    assert not any(b"first@example" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_pull_tells_the_states_apart_and_follows_edits_and_deletions(studio):
    add_dataset(studio.root, "states", 8)
    tasks, person = studio.push("states"), studio.first
    empty, skipped, draft, edited, deleted, dropped, refused, _ = (tasks[f"00{n}.jpg"] for n in range(8))
    gun = box("gun", (10, 10, 50, 50))
    person.answer(empty)
    person.answer(skipped, gun, was_cancelled=True)
    person.call("POST", f"/api/tasks/{draft['id']}/drafts", {"result": [gun]})
    annotation = person.answer(edited, gun)
    person.answer(deleted, gun)
    person.answer(refused, rejection("game footage"))
    expected = {"labelled": 2, "negative": 1, "rejected": 1, "skipped": 1, "draft": 1, "to_do": 2}
    assert counts(studio.pull("states")) == expected

    person.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": [box("person", (20, 30, 60, 90))]})
    for task in (deleted, dropped):
        person.call("DELETE", f"/api/tasks/{task['id']}/")
    pulled = studio.pull("states")
    assert (pulled["new"], counts(pulled)) == (1, expected | {"to_do": 1, "deleted": 1})
    labels = {"003.jpg": [("person", 20, 30, 60, 90)], "004.jpg": [("gun", 10, 10, 50, 50)]}
    assert boxes_of(studio.root, "states") == labels
    assert gunset.status("states", workspace=studio.root)["dropped"] == {"game_footage": 1}
    assert list(studio.push("states")) == ["005.jpg"]

    for project in person.projects("states").values():
        person.call("DELETE", f"/api/projects/{project}/")
    assert [batch["deleted"] for batch in studio.pull("states")["batches"]] == [4, 1]
    assert boxes_of(studio.root, "states") == labels


def test_the_servers_export_can_be_pulled_from_a_file(studio, tmp_path):
    add_dataset(studio.root, "filed", 2)
    task = studio.push("filed")["000.jpg"]
    studio.second.answer(task, box("gun", (10, 10, 50, 50)))
    (tmp_path / "export.json").write_text(json.dumps(studio.first.tasks(task["project"])))
    done = run_gunset("annotate", "pull", "filed", "--file", tmp_path / "export.json", cwd=studio.root)
    assert "1 labelled, 1 to do" in done.stdout
    assert "second@example.org" in done.stdout
    assert studio.pull("filed")["new"] == 0


@pytest.mark.parametrize("kind", ["legacy", "personal"])
def test_an_existing_server_gets_uploads_with_either_kind_of_token(studio, monkeypatch, kind):
    folder = add_dataset(studio.root, kind, 101 if kind == "legacy" else 2)
    token = studio.login.token if kind == "legacy" else studio.second.call("POST", "/api/token/")["token"]
    monkeypatch.setenv("LABEL_STUDIO_URL", f"{studio.login.url}/")
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    tasks = studio.push(kind)
    assert sorted(tasks) == sorted(path.name for path in folder.iterdir())
    for name in (min(tasks), max(tasks)):
        assert tasks[name]["data"]["image"].startswith("/data/upload/")
        assert studio.first.http.get(tasks[name]["data"]["image"]).content == (folder / name).read_bytes()
    studio.first.answer(tasks["001.jpg"], box("gun", (10, 10, 50, 50)))
    studio.pull(kind)
    assert boxes_of(studio.root, kind) == {"001.jpg": [("gun", 10, 10, 50, 50)]}
    assert not any(token.encode() in path.read_bytes() for path in studio.root.glob(".gunset/catalogue*"))


def test_a_wrong_token_is_named_as_the_cause_and_never_shown(studio, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_URL", studio.login.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "0123456789abcdef")
    done = run_gunset("annotate", "push", "spare", cwd=studio.root)
    assert done.returncode == 1
    assert "refused the token" in done.stderr
    assert "0123456789abcdef" not in done.stderr
    assert gunset.status("spare", workspace=studio.root)["batches"] == []


def test_a_request_that_outlives_its_killed_push_leaves_no_task_twice(studio, monkeypatch):
    add_dataset(studio.root, "repeated", 3)
    share = sending._share

    def with_a_late_arrival(client, project, tasks):
        for part, urls in share(client, project, tasks):
            [marker] = re.findall(r"\[(.*)\]", client.sdk.projects.get(project).description)
            client.sdk.projects.import_tasks(project, request=[sending.task_json(part[0], marker, urls[0])])
            yield part, urls

    monkeypatch.setattr(sending, "_share", with_a_late_arrival)
    assert len(studio.push("repeated")) == 3


def test_a_crash_just_after_making_the_project_makes_no_second_one(studio, monkeypatch):
    add_dataset(studio.root, "crashed", 2)
    create = Client.create_project

    def create_and_crash(*arguments):
        create(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Client, "create_project", create_and_crash)
        with pytest.raises(KeyboardInterrupt):
            studio.push("crashed")
    assert len(studio.push("crashed")) == 2
    assert studio.first.call("GET", "/api/projects?title=crashed:")["count"] == 1


@contextmanager
def documented_proxy(studio, folder):
    """Run nginx with the recipe in the manual, changing only its names, ports and certificate."""
    nginx = shutil.which("nginx", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    require(nginx, "nginx")
    manual = (Path(__file__).parents[2] / "docs/annotating.md").read_text(encoding="utf-8")
    recipe, port = re.search(r"```nginx\n(.*?)```", manual, re.S)[1], int(studio.public_url.rpartition(":")[2])
    changes = {"443": f"127.0.0.1:{port}", ":8080": f":{studio.port}", "/etc/ssl/": f"{folder}/"}
    recipe = re.sub("|".join(changes), lambda match: changes[match[0]], recipe)
    certificate = ["-keyout", folder / "label.example.org.key", "-out", folder / "label.example.org.pem"]
    openssl = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", *certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    scratch = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch} {recipe} }}"
    )
    with subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            while not server._is_listening(port):
                assert process.poll() is None
            yield
        finally:
            process.kill()


def test_a_box_drawn_with_the_mouse_through_the_proxy_comes_back(studio, page, tmp_path):
    odd = "<b>R&D</b> $note"
    folder = add_dataset(studio.root, "browser", 0, build=False, classes=["gun", odd])
    exif = Image.Exif()
    exif[0x0112] = 8
    save_picture(folder / "turned.jpg", (240, 480), exif=exif)
    gunset.build("browser", workspace=studio.root)
    project = studio.push("browser")["turned.jpg"]["project"]
    page = page.context.browser.new_page(ignore_https_errors=True, viewport={"width": 1400, "height": 1100})
    page.set_default_timeout(90_000)
    loaded = []
    page.on("response", lambda response: loaded.append(response.url))

    with documented_proxy(studio, tmp_path):
        page.goto(f"{studio.public_url}/user/login/?next=/projects/{project}/data%3Flabeling=1")
        page.fill("#email", studio.first.email)
        page.fill("#password", studio.first.password)
        page.keyboard.press("Enter")
        picture = page.locator("img[alt=image]")
        page.wait_for_function("document.querySelector('img[alt=image]')?.naturalWidth === 480")
        page.get_by_text("<b>R&D</b> \N{FULLWIDTH DOLLAR SIGN}note", exact=False).first.wait_for()
        page.locator(".konvajs-content canvas").first.wait_for()
        page.keyboard.press("2")
        frame = picture.bounding_box()
        scale = frame["width"] / 480
        start, end = (
            (round(frame["x"]) + 60, round(frame["y"]) + 40),
            (round(frame["x"]) + 300, round(frame["y"]) + 200),
        )
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=8)
        page.mouse.up()
        with page.expect_response(lambda r: "/annotations" in r.url and r.request.method == "POST") as submitted:
            page.get_by_role("button", name="Submit").first.click()
        assert submitted.value.status == 201

    studio.pull("browser")
    [(label, *corners)] = boxes_of(studio.root, "browser")["turned.jpg"]
    assert label == odd
    assert corners == pytest.approx((np.array([*start, *end]) - [frame["x"], frame["y"]] * 2) / scale, abs=0.5)
    assert all(url.startswith((studio.public_url, "blob:", "data:")) for url in loaded)


def test_a_server_that_dies_mid_push_loses_nothing(studio, monkeypatch):
    add_dataset(studio.root, "dying", 5)
    share = sending._share

    def die_after_one_request(*arguments):
        for part in share(*arguments):
            yield part
            studio.stop()

    monkeypatch.setattr(sending, "_TASKS_AT_ONCE", 2)
    with monkeypatch.context() as patch:
        patch.setattr(sending, "_share", die_after_one_request)
        with pytest.raises(gunset.GunsetError, match=r"does not answer.*gunset annotate serve.*Nothing is lost"):
            studio.push("dying", overlap=0.4)
    down = run_gunset("annotate", "pull", "dying", cwd=studio.root)
    assert (down.returncode, down.stderr.count("\n")) == (1, 1)
    assert "not all sent" in run_gunset("status", "dying", cwd=studio.root).stdout

    studio.start()
    pushed = gunset.annotate_push("dying", workspace=studio.root)
    assert (pushed["batch"], pushed["added"]) == ("batch-1", 3)
    [project] = studio.first.projects("dying").values()
    for task in studio.tasks("dying", project).values():
        studio.first.answer(task)
    assert counts(studio.pull("dying")) == {"negative": 3, "awaiting_second": 2}
