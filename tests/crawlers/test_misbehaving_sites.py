import ssl
import subprocess
import time
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path

import pytest
from scrapy.http import Response

from gunset.core.errors import GunsetError
from gunset.crawlers.web.politeness import OPT_OUTS, directives, retry_after_s
from tests.crawlers.sites import Reply, picture_bytes, redirect, stall, use_mocks

CHALLENGE = Reply("Just a moment...", 403, {"cf-mitigated": "challenge"})
PICTURE = picture_bytes(99)


def kinds(dataset, site):
    return {finding.file.removeprefix(site.url): finding.kind for finding in dataset.findings}


def endless(handler):
    handler.send_response(200)
    handler.end_headers()
    while True:
        handler.wfile.write(bytes(2**20))


def drip(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.closing.wait(0.2):
        handler.wfile.write(b"\xff")


def hang_up_midway(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n" + PICTURE[:100])


def test_each_bad_reply_is_a_row_and_only_passing_faults_are_tried_again(site, run, tmp_path):
    secret = tmp_path / "secret.jpg"
    secret.write_bytes(PICTURE)
    lasting = {
        "/loop.jpg": (redirect("/loop2.jpg"), "redirect_loop"),
        "/onward.jpg": (lambda handler: redirect(f"/onward.jpg?{len(site.hits)}"), "redirect_loop"),
        "/to-file.jpg": (redirect(secret.as_uri()), "refused_link"),
        "/endless.jpg": (endless, "too_large"),
        "/html.jpg": (Reply("<html>Sorry</html>", headers={"Content-Type": "image/jpeg"}), "not_a_picture"),
        "/cut.jpg": (PICTURE[:-300], "not_a_picture"),
        "/empty.jpg": (b"", "not_a_picture"),
        "/gone.jpg": (Reply(status=404), "http_error"),
        "/noai.jpg": (Reply(PICTURE, headers={"X-Robots-Tag": "noai"}), "opted_out"),
        "/private/a.jpg": (PICTURE, "robots_forbidden"),
        "/to-private.jpg": (redirect("/private/b.jpg"), "robots_forbidden"),
    }
    passing = {"/stall.jpg": (stall, "timeout"), "/drip.jpg": (drip, "timeout")}
    passing["/hang-up.jpg"] = (hang_up_midway, "network_error")
    bad = lasting | passing
    site.routes = {path: reply for path, (reply, _) in bad.items()} | {"/loop2.jpg": redirect("/loop.jpg")}
    site.routes["/robots.txt"] = b"\xef\xbb\xbfUser-agent: gunset\nDisallow: /private/\n\nUser-agent: *\nAllow: /"
    site.routes["/closed"] = Reply(site.add_pictures("/unseen.jpg"), headers={"X-Robots-Tag": "noindex"})
    links = "".join(f'<img src="{path}">' for path in [*bad, secret.as_uri()]) + '<a href="/closed">more</a>'
    site.routes["/"] = '<a href="file:///notes">notes</a>' + links + site.add_pictures("/good.jpg")

    first = run(gallery=site.url, timeout_seconds=4)

    assert first.images["url"].tolist() == [f"{site.url}/good.jpg"]
    expected = {path: kind for path, (_, kind) in bad.items()}
    assert kinds(first, site) == expected | {
        secret.as_uri(): "refused_link",
        "/closed": "opted_out",
        "file:///notes": "refused_link",
    }
    assert not {"/private/a.jpg", "/private/b.jpg", "/unseen.jpg"} & set(site.paths)
    assert [path.name for path in (tmp_path / "out").glob("*.jpg")] == first.images["file"].tolist()

    site.hits.clear()
    site.add_pictures(*passing)
    second = run(gallery=site.url)

    assert sorted(site.paths) == sorted([*passing, "/robots.txt", "/to-private.jpg"])
    assert len(second) == 4
    assert kinds(second, site).keys() == kinds(first, site).keys() - passing.keys()


def test_retry_after_holds_back_the_whole_host(site, run):
    site.routes["/"] = site.add_pictures("/a.jpg", "/b.jpg", "/c.jpg")
    site.routes["/a.jpg"] = [Reply(status=429, headers={"Retry-After": 2}), PICTURE]

    assert len(run(gallery=site.url, delay_seconds=0.5)) == 3
    refused = site.paths.index("/a.jpg")
    assert site.hits[refused + 1].time - site.hits[refused].time >= 2


def test_a_long_wait_ends_the_run_and_the_next_run_goes_past_that_image(site, run):
    site.routes["/"] = site.add_pictures("/good.jpg", "/busy.jpg", "/tomorrow.jpg", "/after.jpg")
    site.routes["/busy.jpg"] = Reply(status=503, headers={"Retry-After": 0})
    site.routes["/tomorrow.jpg"] = Reply(status=429, headers={"Retry-After": 86400})

    with pytest.raises(GunsetError, match="asks for a wait of 86,400 s") as caught:
        run(gallery=site.url, limit=2)

    assert kinds(caught.value.gathered, site) == dict.fromkeys(["/busy.jpg", "/tomorrow.jpg"], "server_busy")
    assert [site.paths.count(path) for path in ("/busy.jpg", "/tomorrow.jpg", "/after.jpg")] == [3, 1, 0]
    dataset = run(gallery=site.url)
    assert (len(dataset), site.paths[-1], kinds(dataset, site)["/tomorrow.jpg"]) == (2, "/tomorrow.jpg", "server_busy")
    site.add_pictures("/busy.jpg", "/tomorrow.jpg")
    assert len(run(gallery=site.url)) == 4


def test_an_image_that_is_always_refused_hides_neither_another_nor_a_closed_site(site, run):
    wait = Reply(status=429, headers={"Retry-After": 600})
    site.routes["/"] = site.add_pictures("/good.jpg", "/never.jpg", "/later.jpg")
    good, site.routes["/never.jpg"], site.routes["/later.jpg"] = site.routes["/good.jpg"], wait, wait
    for closed in (False, False, True):
        site.routes["/good.jpg"] = wait if closed else good
        with pytest.raises(GunsetError, match="asks for a wait"):
            run(gallery=site.url, limit=2)
    site.add_pictures("/good.jpg", "/later.jpg")

    assert sorted(kinds(run(gallery=site.url), site)) == ["/later.jpg", "/never.jpg"]
    assert len(run(gallery=site.url)) == 2


@pytest.mark.parametrize("refusal", [Reply(status=403), Reply(status=429, headers={"Retry-After": 0}), None])
def test_a_site_that_stops_serving_ends_the_run(site, run, refusal):
    paths, allowed = [f"/{number}.jpg" for number in range(300)], [PICTURE] * 10
    site.routes = dict.fromkeys(paths, lambda handler: allowed.pop() if allowed else refusal)
    site.routes["/"] = "".join(f"<img src={path}>" for path in paths)

    with pytest.raises(GunsetError, match="has stopped serving") as caught:
        run(gallery=site.url)

    assert len(caught.value.gathered) == 10
    assert len(set(site.paths)) < 80
    allowed += [PICTURE] * 290
    assert len(run(gallery=site.url)) == 300


def test_a_list_fails_only_once_for_a_host_that_has_closed(site, other_site, run, tmp_path):
    site.add_pictures("/a.jpg")
    other_site.routes = {"/first.jpg": PICTURE, "/more.jpg": Reply(status=429, headers={"Retry-After": 600})}
    (tmp_path / "list.txt").write_text(f"{other_site.url}/first.jpg\n")
    run(urls="list.txt")
    urls = [f"{other_site.url}/first.jpg", *(f"{other_site.url}/more.jpg?{n}" for n in range(40)), f"{site.url}/a.jpg"]
    (tmp_path / "list.txt").write_text("\n".join(urls))

    with pytest.raises(GunsetError, match="asks for a wait") as caught:
        run(urls="list.txt")

    assert len(caught.value.gathered) == 2
    assert [finding.kind for finding in run(urls="list.txt").findings] == ["server_busy"] * 40


def test_a_row_of_dead_links_and_a_busy_stranger_end_nothing(site, other_site, run):
    dead = [f"/dead{number}.jpg" for number in range(30)]
    site.routes["/"] = f"<img src={other_site.url}/ad.jpg>" + site.add_pictures("/first.jpg", *dead, "/last.jpg")
    site.routes |= dict.fromkeys(dead, Reply(status=403))
    other_site.routes["/ad.jpg"] = Reply(status=429, headers={"Retry-After": 86400})

    dataset = run(gallery=site.url, private_hosts="127.0.0.2")

    assert (len(dataset), len(dataset.findings)) == (2, 31)


def test_retry_after_may_be_a_date():
    def wait(value):
        return retry_after_s(Response("http://site.test", headers={"Retry-After": value}))

    assert wait(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)
    assert (wait("7"), wait("-1"), wait("soon")) == (7, 0, None)


@pytest.mark.parametrize(("robots", "delay_seconds"), [(b"User-agent: *\nCrawl-delay: 0.5", 0), (b"", 0.5)])
def test_requests_keep_their_distance(site, run, robots, delay_seconds):
    site.routes = {"/robots.txt": robots}
    site.routes["/"] = site.add_pictures("/a.jpg", "/b.jpg", "/c.jpg")

    run(gallery=site.url, delay_seconds=delay_seconds)

    # The server sees each request a little late, and by a varying amount.
    assert min(after.time - before.time for before, after in pairwise(site.hits[1:])) > 0.3
    assert site.hits[-1].time - site.hits[1].time > 1.3


@pytest.mark.parametrize(
    ("robots", "cause"),
    [
        (b"User-agent: *\nDisallow: /", "robots.txt forbids it"),
        (b"User-agent: *\nCrawl-delay: 3600", "robots.txt asks for 3,600 s"),
        (Reply(status=503, headers={"Retry-After": 0}), "robots.txt could not be read.*503"),
        (hang_up_midway, "robots.txt could not be read"),
        (CHALLENGE, "challenge"),
    ],
)
def test_nothing_is_fetched_without_the_consent_of_robots_txt(site, run, robots, cause):
    site.routes = {"/robots.txt": robots}
    site.routes["/"] = site.add_pictures("/a.jpg")

    with pytest.raises(GunsetError, match=cause):
        run(gallery=site.url)
    assert set(site.paths) == {"/robots.txt"}


@pytest.mark.parametrize(
    ("header", "refuses"),
    [
        ("NoIndex, nofollow", True),
        ("gunset: noimageai", True),
        ("max-image-preview: large, noai", True),
        ("otherbot: nofollow, noindex", False),
        ("max-image-preview:none", False),
    ],
)
def test_only_directives_meant_for_us_count(header, refuses):
    assert bool(directives([header]) & OPT_OUTS) == refuses


def test_a_challenge_stops_the_crawl_and_keeps_what_it_had(site, run):
    site.routes["/"] = site.add_pictures("/a.jpg", "/b.jpg", "/c.jpg")
    site.routes["/b.jpg"] = CHALLENGE._replace(status=429)

    with pytest.raises(GunsetError, match=r"challenge.*ask its owner") as caught:
        run(gallery=site.url, delay_seconds=0.4)

    assert site.paths == ["/robots.txt", "/", "/a.jpg", "/b.jpg"]
    assert Path(caught.value.gathered.images["path"].item()).read_bytes() == site.routes["/a.jpg"]


def test_a_third_host_that_challenges_is_left_out_of_the_next_run(site, other_site, run, monkeypatch):
    use_mocks(monkeypatch)
    other_site.routes["/b.jpg"] = CHALLENGE
    site.routes["/"] = site.add_pictures("/a.jpg") + f'<img src="{other_site.url}/b.jpg">'

    with pytest.raises(GunsetError, match="run again to go on without it"):
        run(gallery=site.url, private_hosts="127.0.0.2")
    dataset = run(gallery=site.url, private_hosts="127.0.0.2")

    assert (len(dataset), list(kinds(dataset, site).values())) == (1, ["challenge"])
    assert other_site.paths == ["/robots.txt", "/b.jpg"]


def test_a_certificate_that_nobody_vouches_for_is_refused(site, run, tmp_path):
    pem = tmp_path / "self-signed.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    site.get_request = lambda: (context.wrap_socket(site.socket.accept()[0], server_side=True), ("127.0.0.1", 0))
    site.routes["/"] = site.add_pictures("/a.jpg")

    with pytest.raises(GunsetError, match="certificate"):
        run(gallery=site.url.replace("http:", "https:"))
    assert not site.hits
