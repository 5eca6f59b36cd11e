"""The whole round against a real Label Studio. A script plays the annotators, so all labels are model-labelled."""

import io
import json
import re
import shutil

import httpx
import numpy as np
import pytest
from PIL import Image, ImageOps

import gunset
from gunset.annotation import client as sending
from gunset.annotation import server
from gunset.annotation.client import Client
from gunset.core.checksums import file_sha256
from gunset.core.dataset import CORNERS
from tests.annotation.studio import (
    Person,
    documented_proxy,
    require,
    running_studio,
    start_labelling,
    submit,
)
from tests.annotation.support import add_dataset, add_gun_dataset, box, boxes_of, fake_model, rejection, standing
from tests.faults import faults
from tests.faults.harness import strike
from tests.faults.scenarios import pulling
from tests.manual.reader import follow
from tests.support import run_gunset, save_image, write_files


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    require(server.is_installed(), "Label Studio")
    with running_studio(tmp_path_factory.mktemp("studio")) as running:
        yield running


def counts(pulled):
    return {key: n for key, n in pulled["batches"][-1].items() if n and key not in ("name", "pictures", "sent")}


def test_serve_prints_a_login_that_works_and_keeps_the_token_to_itself(studio):
    email, password = (re.search(rf"{word} +(\S+)", studio.printed)[1] for word in ("Email", "Password"))
    assert f"http://127.0.0.1:{studio.port}" in studio.printed
    assert Person(studio.login.url, email, password).call("GET", "/api/current-user/whoami")["email"] == email
    log = (studio.root / ".gunset/label-studio/server.log").read_text()
    assert studio.login.token not in studio.printed + log
    assert password not in log
    assert studio.first.call("GET", "/api/invite")["token"] not in log
    assert "already running" in run_gunset("annotate", "serve", cwd=studio.root).stderr


def test_nobody_signs_up_without_an_invitation(studio):
    page = f"{studio.login.url}/user/signup/"
    csrf = httpx.get(page, trust_env=False).cookies["csrftoken"]
    form = {"email": "uninvited@example.org", "password": "long-enough-password", "csrfmiddlewaretoken": csrf}
    assert httpx.post(page, data=form, headers={"Cookie": f"csrftoken={csrf}"}, trust_env=False).status_code == 403
    assert gunset.annotate_invite("First@example.org", workspace=studio.root).password is None


def test_200_images_go_round_through_two_annotators_and_review(studio, tmp_path):
    folder = add_dataset(studio.root, "round", 199, build=False)
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(folder / "turned.jpg", (320, 240), seed=1000, exif=exif)
    shutil.copy(folder / "000.jpg", folder / "copy.jpg")
    gunset.build("round", workspace=studio.root)
    gunset.mark("round", "198.jpg", reject=True, workspace=studio.root)
    save_image(folder / "wide.jpg", (1280, 720), seed=1001)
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
        assert studio.shown(task) == ["gun", "uncertain person"]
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
    assert "one, 200 images: 200 labelled" in run_gunset("status", "round", cwd=studio.root).stdout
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
    annotation = studio.second.answer(task, box("gun", (10, 10, 50, 50)))
    (tmp_path / "export.json").write_text(json.dumps(studio.first.tasks(task["project"])))
    done = run_gunset("annotate", "pull", "filed", "--file", tmp_path / "export.json", cwd=studio.root)
    assert "1 labelled, 1 to do" in done.stdout
    assert "second@example.org" in done.stdout
    assert studio.pull("filed")["new"] == 0

    edit = {"result": [box("gun", (20, 20, 60, 60))]}
    studio.second.call("PATCH", f"/api/annotations/{annotation['id']}/", edit)
    studio.pull("filed")
    studio.pull("filed", file=tmp_path / "export.json")
    assert boxes_of(studio.root, "filed") == {"000.jpg": [("gun", 20, 20, 60, 60)]}


def test_a_label_that_the_form_does_not_know_is_kept_until_a_class_claims_it(studio):
    add_dataset(studio.root, "unknown", 2)
    for task, label in zip(studio.push("unknown").values(), ("rifle", "gun"), strict=True):
        studio.first.answer(task, box(label, (10, 10, 50, 50)))
    printed = run_gunset("annotate", "pull", "unknown", cwd=studio.root).stdout
    assert "1 labelled, 1 unknown label" in printed
    assert "first@example.org used 'rifle' in batch-1, which no class claims" in printed
    assert len(boxes_of(studio.root, "unknown")) == 1
    studio.first.call("DELETE", f"/api/projects/{task['project']}/")
    add_dataset(studio.root, "unknown", 0, build=False, classes={"gun": ["rifle"], "person": []})
    assert counts(studio.pull("unknown")) == {"labelled": 2}
    assert list(boxes_of(studio.root, "unknown").values()) == [[("gun", 10, 10, 50, 50)]] * 2


def test_a_rejected_images_copy_is_not_sent_in_its_place(studio):
    folder = add_dataset(studio.root, "copied", 1, build=False)
    Image.open(folder / "000.jpg").save(folder / "again.jpg", quality=60)
    assert gunset.build("copied", workspace=studio.root)["dropped"] == {"copy": 1}
    [task] = studio.push("copied").values()
    annotation = studio.first.answer(task, rejection("out of scope"))
    studio.pull("copied")
    assert gunset.annotate_push("copied", workspace=studio.root)["files"] == []
    studio.first.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": [box("gun", (1, 1, 50, 50))]})
    studio.pull("copied")
    assert gunset.status("copied", workspace=studio.root)["dropped"] == {"copy": 1}


def test_a_takedown_erases_the_servers_copy_and_names_its_batch(studio):
    folder = add_dataset(studio.root, "takedown", 1, build=False)
    picture = save_image(folder / "000.jpg", seed=987_654)
    gunset.build("takedown", workspace=studio.root)
    studio.push("takedown")
    (served,) = studio.root.glob(f".gunset/label-studio/pictures/{file_sha256(picture)[:32]}*")

    removal = gunset.remove(picture, yes=True, workspace=studio.root)

    assert not served.exists()
    assert any("Label Studio batch" in place and "of takedown" in place for place in removal.elsewhere)


def test_a_disputed_copy_is_sent_once_whatever_the_answer(studio):
    gun = "0 0.5 0.5 0.5 0.5\n"
    folder = add_gun_dataset(studio.root, "disputed", [gun + "0 0.1 0.1 0.1 0.1"], classes=["gun"], build=False)
    Image.open(folder / "images/0.jpg").save(folder / "images/again.jpg", quality=60)
    (folder / "labels/again.txt").write_text(gun)
    assert gunset.build("disputed", until="curate", workspace=studio.root)["images"]["uncertain"] == 1
    studio.first.answer(studio.push("disputed")["again.jpg"], box("gun", (50, 25, 150, 75), (200, 100)))
    studio.pull("disputed")
    assert gunset.annotate_push("disputed", workspace=studio.root)["files"] == []


def test_false_alarms_and_label_errors_get_one_second_look(studio, monkeypatch):
    folder = add_gun_dataset(studio.root, "look", ["0 0.5 0.5 0.5 0.5"] * 2 + ["", ""], classes=["gun"], build=False)
    Image.open(folder / "images/0.jpg").save(folder / "images/0-again.jpg", quality=60)
    shutil.copy(folder / "labels/0.txt", folder / "labels/0-again.txt")
    assert gunset.build("look", workspace=studio.root)["dropped"] == {"copy": 1}
    right, extra = ("gun", 50, 25, 150, 75, 0.9), ("gun", 0, 0, 20, 10, 0.9)
    found = {"0.jpg": [right, extra], "0-again.jpg": [right, extra], "1.jpg": [right], "2.jpg": [extra]}
    model = fake_model(monkeypatch, ["gun"], found)

    [(name, alarm)] = studio.push("look", select="false-alarms", model=model).items()
    [(wrong, error)] = studio.push("look", select="label-errors", model=model).items()
    assert (name, wrong[0]) == ("2.jpg", "0")
    assert "where there is no box" in error["data"]["note"]
    assert studio.shown(error) == ["gun", "uncertain gun"]
    assert gunset.status("look", workspace=studio.root)["waiting"] == 0

    studio.first.answer(alarm, box("uncertain gun", extra[1:5], (200, 100)))
    studio.first.answer(error)
    assert studio.pull("look")["sent_to_review"] == 1
    # The copy does not bring back the box that was just taken away.
    assert list(boxes_of(studio.root, "look")) == ["1.jpg"]
    [review] = studio.first.tasks(studio.first.projects("look")["look: batch-1 (review)"])
    annotation = studio.reviewer.answer(review, box("uncertain gun", extra[1:5], (200, 100)))
    assert [finding.kind for finding in studio.pull("look")["findings"]] == ["still_uncertain"]
    studio.reviewer.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": []})
    studio.pull("look")
    assert gunset.status("look", workspace=studio.root)["images"]["negative"] == 3
    assert gunset.annotate_push("look", select="false-alarms", model=model, workspace=studio.root)["files"] == []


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


def test_the_form_starts_from_present_and_suggested_boxes_and_rejects_by_hot_key(studio, page, monkeypatch):
    add_gun_dataset(studio.root, "suggested", ["0 0.5 0.5 1 1"] * 4, unlabelled=["person"])
    found = {f"{n}.jpg": [("human", 10, 20, 60, 100, 0.6 + n / 10)] for n in range(4)}
    model = fake_model(monkeypatch, ["human"], found)
    with pytest.raises(gunset.GunsetError, match="The form has no label 'people'"):
        studio.push("suggested", model=model, class_map={"human": "people"})
    tasks = studio.push("suggested", model=model, class_map={"human": "person"})
    assert studio.pull("suggested")["batches"][0]["to_do"] == 4
    assert boxes_of(studio.root, "suggested") == {}

    start_labelling(page, studio.login.url, studio.second, tasks["0.jpg"]["project"])
    for number, key in enumerate([None, *"qgx"], start=1):
        page.get_by_text(f"{number} of {number}").wait_for()
        page.locator(".konvajs-content canvas").first.wait_for()
        if key:
            page.keyboard.press(key)
        submit(page)
    [annotator] = studio.pull("suggested")["annotators"]
    assert boxes_of(studio.root, "suggested") == {"0.jpg": [("gun", 0, 0, 200, 100), ("person", 10, 20, 60, 100)]}
    assert annotator["suggestions_untouched"] == 1 / 4
    reasons = {"poor_quality": 1, "game_footage": 1, "out_of_scope": 1}
    assert gunset.status("suggested", workspace=studio.root)["dropped"] == reasons


def test_a_box_drawn_with_the_mouse_through_the_proxy_comes_back(studio, page, tmp_path):
    odd = "<b>R&D</b> $note"
    folder = add_dataset(studio.root, "browser", 0, build=False, classes=["gun", odd])
    exif = Image.Exif()
    exif[0x0112] = 8
    save_image(folder / "turned.jpg", (240, 480), exif=exif)
    gunset.build("browser", workspace=studio.root)
    project = studio.push("browser")["turned.jpg"]["project"]
    page = page.context.browser.new_page(ignore_https_errors=True, viewport={"width": 1400, "height": 1100})
    loaded = []
    page.on("response", lambda response: loaded.append(response.url))

    with documented_proxy(studio, tmp_path):
        start_labelling(page, studio.public_url, studio.first, project)
        picture = page.locator("img[alt=image]")
        page.wait_for_function("document.querySelector('img[alt=image]')?.naturalWidth === 480")
        page.get_by_text(re.compile(r"<b>R&D</b> .\$.note")).first.wait_for()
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
        submit(page)

    studio.pull("browser")
    [(label, *corners)] = boxes_of(studio.root, "browser")["turned.jpg"]
    assert label == odd
    assert corners == pytest.approx((np.array([*start, *end]) - [frame["x"], frame["y"]] * 2) / scale, abs=0.5)
    assert all(url.startswith((studio.public_url, "blob:", "data:")) for url in loaded)


def test_a_server_that_dies_mid_push_loses_nothing_even_if_the_workspace_then_moves(studio, monkeypatch):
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

    studio.root = studio.root.rename(studio.root.with_name("moved"))
    studio.start()
    [project] = studio.first.projects("dying").values()
    assert [studio.first.http.get(t["data"]["image"]).status_code for t in studio.first.tasks(project)] == [200, 200]
    pushed = gunset.annotate_push("dying", workspace=studio.root)
    assert (pushed["batch"], pushed["added"]) == ("batch-1", 3)
    for task in studio.tasks("dying", project).values():
        studio.first.answer(task)
    assert counts(studio.pull("dying")) == {"negative": 3, "awaiting_second": 2}


def test_a_pull_that_is_killed_loses_nothing_and_sends_each_review_once(studio, tmp_path):
    scenario = pulling(tmp_path, studio)

    assert [len(tasks) for tasks in scenario.undisturbed[1]["server"]] == [3]
    for fault in (faults.kill_by_step, faults.kill_by_clock):
        strike(fault, scenario, seed=0)


def test_the_manuals_commands_work_in_their_order(studio, tmp_path, monkeypatch):
    folder = add_gun_dataset(studio.root, "guns", ["0 0.5 0.5 0.2 0.4"] * 3 + [""], build=False, absent=["person"])
    write_files(folder, {f"images/new-{number}.jpg": 20 + number for number in range(4)})
    answers = write_files(tmp_path, {"a.jpg": 20, "a.txt": "0 0.25 0.5 0.2 0.4", "classes.txt": "gun\nperson"})
    gunset.build("guns", workspace=studio.root)
    stray = [("gun", 5, 5, 40, 40, 0.99)]
    people = {f"new-{number}.jpg": [("person", 10, 10, 60, 90, 0.9)] for number in range(4)}
    fake_model(monkeypatch, ["gun", "person"], people | {"0.jpg": stray, "3.jpg": stray})
    monkeypatch.chdir(studio.root)
    stand_ins = {"--size 500": "--size 2", "label guns waiting/": f"label guns {answers.as_posix()}"}

    printed = follow("annotating.md", replacements=stand_ins, leave_out=["annotate serve"])

    assert [batch["pictures"] for batch in gunset.status("guns")["batches"]] == [2, 2, 1, 1]
    suggested = studio.tasks("guns", studio.first.projects("guns")["guns: batch-2"])
    assert [studio.shown(task) for task in suggested.values()] == [["person"]] * 2
    assert "Nothing to send" in printed  # No image is model-labelled.
    assert len(gunset.read("waiting")) == 4
    assert boxes_of(studio.root, "guns")["new-0.jpg"] == [("gun", 30, 30, 70, 70)]
