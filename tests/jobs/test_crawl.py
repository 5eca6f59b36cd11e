import csv
import inspect
import subprocess
from collections import Counter

import pytest

import gunset
from gunset.cli.gathering import crawl as crawl_command
from gunset.cli.gathering import frames as frames_command
from tests.crawlers.sites import serve, stall, wait_until
from tests.support import GUNSET, run_gunset


def read_rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_a_killed_crawl_resumes_and_fetches_nothing_twice(tmp_path):
    out, pictures = tmp_path / "out", [f"/{number}.jpg" for number in range(30)]
    with serve() as site:
        site.routes["/"] = site.add_pictures(*pictures[:20]) + '<a href="/more">next</a>'
        site.routes["/more"] = site.add_pictures(*pictures[20:]) + '<img src="/gone.jpg">'
        served = dict(site.routes)
        site.routes["/7.jpg"] = [stall, served["/7.jpg"]]
        command = ["crawl", site.url + "/", out, "--delay-seconds", "0"]

        with subprocess.Popen([GUNSET, *command]) as first:
            records = out / ".journal/records.jsonl"
            wait_until(lambda: records.exists() and records.read_text().count('["picture ') == 30)
            rival = run_gunset(*command)
            first.kill()
        second = run_gunset(*command)

    assert (rival.returncode, "Another gunset" in rival.stderr) == (1, True)
    assert (second.returncode, second.stdout.split()[:2]) == (0, ["30", "images"])
    assert {path for path, count in Counter(site.paths).items() if count > 1} == {"/7.jpg", "/robots.txt"}
    saved = {
        row["url"].removeprefix(site.url): (out / row["file"]).read_bytes() for row in read_rows(out / "sources.csv")
    }
    assert saved == {path: served[path] for path in pictures}
    assert [(row["kind"], row["subject"]) for row in read_rows(out / "findings.csv")] == [
        ("http_error", f"{site.url}/gone.jpg")
    ]


def test_a_sites_text_stays_text_in_a_spreadsheet(tmp_path):
    with serve() as site:
        site.routes["/"] = '<meta name="author" content="=SUM(A1)">' + site.add_pictures("/..%2F..%2Fa.jpg")
        gunset.crawl(site.url, tmp_path / "out", delay_seconds=0)

    (row,) = read_rows(tmp_path / "out/sources.csv")
    assert list(row)[:5] == ["file", "url", "page", "licence", "author"]
    assert row["author"] == "'=SUM(A1)"
    assert gunset.read(tmp_path / "out").images["file"].tolist() == [row["file"]]


def test_a_crawl_that_fails_still_lists_its_reasons(tmp_path):
    with serve() as site:
        (tmp_path / "urls.txt").write_text(f"{site.url}/gone.jpg")
        result = run_gunset("crawl", "urls.txt", "out", "--delay-seconds", 0, cwd=tmp_path)

    assert (result.returncode, "404 Not Found" in result.stderr) == (1, True)
    assert [row["kind"] for row in read_rows(tmp_path / "out/findings.csv")] == ["http_error"]


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("file:///etc/hosts", {}, "starting with https://"),
        ("missing.txt", {}, "missing.txt does not exist"),
        ("http://site.test/api.php", {}, "category, page, search or model"),
        ("http://site.test/", {"limit": 0}, "limit .*greater than 0"),
        ("http://site.test/", {"width": 100}, "width: a 'gallery' source has no such option"),
        ("http://site.test/", {}, "not an empty folder"),
    ],
)
def test_a_mistake_gets_its_cause_and_changes_nothing(tmp_path, url, options, cause):
    (tmp_path / "sources.csv").write_text("mine")

    with pytest.raises(gunset.GunsetError, match=cause):
        gunset.crawl(url, tmp_path, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("command", [crawl_command, frames_command])
def test_a_command_and_its_twin_have_the_same_options(command):
    twin = getattr(gunset, command.__name__)

    assert list(inspect.signature(command).parameters) == list(inspect.signature(twin).parameters)
