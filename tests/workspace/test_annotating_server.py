"""The whole round against a real Label Studio. A script plays the annotators, so all labels are model-labelled."""

import io
import json
import re
import shutil

import httpx
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import gunset
from gunset.annotation import client as sending
from gunset.annotation import server
from gunset.annotation.client import Client
from gunset.core.dataset import CORNERS
from tests.annotation.studio import (
    Desk,
    Person,
    documented_proxy,
    free_port,
    importing_later,
    read_instructions,
    require,
    running_studio,
    start_labelling,
    submit,
)
from tests.annotation.support import (
    add_dataset,
    add_gun_dataset,
    box,
    boxes_of,
    configure,
    fake_model,
    rejection,
    standing,
)
from tests.faults import faults
from tests.faults.harness import strike
from tests.faults.scenarios import pulling
from tests.manual.reader import follow
from tests.support import run_gunset, save_image, write_files
from tests.workspace.bench import GUN, PERSON, PERSON_BOX, boxes_by_stem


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


@pytest.mark.parametrize("name", ["states", "elsewhere"])
def test_pull_tells_the_states_apart_and_follows_edits_and_deletions(studio, monkeypatch, name):
    if name == "elsewhere":
        monkeypatch.setenv("LABEL_STUDIO_URL", studio.login.url)
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.login.token)
        monkeypatch.setattr(sending, "_TASKS_AT_ONCE", 3)
    add_dataset(studio.root, name, 8)
    tasks, person = studio.push(name), studio.first
    empty, skipped, draft, edited, deleted, dropped, refused, _ = (tasks[f"00{n}.jpg"] for n in range(8))
    gun = box("gun", (10, 10, 50, 50))
    person.answer(empty)
    person.answer(skipped, gun, was_cancelled=True)
    person.call("POST", f"/api/tasks/{draft['id']}/drafts", {"result": [gun]})
    annotation = person.answer(edited, gun)
    person.answer(deleted, gun)
    person.answer(refused, rejection("game footage"))
    expected = {"labelled": 2, "negative": 1, "rejected": 1, "skipped": 1, "draft": 1, "to_do": 2}
    assert counts(studio.pull(name)) == expected

    person.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": [box("person", (20, 30, 60, 90))]})
    for task in (deleted, dropped):
        person.call("DELETE", f"/api/tasks/{task['id']}/")
    pulled = studio.pull(name)
    assert (pulled["new"], counts(pulled)) == (1, expected | {"to_do": 1, "deleted": 1})
    labels = {"003.jpg": [("person", 20, 30, 60, 90)], "004.jpg": [("gun", 10, 10, 50, 50)]}
    assert boxes_of(studio.root, name) == labels
    assert gunset.status(name, workspace=studio.root)["dropped"] == {"game_footage": 1}
    assert list(studio.push(name)) == ["005.jpg"]

    for project in person.projects(name).values():
        person.call("DELETE", f"/api/projects/{project}/")
    assert [batch["deleted"] for batch in studio.pull(name)["batches"]] == [4, 1]
    assert boxes_of(studio.root, name) == labels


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


@pytest.mark.parametrize("server", ["ours", "another", "another, out of reach"])
def test_a_takedown_deletes_the_task_and_its_image_or_says_how(studio, monkeypatch, server):
    name = f"takedown{len(server)}"
    picture = save_image(add_dataset(studio.root, name, 2, build=False) / "000.jpg", seed=987_654 + len(server))
    gunset.build(name, workspace=studio.root)
    if server != "ours":
        monkeypatch.setenv("LABEL_STUDIO_URL", studio.login.url)
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.login.token)
    task = studio.push(name)["000.jpg"]

    with monkeypatch.context() as patch:
        if "reach" in server:
            patch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{free_port()}")
        left = [
            place for place in gunset.remove(picture, yes=True, workspace=studio.root).elsewhere if "Studio" in place
        ]
    if "reach" in server:
        assert f"annotate pull {name}" in left.pop()
        studio.first.answer(task, box("gun", (1, 1, 50, 50)))
        left += [finding.message for finding in studio.pull(name)["findings"]]

    assert list(studio.tasks(name, task["project"])) == ["001.jpg"]
    assert [re.search(r"have media(\S+) deleted", place)[1] for place in left] == [task["data"]["image"][5:]] * (
        server != "ours"
    )
    assert studio.first.http.get(task["data"]["image"]).is_error
    assert counts(gunset.status(name, workspace=studio.root)) == {"to_do": 1, "deleted": 1}
    assert not list(studio.root.glob(f".gunset/label-studio/**/*{task['data']['image_id'][:32]}*"))


def test_a_colleagues_answer_survives_an_update_and_a_stale_review_answers_for_no_other_image(studio):
    add_dataset(studio.root, "stale", 2)
    one, other = studio.push("stale").values()
    gun, knife = box("gun", (10, 10, 50, 50)), box("uncertain person", (100, 10, 150, 50))
    theirs = studio.first.answer(one, gun)["id"]
    own = studio.second.call("PATCH", f"/api/annotations/{theirs}/", {"result": []})["id"]
    assert studio.second.http.patch(f"/api/annotations/{theirs}/", json={"result": [knife]}).status_code == 400
    assert studio.pull("stale")["sent_to_review"] == 1
    [opened] = studio.first.tasks(reviews := studio.first.projects("stale")["stale: batch-1 (review)"])

    studio.second.call("PATCH", f"/api/annotations/{own}/", {"result": [gun]})
    assert counts(studio.pull("stale")) == {"labelled": 1, "to_do": 1}
    studio.first.answer(other, gun, knife)
    studio.pull("stale")

    assert studio.reviewer.http.post(f"/api/tasks/{opened['id']}/annotations/", json={"result": []}).is_error
    studio.reviewer.answer(studio.first.tasks(reviews)[0], gun, knife)
    studio.pull("stale")
    studio.first.call("DELETE", f"/api/projects/{reviews}/")
    assert studio.pull("stale")["sent_to_review"] == 1
    gunset.mark("stale", where="status:uncertain", complete=True, workspace=studio.root)
    assert (counts(pulled := studio.pull("stale")), pulled["review_urls"]) == ({"labelled": 2}, [])


def test_an_example_that_was_drawn_on_a_removed_image_is_withdrawn(studio):
    picture = save_image(add_dataset(studio.root, "shown", 2, build=False) / "000.jpg", (320, 240), seed=876_543)
    ImageDraw.Draw(drawn := Image.open(picture)).rectangle((40, 40, 140, 120), outline="red", width=3)
    drawn.save(studio.root / "example.png")
    configure(studio.root, "shown", lambda dataset: dataset.update(examples=[{"image": "example.png"}]))
    project = studio.push("shown")["001.jpg"]["project"]
    [address] = re.findall(r'src="(.*?)"', studio.first.call("GET", f"/api/projects/{project}")["expert_instruction"])

    removal = gunset.remove(picture, yes=True, workspace=studio.root)

    assert "example.png" in removal.elsewhere[-1]
    assert "<img" not in studio.first.call("GET", f"/api/projects/{project}")["expert_instruction"]
    assert not (studio.root / ".gunset/label-studio/media" / address.removeprefix("/data/")).exists()


def test_a_lost_password_is_reset(studio):
    lost = studio.invite("forgetful@example.org")
    new = run_gunset("annotate", "invite", lost.email, "--reset", cwd=studio.root).stdout.split()[-1]

    assert Person(studio.login.url, lost.email, new).call("GET", "/api/current-user/whoami")["email"] == lost.email
    with pytest.raises(AssertionError):
        Person(studio.login.url, lost.email, lost.password)
    assert studio.first.http.post("/gunset/password", json={"email": lost.email, "password": "x"}).status_code == 403


def test_known_images_look_like_the_rest_score_each_annotator_and_change_no_label(studio):
    people = write_files(studio.root / "people", {"classes.txt": "gun\nperson"})
    write_files(
        people, {f"{n}.jpg": n for n in range(50, 54)} | {f"{n}.txt": f"{GUN}1 {PERSON}" for n in range(50, 54)}
    )
    add_gun_dataset(studio.root, "tested", [GUN] * 4, unlabelled=["person"], build=False)
    configure(studio.root, "tested", lambda dataset: dataset["sources"].append({"import": "people"}))
    before = boxes_of(studio.root, "tested")

    tasks = studio.push("tested", known=0.5, size=6)
    known = [task for name, task in tasks.items() if name in before]
    assert (len(tasks), len(known)) == (6, 3)
    assert {(task["data"]["note"], *studio.shown(task), *task["data"]) for task in tasks.values()} == {
        ("Still wanted: person. No one has looked for that here yet.", "gun", *known[0]["data"])
    }
    assert not [task for task in tasks.values() if "jpg" in task["data"]["name"]]
    right, wrong = box("person", PERSON_BOX[1:], (200, 100)), box("person", (0, 0, 20, 20), (200, 100))
    for task, answer in zip(known, ([right, wrong], [right], []), strict=True):
        studio.first.answer(task, *answer)
    printed = run_gunset("annotate", "pull", "tested", cwd=studio.root).stdout

    assert re.search(r"first@example.org +3 +3 +0.67 +0.67", printed)
    assert "3 images and 3 known ones: 3 to do" in printed
    assert boxes_of(studio.root, "tested") == before


def test_an_edition_that_imports_later_gets_each_task_once(studio, monkeypatch):
    add_dataset(studio.root, "later", 3)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.login.token)

    with importing_later(studio.login.url, failures=1) as url:
        monkeypatch.setenv("LABEL_STUDIO_URL", url)
        with pytest.raises(gunset.GunsetError, match=r"did not finish an import \(The worker ran out of memory"):
            studio.push("later", overlap=1)
        tasks = studio.push("later")
        studio.first.answer(tasks["001.jpg"])
        assert counts(studio.pull("later")) == {"awaiting_second": 1, "to_do": 2}

    assert studio.first.call("GET", f"/api/tasks/{tasks['001.jpg']['id']}")["overlap"] == 2


def test_two_annotators_and_a_reviewer_lose_nothing_by_their_ordinary_clicks(studio, page):
    name, root, gun, person = "clicks", studio.root, (40, 40, 140, 120), (200, 60, 280, 200)
    folder = add_dataset(root, name, 0, build=False)
    for number in range(6):
        save_image(folder / f"{number}.jpg", (320, 240), seed=5000 + number)
    policy = {"policy": "Toys <i>count</i>.", "examples": [{"image": f"{name}/0.jpg", "caption": "Like this"}]}
    configure(root, name, lambda dataset: dataset.update(policy))
    for old in studio.first.call("GET", "/api/projects?page_size=100")["results"]:
        studio.first.call("DELETE", f"/api/projects/{old['id']}/")
    exports = list(root.glob(".gunset/label-studio/**/export/**/*.json"))
    url = gunset.annotate_push(name, workspace=root)["url"].replace(studio.public_url, studio.login.url)
    first, second, reviewer = (Desk(page) for _ in range(3))

    def pull():
        pulled = gunset.annotate_pull(name, workspace=root)
        return counts(pulled), [(f.kind, f.file.rpartition("/")[2]) for f in pulled["findings"]], pulled["review_urls"]

    instructions = start_labelling(first.page, studio.login.url, studio.first)
    assert "Toys &lt;i&gt;count&lt;/i&gt;." in instructions
    assert first.page.request.get(studio.login.url + re.search(r'<img src="(.*?)"', instructions)[1]).ok
    assert first.is_in_view("out of scope")
    # One has a gun and is then skipped, two are corrected by a colleague, one gets a stray key, one is rejected.
    skipped = first.answer(("1", gun))
    first.go_back_and_skip(skipped)
    reclassed, added = first.answer(("1", gun), clicks=2), first.answer(("1", gun))
    stray, rejected = first.answer(("1", gun), keys="b"), first.answer(keys="x")
    nobodys = first.skip()

    start_labelling(second.page, studio.login.url, studio.second)
    assert second.skip() == nobodys
    assert second.open_row(url, reclassed, ("2", gun)) == "Submit"
    second.open_row(url, added, ("1", gun), ("2", person))
    states, findings, [review_url] = pull()
    assert (states, findings) == (
        {"labelled": 1, "in_review": 3, "rejected": 1, "skipped": 1},
        [("all_skipped", nobodys)],
    )

    # While they wait for review, one disagreement ends and another grows.
    assert second.open_row(url, reclassed, reclass=(gun, "1")) == "Update"
    first.open_row(url, added, ("1", small := (20, 160, 80, 220)))
    assert pull()[0] == {"labelled": 2, "in_review": 2, "rejected": 1, "skipped": 1}
    start_labelling(reviewer.page, studio.login.url, studio.reviewer, review_url.split("/")[-2])
    notes = {}
    for _ in range(3):
        notes[file := reviewer.file()] = reviewer.page.locator(".note").inner_text()
        reviewer.answer(reclass=[(small, "1"), (person, "2")] if file == added else [])
    assert notes == {
        added: "One answer lacks the person at the right. One answer lacks the gun at the bottom left.",
        stray: "It was rejected as poor quality.",
        nobodys: "Everyone skipped this.",
    }
    first.open_row(url, stray, ("2", person))
    assert pull() == ({"labelled": 4, "negative": 1, "rejected": 1}, [("late_edit", stray)], [])

    assert "waiting for labels" in gunset.mark(name, rejected, keep=True, workspace=root).notes[0]
    gunset.export(name, root / "clicked", workspace=root)
    exported = boxes_by_stem(gunset.read(root / "clicked"))
    expected = {file[0]: [("gun", *gun)] for file in (skipped, reclassed, stray)} | {nobodys[0]: []}
    expected[added[0]] = [("gun", *small), ("gun", *gun), ("person", *person)]
    assert {stem: [label for label, *_ in rows] for stem, rows in exported.items()} == {
        stem: [label for label, *_ in rows] for stem, rows in expected.items()
    }
    for stem, rows in expected.items():
        assert np.ravel([row[1:] for row in exported[stem]]) == pytest.approx(
            np.ravel([row[1:] for row in rows]), abs=1
        )
    assert list(root.glob(".gunset/label-studio/**/export/**/*.json")) == exports

    # A class is added. The kept image comes back with the rest, and another is taken down under the annotator's eyes.
    configure(root, name, lambda dataset: dataset.update(classes=["knife", "gun", "person"]))
    pushed = gunset.annotate_push(name, workspace=root)
    assert f"{name}/{rejected}" in pushed["files"]
    first.page.goto(pushed["url"].replace(studio.public_url, studio.login.url))
    read_instructions(first.page)
    gunset.remove(f"{name}/{(gone := first.file())}", yes=True, workspace=root)
    with first.page.expect_response(lambda reply: "/annotations" in reply.url) as refused:
        first.page.get_by_role("button", name="Submit").first.click()
    first.page.goto(pushed["url"].replace(studio.public_url, studio.login.url))
    read_instructions(first.page)
    while first.file() == rejected:
        first.skip()
    assert (refused.value.ok, first.file() != gone) == (False, True)
    assert first.page.locator(".note").inner_text().startswith("Still wanted: knife.")
    file = first.answer(("5", (150, 10, 190, 35)), ("1", (290, 10, 315, 40)))
    assert pull()[0].items() >= {"labelled": 1, "deleted": 1}.items()
    assert {("knife", 150), ("gun", 290)} <= {(label, round(x1, -1)) for label, x1, *_ in boxes_of(root, name)[file]}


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
    for number, key in enumerate([None, *"bgx"], start=1):
        page.get_by_text(f"{number} of {number}").wait_for()
        page.locator(".konvajs-content canvas").first.wait_for()
        if key:
            page.keyboard.press(key)
        submit(page)
    [annotator] = studio.pull("suggested")["annotators"]
    assert boxes_of(studio.root, "suggested") == {"0.jpg": [("gun", 0, 0, 200, 100), ("person", 10, 20, 60, 100)]}
    assert annotator["suggestions_untouched"] == 1 / 4
    reviews = studio.first.tasks(studio.first.projects("suggested")["suggested: batch-1 (review)"])
    reasons = ["game footage", "out of scope", "poor quality"]
    assert sorted(task["data"]["note"] for task in reviews) == [f"It was rejected as {reason}." for reason in reasons]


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
