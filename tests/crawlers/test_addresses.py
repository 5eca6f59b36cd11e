import pytest

from gunset.core.errors import GunsetError
from gunset.crawlers.addresses import check_addresses, named_hosts
from gunset.crawlers.outcome import Failure
from tests.crawlers.sites import redirect, use_mocks


def test_links_and_redirects_to_another_private_host_are_refused(site, other_site, run, monkeypatch):
    use_mocks(monkeypatch, **{"cdn.test": ["127.0.0.2"]})
    other_site.add_pictures("/a.jpg")
    disguised = f"http://cdn.test:{other_site.server_port}/a.jpg"
    site.routes = {"/hop.jpg": redirect(f"{other_site.url}/a.jpg"), "/named-hop.jpg": redirect(disguised)}
    links = [f"{other_site.url}/a.jpg", disguised, "/hop.jpg", "/named-hop.jpg"]
    site.routes["/"] = site.add_pictures("/own.jpg") + "".join(f'<img src="{link}">' for link in links)

    refused = run(gallery=site.url)

    assert (len(refused), [finding.kind for finding in refused.findings]) == (1, ["private_address"] * 4)
    assert not other_site.hits
    assert len(run(gallery=site.url, private_hosts=["cdn.test"])) == 3


def test_the_connection_goes_to_the_address_that_was_checked(site, run, monkeypatch):
    use_mocks(monkeypatch, **{"gallery.test": ["127.0.0.1", "127.0.0.2"]})
    site.routes["/"] = site.add_pictures("/a.jpg")

    assert len(run(gallery=f"http://gallery.test:{site.server_port}/", contact="me@example.org")) == 1


def test_yt_dlp_is_guarded_too(site, other_site, run, monkeypatch):
    use_mocks(monkeypatch)
    site.routes["/clip.mp4"] = redirect(f"{other_site.url}/clip.mp4")

    with pytest.raises(GunsetError, match=r"127\.0\.0\.2 has the private address"):
        run(videos=f"{site.url}/clip.mp4")
    assert not other_site.hits


@pytest.mark.parametrize(
    "address", ["10.1.2.3", "100.64.0.1", "0.0.0.0", "fd00::1", "::ffff:10.1.2.3", "64:ff9b::a01:203"]
)
def test_one_private_answer_is_enough_to_refuse_a_host(address):
    with pytest.raises(Failure, match="private_address"):
        check_addresses("cdn.test", ["11.1.2.3", address], named_hosts=(), contact="me@example.org")


def test_a_public_address_needs_a_contact():
    check_addresses("cdn.test", ["11.1.2.3"], named_hosts=(), contact="me@example.org")
    with pytest.raises(Failure, match="no_contact"):
        check_addresses("cdn.test", ["11.1.2.3"], named_hosts=(), contact=None)


def test_a_list_that_spans_the_web_names_no_private_host():
    assert named_hosts(["http://a.test/1", "http://127.0.0.1/2"], ["NAS.test"]) == {"nas.test"}
    assert named_hosts(["http://nas.test/1", "http://nas.test:81/2"], []) == {"nas.test"}


@pytest.mark.parametrize("kind", ["gallery", "videos"])
@pytest.mark.parametrize("contact", [None, "me", "me@example.org\r\nX-Other: 1"])
def test_nothing_is_sent_without_a_real_contact(site, run, monkeypatch, kind, contact):
    use_mocks(monkeypatch, **{"gallery.test": ["127.0.0.1"]})

    with pytest.raises(GunsetError, match="--contact"):
        run(**{kind: f"http://gallery.test:{site.server_port}/"}, contact=contact)
    assert not site.hits
