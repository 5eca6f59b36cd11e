"""The spider against replies recorded from Wikimedia Commons, and Wikimedia's rules, on loopback."""

import json
import time
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

import pytest

from gunset.core.errors import GunsetError
from gunset.crawlers.web.wiki_replies import describe_file
from tests.crawlers.sites import picture_bytes, use_mocks

CONTACT = "me@example.org"


def query_of(path):
    return dict(parse_qsl(urlsplit(path).query))


def serve_files(site, replies):
    """Answer the requests for a category's files with `replies`, in turn, and the rest with nothing."""
    site.routes["/w/api.php"] = lambda handler: replies.pop(0) if "generator" in handler.path and replies else "{}"


def test_recorded_replies_are_merged_and_continued(shared, site, run, monkeypatch):
    use_mocks(monkeypatch)
    texts = [path.read_text() for path in sorted((shared / "data/commons-api/continuation").iterdir())]
    recorded = [json.loads(text) for text in texts]
    infos = [page["imageinfo"][0] for page in recorded[0]["query"]["pages"].values()]
    site.add_pictures(*(urlsplit(info["url"]).path for info in infos))
    serve_files(site, [text.replace("https://upload.wikimedia.org", site.url) for text in texts])

    dataset = run(mediawiki=f"{site.url}/w/api.php", category="Anything")

    licences = {info["descriptionurl"]: info["extmetadata"]["LicenseShortName"]["value"] for info in infos}
    assert dataset.images.set_index("page")["licence"].to_dict() == licences
    assert (len(dataset), dataset.findings) == (9, [])
    assert "The original uploader was Elvezio at Italian Wikipedia." in set(dataset.images["author"])
    sent = [query_of(path) for path in site.paths if "generator" in path]
    assert [{k: v for k, v in query.items() if "continue" in k} for query in sent[1:]] == [
        r["continue"] for r in recorded
    ]


def test_recorded_files_give_a_credit_or_a_finding(shared, site, run, monkeypatch):
    use_mocks(monkeypatch)
    texts = [path.read_text() for path in sorted((shared / "data/commons-api").glob("*.json"))]
    pages = [json.loads(text.replace("https://upload.wikimedia.org", site.url)) for text in texts]
    site.add_pictures(urlsplit(pages[0]["imageinfo"][0]["url"]).path)
    serve_files(site, [json.dumps({"query": {"pages": [p | {"title": f"File:{n}"} for n, p in enumerate(pages)]}})])

    dataset = run(mediawiki=f"{site.url}/w/api.php", category="Anything", only_licences=["CC BY-SA"])

    assert dataset.images[["licence", "author"]].values.tolist() == [["CC BY-SA 4.0", "Photo by PtrQs"]]
    assert [finding[:2] for finding in dataset.findings] == [("missing_file", "File:1"), ("missing_file", "File:2")]


def test_an_author_is_reduced_to_the_text_that_is_shown():
    html = 'Unknown<span style="display: none;">Unknown</span><br><style>b{}</style><b>A &amp; B</b>'

    assert describe_file({"url": "/a.jpg", "extmetadata": {"Artist": {"value": html}}}, "").author == "Unknown A & B"


def test_attribution_replaces_the_artist():
    stated = {"Artist": {"value": "User:Cat"}, "Attribution": {"value": "The <b>Armoury</b> / Cat"}}

    assert describe_file({"url": "/a.jpg", "extmetadata": stated}, "").author == "The Armoury / Cat"


@pytest.fixture
def wikimedia(site, monkeypatch):
    hosts = ["commons.wikimedia.org", "thumb.wikimedia.org", "upload.wikimedia.org", "wiki.test"]
    use_mocks(monkeypatch, **{host: ["127.0.0.1"] for host in hosts})
    site.routes["/robots.txt"] = b"User-agent: *\nDisallow: /w/"
    return {"category": "Pistols", "private_hosts": hosts, "contact": CONTACT}


def test_wikimedia_is_asked_on_its_own_terms(site, run, wikimedia):
    under_way, peaks = [], []

    def slow_picture(handler):
        under_way.append(handler)
        peaks.append(len(under_way))
        time.sleep(0.1)
        under_way.remove(handler)
        return picture_bytes(0)

    site.routes["/a.jpg"] = slow_picture
    urls = [f"http://{host}.wikimedia.org:{site.server_port}/a.jpg?{n}" for host in ("thumb", "upload") for n in "123"]
    pages = [{"title": url, "imageinfo": [{"url": "/original.jpg", "thumburl": url}]} for url in urls]
    serve_files(site, [json.dumps({"query": {"pages": pages}})])

    dataset = run(mediawiki=f"http://commons.wikimedia.org:{site.server_port}/w/api.php", **wikimedia)

    assert (len(dataset), max(peaks) <= 2) == (6, True)
    calls = [hit for hit in site.hits if "api.php" in hit.path]
    assert query_of(calls[0].path)["iiurlwidth"] == "1280"
    assert min(after.time - before.time for before, after in pairwise(calls)) > 0.15


def test_a_narrow_file_is_fetched_at_the_standard_width_below_its_own(site, run, wikimedia):
    widths = {"File:A.jpg": 4000, "File:B.jpg": 1280, "File:C.jpg": 961, "File:D.jpg": 960, "File:E.jpg": 16}
    files = f"http://upload.wikimedia.org:{site.server_port}"

    def answer(handler):
        query, pages = query_of(handler.path), []
        asked = int(query.get("iiurlwidth", 0))
        for title in query["titles"].split("|") if "titles" in query else widths if "generator" in query else ():
            original = f"{files}/original.jpg?{title}"
            info = {"url": original, "thumburl": f"{files}/{asked}.jpg?{title}" if asked < widths[title] else original}
            pages.append(
                {"title": title, "imageinfo": [{"width": widths[title]} if query["iiprop"] == "size" else info]}
            )
        return json.dumps({"query": {"pages": pages}})

    site.add_pictures("/1280.jpg", "/960.jpg", "/500.jpg")
    site.routes["/w/api.php"] = answer

    dataset = run(mediawiki=f"http://commons.wikimedia.org:{site.server_port}/w/api.php", **wikimedia)

    fetched = sorted(path for path in site.paths if ".jpg?" in path)
    assert fetched == ["/1280.jpg?File:A.jpg", "/500.jpg?File:D.jpg", "/960.jpg?File:B.jpg", "/960.jpg?File:C.jpg"]
    assert (len(dataset), [finding.file for finding in dataset.findings]) == (4, ["File:E.jpg"])


def test_other_wikis_robots_txt_covers_their_api(site, run, wikimedia):
    with pytest.raises(GunsetError, match=r"robots\.txt forbids"):
        run(mediawiki=f"http://wiki.test:{site.server_port}/w/api.php", **wikimedia)
    assert site.paths == ["/robots.txt"]


def test_a_page_that_is_no_api_is_named_as_the_cause(site, run):
    site.routes["/wiki/Main_Page"] = "<html>"

    with pytest.raises(GunsetError, match=r"address of the wiki's api\.php"):
        run(mediawiki=f"{site.url}/wiki/Main_Page", category="Pistols")
