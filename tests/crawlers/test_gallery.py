import gzip
import hashlib
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from scrapy.http import HtmlResponse

import gunset
from gunset.core.errors import GunsetError
from gunset.crawlers.web.pages import parse_page
from tests.crawlers.sites import Reply, picture_bytes, redirect

BY_SA = '<a rel="license" href="https://creativecommons.org/licenses/by-sa/4.0/deed.en">licence</a>'
ZERO = '<a rel="license" href="//creativecommons.org/publicdomain/zero/1.0/">licence</a>'


def paths(dataset, site):
    return sorted(url.removeprefix(site.url) for url in dataset.images["url"])


def parse(html):
    return parse_page(HtmlResponse("http://site.test/a/", body=html.encode()))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<img src="s.jpg" srcset="m.jpg 600w, w_2,h_1/l.jpg 1200w,xs.jpg 90w">', ["a/w_2,h_1/l.jpg"]),
        ('<img src="s.jpg" srcset="s.jpg, l.jpg 1.5x">', ["a/l.jpg"]),
        ('<picture><source srcset="l.webp 900w"><img src="s.jpg"></picture>', ["a/l.webp"]),
        ('<img src="grey.gif" data-src="l.jpg"><noscript><img src="l.jpg"></noscript>', ["a/l.jpg"]),
        ('<img src="data:image/gif;base64,R0" data-srcset="s.jpg 1x, l.jpg 2x">', ["a/l.jpg"]),
        ('<a href="/full.JPG?v=2#top"><img src="thumb.jpg"></a>', ["full.JPG?v=2"]),
        ('<a href="l.png">download</a><a href="page.html"><img src="s.jpg"></a>', ["a/l.png", "a/s.jpg"]),
        ('<base href="/b/"><img src=" é 1.jpg ">', ["b/%C3%A9%201.jpg"]),
        ('<img src="logo.svg"><img src="count.gif" width="1" height="1"><img src=""><img src="//[x">', []),
        ('<a {target}x href="l.jpg"><img {size}x src="s.jpg"></a>', ["a/l.jpg"]),
        ('<meta name="ROBOTS" content="noimageai"><img src="s.jpg">', []),
        ('<meta name="otherbot" content="noindex"><img src="s.jpg">', ["a/s.jpg"]),
    ],
)
def test_the_largest_version_of_each_image_is_chosen(html, expected):
    assert [picture.url.removeprefix("http://site.test/") for picture in parse(html).pictures] == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f'<img src="a.jpg"><figure><img src="b.jpg">{ZERO}</figure>{BY_SA}', [None, "CC0"]),
        (f'<img src="a.jpg"><figure><img src="b.jpg">{ZERO}</figure>', [None, "CC0"]),
        (f'<figure><img src="a.jpg">{ZERO}{BY_SA}</figure>', [None]),
        (f'<img src="a.jpg"><footer>{BY_SA}</footer>', [None]),
    ],
)
def test_a_licence_is_taken_only_where_it_speaks_of_the_image(html, expected):
    assert [picture.licence for picture in parse(html).pictures] == expected


def test_images_keep_their_bytes_and_their_source(site, run):
    png = picture_bytes(1, "PNG", size=(30, 20))
    site.routes = {
        "/": f'<meta name="author" content="A range"><figure><img src="My%20Gun.jpg">{BY_SA}',
        "/My%20Gun.jpg": png,
    }

    (row,) = run(gallery=site.url + "/", contact="zoë@example.org").images.itertuples()

    assert Path(row.path).read_bytes() == png
    assert (row.file[:7], row.file[-4:], row.width, row.height) == ("My-Gun-", ".png", 30, 20)
    assert (row.url, row.page) == (f"{site.url}/My%20Gun.jpg", f"{site.url}/")
    assert (row.licence, row.author, row.status) == ("CC BY-SA 4.0", "A range", "unlabelled")
    assert row.sha256 == hashlib.sha256(png).hexdigest()
    assert 0 <= (datetime.now(UTC) - datetime.fromisoformat(row.gathered_at)).total_seconds() < 600
    assert {hit.headers["User-Agent"].partition(" ")[2] for hit in site.hits} == {"(zo%C3%AB@example.org)"}


def test_a_deeper_run_fetches_only_what_is_new(site, other_site, run):
    links = f'<a href="/one">1</a><a href="/p2">Next »</a><a href="{other_site.url}/">away</a>'
    site.routes["/"] = site.add_pictures("/0.jpg") + links + '<a rel="nofollow" href="/no">no</a>'
    site.routes["/p2"] = site.add_pictures("/p2.jpg") + '<link rel="next" href="/p3">'
    site.routes["/p3"] = site.add_pictures("/p3.jpg") + '<a rel="next" href="/">again</a>'
    site.routes["/one"] = site.add_pictures("/1.jpg", "/0.jpg") + '<a href="/two">2</a>'
    site.routes["/two"] = site.add_pictures("/2.jpg") + '<a href="/three">3</a>'

    found = [paths(run(gallery=site.url + "/", depth=depth), site) for depth in (0, 1, 2, 0)]

    assert found[:2] == [["/0.jpg"], ["/0.jpg", "/1.jpg", "/p2.jpg", "/p3.jpg"]]
    assert found[2] == found[3] == sorted([*found[1], "/2.jpg"])
    asked = [path for path in site.paths if path != "/robots.txt"]
    assert sorted(asked) == sorted(["/", "/p2", "/p3", "/one", "/two", *found[2]])
    assert not other_site.hits


def test_a_limit_takes_the_first_images_however_slow_they_are(site, run):
    site.routes["/"] = '<img src="/gone.jpg">' + site.add_pictures(*(f"/{number}.jpg" for number in range(9)))
    site.routes["/0.jpg"] = lambda handler: time.sleep(0.3) or picture_bytes(0)

    assert paths(run(gallery=site.url, limit=3), site) == ["/0.jpg", "/1.jpg", "/2.jpg"]
    assert len(run(gallery=site.url, limit=5)) == 5
    assert sorted(path for path in site.paths if ".jpg" in path) == [*(f"/{n}.jpg" for n in range(5)), "/gone.jpg"]


def test_links_that_are_not_what_they_seem_still_give_their_image(site, run):
    site.routes["/"] = f'<a href="/File:A.jpg">{site.add_pictures("/a.jpg")}</a><a href="/get?id=7">large</a>'
    site.routes["/File:A.jpg"] = "<p>A page about the image"
    site.routes["/get"] = Reply(picture_bytes(7), headers={"Content-Type": "image/jpeg"})

    assert paths(run(gallery=site.url), site) == ["/a.jpg", "/get?id=7"]
    assert site.paths.count("/get?id=7") == 1


def test_a_sitemap_index_leads_to_pages_and_images(site, run):
    spaces = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:i="http://www.google.com/schemas/sitemap-image"'
    site.add_pictures("/listed.jpg")
    site.routes["/page"] = site.add_pictures("/shown.jpg")
    site.routes["/sitemap.xml"] = (
        f"<sitemapindex {spaces}><sitemap><loc>{site.url}/1.xml.gz</loc></sitemap></sitemapindex>"
    )
    site.routes["/1.xml.gz"] = gzip.compress(
        f"""<?xml version="1.0"?><urlset {spaces}><url><loc> {site.url}/page </loc></url>
        <url><loc>{site.url}/home</loc><i:image><i:loc>{site.url}/listed.jpg</i:loc>
        <i:license>https://creativecommons.org/licenses/by/2.0/</i:license></i:image></url></urlset>""".encode()
    )

    images = run(gallery=f"{site.url}/sitemap.xml", depth=0).images

    assert images[["page", "licence"]].values.tolist() == [
        [f"{site.url}/home", "CC BY 2.0"],
        [f"{site.url}/page", None],
    ]


def test_endless_pages_stop_at_the_page_limit(site, run):
    picture = site.add_pictures("/a.jpg")
    site.routes["/"] = lambda handler: f'{picture}<a href="/?{len(site.hits)}">next</a><a href="/shop">shop</a>'

    dataset = run(gallery=site.url + "/", max_pages=4, follow=r"\?\d")

    assert [finding.kind for finding in dataset.findings] == ["page_limit"]
    assert len(site.paths) == 6  # With robots.txt and the image.


def test_a_crawl_that_got_nothing_says_why_and_can_be_tried_again(site, run):
    with pytest.raises(GunsetError, match="gave no images: the server answered 404 Not Found"):
        run(gallery=site.url)
    site.routes["/"] = "<p>Text"
    with pytest.raises(GunsetError, match="raise depth"):
        run(gallery=site.url)
    site.routes |= {"/": redirect("/new"), "/new": site.add_pictures("/a.jpg")}

    assert len(run(gallery=site.url)) == 1
    with pytest.raises(GunsetError, match="gathered with another 'gallery'"):
        run(gallery=f"{site.url}/new")


@pytest.mark.parametrize("attribute", ["data-url", "data-image", "data-flickity-lazyload", "data-src"])
def test_a_lazy_address_comes_before_its_placeholder(attribute):
    (image,) = parse(f'<img src="blank.gif" {attribute}="gun.jpg">').pictures

    assert (image.url, image.smaller) == ("http://site.test/a/gun.jpg", [])


def test_src_stands_in_for_a_lazy_address_that_is_none_but_a_placeholder_never_does(site, run):
    site.add_pictures("/a.jpg", "/b.jpg", "/c.jpg", "/d.jpg", "/wait.jpg")
    site.routes |= {
        "/dot.png": picture_bytes(0, "PNG", (1, 1)),
        "/post/7": "<p>",
        "/b_%7B%7Bw%7D%7D.jpg": Reply(status=403),
    }
    site.routes["/"] = """
        <img src=a.jpg data-src="a_{width}x.jpg"> <img src=b.jpg data-src="b_{{w}}.jpg">
        <img src=c.jpg data-url=/post/7> <img src=d.jpg data-image=1234>
        <img src=wait.jpg data-url=gone1.jpg> <img src=wait.jpg data-url=gone2.jpg> <img src=dot.png>"""

    dataset = run(gallery=site.url)

    assert paths(dataset, site) == ["/a.jpg", "/b.jpg", "/c.jpg", "/d.jpg"]
    assert "it is a placeholder of 1x1 pixels" in [finding.message for finding in dataset.findings]


def test_a_recrawl_adds_what_is_new_and_keeps_what_the_site_has_dropped(site, run):
    credited = f"<figure>{site.add_pictures('/old.jpg')}{ZERO}</figure>"
    site.routes["/"] = (
        "<meta name=author content=Owner>"
        + credited
        + site.add_pictures("/both.jpg")
        + "<a href=/2>2</a><a href=/3>3</a>"
    )
    site.routes["/2"] = site.add_pictures("/of-a-lost-page.jpg")
    first = run(gallery=site.url)
    site.routes["/"] = (
        "<meta name=author content=Webmaster><img src=both.jpg><a href=/2>2</a><a href=/3>3</a>"
        + site.add_pictures("/new.jpg")
    )
    site.routes |= {"/2": Reply(status=404), "/3": site.add_pictures("/of-a-new-page.jpg")}
    assert len(run(gallery=site.url)) == 3

    for recrawl in (True, False, True):
        dataset = run(gallery=site.url, recrawl=recrawl)

        assert len(dataset) == 5
        assert dataset.images.set_index("file").loc[first.images["file"]].equals(first.images.set_index("file"))
    assert max(site.paths.count(path) for path in paths(dataset, site)) == 1


def test_build_and_crawl_recrawl(site, tmp_path):
    site.routes["/"] = site.add_pictures("/a.jpg")
    source = f"{{gallery: '{site.url}', delay_seconds: 0}}"
    (tmp_path / "datasets.yaml").write_text(f"datasets: {{guns: {{classes: [gun], sources: [{source}]}}}}")

    def counts(**options):
        built = gunset.build("guns", workspace=tmp_path, until="gather", **options)
        return sum(built["sources"].values()), len(gunset.crawl(site.url, tmp_path / "out", delay_seconds=0, **options))

    assert counts() == (1, 1)
    site.routes["/"] += site.add_pictures("/b.jpg")
    assert (counts(), counts(recrawl=True)) == ((1, 1), (2, 2))
    site.routes["/"] += site.add_pictures("/c.jpg")
    image, site.routes["/c.jpg"] = site.routes["/c.jpg"], Reply(status=429, headers={"Retry-After": 600})
    with pytest.raises(GunsetError, match="asks for a wait"):
        counts(recrawl=True)
    site.routes["/c.jpg"] = image
    assert counts() == (3, 2)

    gunset.remove(f"{site.url}/a.jpg", yes=True, workspace=tmp_path)
    site.hits.clear()
    assert gunset.build("guns", workspace=tmp_path, until="curate", recrawl=True)["failed"] == {"taken_down": 1}
    assert site.paths == ["/robots.txt", "/"]


def test_a_recrawl_says_when_it_could_not_look(site, run):
    site.routes["/"] = site.add_pictures("/a.jpg")
    run(gallery=site.url, limit=1)
    site.routes["/"] += site.add_pictures("/b.jpg")

    assert [finding.kind for finding in run(gallery=site.url, limit=1, recrawl=True).findings] == ["limit_reached"]
    assert len(run(gallery=site.url)) == 2
    site.routes["/"] = Reply(status=403)
    with pytest.raises(GunsetError, match=r"could not be read again .*403"):
        run(gallery=site.url, recrawl=True)
    assert len(run(gallery=site.url)) == 2
