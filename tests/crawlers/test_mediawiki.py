"""The spider against Debian's real MediaWiki, which .ci/install-mediawiki installs."""

import os
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from gunset.core.errors import GunsetError
from tests.crawlers.sites import picture_bytes, wait_until

MEDIAWIKI = Path("/usr/share/mediawiki")
PISTOLS = [f"Pistol {number:02}.jpg" for number in range(53)]  # A reply holds 50.
ARTICLES = {
    "Glock pistol series": """[[Category:Gun]]
== Glock 17 ==
[[File:Pistol 00.jpg|thumb]]
== Glock 19 ==
[[File:Pistol 01.jpg|thumb]]""",
    "Glock 17": "#REDIRECT [[Glock pistol series#Glock 17]]",
    "Glock 19": "#REDIRECT [[Glock pistol series#Glock 19]]",
    "Heat & Dust": """[[File:Poster.jpg|thumb]] [[Category:Movie]]
== Glock 17 ==
He carries a [[Glock 17]].
[[File:Still é+1.jpg|thumb]] [[File:Never uploaded.jpg|thumb]]
== Colt Python ==
Unlike the [[Glock 17]], it is a revolver.
[[File:Still 2.jpg|thumb]]""",
    "Ronin": """== Glock 17 (third generation) ==
A [[Glock 17]].
<gallery>
Still 3.jpg
</gallery>
== Glock 19 ==
A [[Glock 19]], smaller than the [[Glock 17]].
[[File:Still 4.jpg|thumb]]""",
    "Makarov PM": "A pistol.",
    "The Wire": """[[Category:Based on a video game]]
= Season 1 =
== Makarov PM ==
A [[Makarov PM]].
=== Episode 3 ===
In [[The Wire - Episode 3]].
[[File:Pistol 10.jpg|thumb]]
==== Omar Little ====
[[Omar Little]] holds it.
[[File:Pistol 11.jpg|thumb]]
=== Makarov PB ===
A [[Makarov PB]] stands in for it.
[[File:Pistol 12.jpg|thumb]]
== Unknown revolver ==
[[File:Pistol 13.jpg|thumb]]""",
    "Shooter 2": "[[Category:Video Game]]\n== Makarov PM ==\nA [[Makarov PM]].\n[[File:Pistol 14.jpg|thumb]]",
    "Noir": "[[Category:Anime]]\n== Makarov PM ==\nA [[Makarov PM]].\n[[File:Pistol 15.jpg|thumb]]",
}
# The wiki's own API, which is made to see its database as lagging for as long as the file `lag` exists.
API = f"""<?php
file_put_contents(__DIR__ . '/asked', microtime(true) . ' ' . $_SERVER['QUERY_STRING'] . "\\n", FILE_APPEND);
if (isset($_GET['maxlag']) && @unlink(__DIR__ . '/lag')) {{ $_GET['maxlag'] = $_REQUEST['maxlag'] = '-2'; }}
require '{MEDIAWIKI}/api.php';
"""


@pytest.fixture(scope="module")
def wiki(tmp_path_factory):
    if not MEDIAWIKI.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("run .ci/install-mediawiki first")
    home = tmp_path_factory.mktemp("wiki")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {**os.environ, "MW_CONFIG_FILE": str(home / "LocalSettings.php")}
    uploads = {}

    def maintain(script, *arguments, text=None, env=env):
        command = ["php", MEDIAWIKI / "maintenance" / f"{script}.php", *arguments]
        subprocess.run(command, input=text, env=env, check=True, capture_output=True, text=True)

    def edit(title, text):
        maintain("edit", title, text=text)

    def upload(names, comment, size=(64, 48)):
        folder = tmp_path_factory.mktemp("upload")
        for name in names:
            uploads[name] = picture_bytes(list(f"{name}{size}".encode()), size=size)
            (folder / name).write_bytes(uploads[name])
        maintain("importImages", "--overwrite", "--comment", comment, folder)

    (home / "www/images").mkdir(parents=True)
    places = ["--dbpath", home, "--confpath", home, "--server", f"http://127.0.0.1:{port}", "--scriptpath", ""]
    maintain("install", "--dbtype", "sqlite", *places, "--pass", "test-only-password", "Wiki", "Admin", env=None)
    with (home / "LocalSettings.php").open("a") as settings:
        settings.write(f"""$wgEnableUploads = true; $wgUseImageMagick = false; $wgPingback = false;
            $wgUploadDirectory = "{home}/www/images"; $wgCacheDirectory = "{home}/cache";
            $wgMainCacheType = CACHE_NONE; $wgJobRunRate = 0;""")
    (home / "www/api.php").write_text(API)
    upload(PISTOLS, "[[Category:Pistols]]")
    upload(["Revolver.jpg"], "[[Category:Revolvers]]", size=(50, 50))
    upload(["Revolver.jpg"], "A better image", size=(400, 300))
    upload(["Poster.jpg", "Still é+1.jpg", "Still 2.jpg", "Still 3.jpg", "Still 4.jpg"], "A film")
    upload(["Cordless drill.jpg", "Hammer drill.jpg", "Black umbrella.jpg"], "Not a gun")
    for title, text in {**ARTICLES, "Category:Revolvers": "[[Category:Handguns]] [[Category:Revolvers]]"}.items():
        edit(title, text)
    maintain("runJobs")

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "-t", home / "www"]
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up)
            yield SimpleNamespace(api=f"http://127.0.0.1:{port}/api.php", www=home / "www", uploads=uploads, edit=edit)
        finally:
            server.kill()


def film_of(group, wiki):
    address, _, title = group.partition("?title=")
    return unquote(title).replace("_", " ") if address == wiki.api.replace("api.php", "index.php") else None


def uploads_in(dataset, wiki):
    """Return each image's (tags, film) by the name of the upload whose bytes it has."""
    names = {content: name for name, content in wiki.uploads.items()}
    rows = dataset.images.itertuples()
    return {names[Path(r.path).read_bytes()]: (r.tags, film_of(r.group, wiki)) for r in rows}


def asked(wiki):
    lines = (wiki.www / "asked").read_text().splitlines()
    (wiki.www / "asked").unlink()
    return [(float(line.split()[0]), line.split()[1]) for line in lines]


def check_continuation(wiki, run):
    assert len(run(mediawiki=wiki.api, category="Pistols", limit=5)) == 5
    dataset = run(mediawiki=wiki.api, category="Pistols")

    assert uploads_in(dataset, wiki) == dict.fromkeys(PISTOLS, ("Pistols", None))
    assert dataset.images["page"][0].endswith("File:Pistol_00.jpg")
    queries = [query for _, query in asked(wiki)]
    assert any("gcmcontinue" in query for query in queries)
    assert len(queries) == len(set(queries))


def check_old_versions(wiki, run):
    dataset = run(mediawiki=wiki.api, category="Category:Handguns", depth=3)

    assert uploads_in(dataset, wiki) == {"Revolver.jpg": ("Revolvers", None)}
    assert any("iistart" in query for _, query in asked(wiki))


def check_maxlag(wiki, run):
    (wiki.www / "lag").touch()

    dataset = run(mediawiki=wiki.api, category="Revolvers", width=200)

    (refused_at, refused), (repeated_at, repeated), *_ = asked(wiki)
    assert (repeated, "maxlag=5" in refused) == (refused, True)
    assert repeated_at - refused_at >= 5
    assert dataset.images[["width", "height"]].values.tolist() == [[200, 150]]


def check_models(wiki, run):
    one_model = {"Pistol 00.jpg": None, "Still é+1.jpg": "Heat & Dust", "Still 3.jpg": "Ronin"}
    series = one_model | {"Pistol 01.jpg": None, "Still 4.jpg": "Ronin"}
    for model, tag, films in (("Glock 17", "Glock 17", one_model), ("Category:Gun", "Glock pistol series", series)):
        dataset = run(mediawiki=wiki.api, model=model, out=tag)

        assert uploads_in(dataset, wiki) == {name: (tag, film) for name, film in films.items()}


def check_nested_headings_and_games(wiki, run):
    filmed = {"Pistol 10.jpg", "Pistol 11.jpg"}
    dataset = run(mediawiki=wiki.api, model="Makarov PM")

    assert uploads_in(dataset, wiki).keys() == filmed
    assert [finding[:2] for finding in dataset.findings] == [
        ("game_or_animation", name) for name in ("Noir", "Shooter 2")
    ]
    for keep_games in (True, False):  # What has been fetched may have labels, and so it stays.
        dataset = run(mediawiki=wiki.api, model="Makarov PM", keep_games=keep_games)
        assert uploads_in(dataset, wiki).keys() == filmed | {"Pistol 14.jpg", "Pistol 15.jpg"}
    assert len(run(mediawiki=wiki.api, category="Anime", out="asked for")) == 1


def check_recrawl(wiki, run):
    wiki.edit("Gallery", "[[File:Pistol 20.jpg]]")
    run(mediawiki=wiki.api, page="Gallery")
    wiki.edit("Gallery", "[[File:Pistol 21.jpg]]")

    dataset = run(mediawiki=wiki.api, page="Gallery", recrawl=True)

    assert uploads_in(dataset, wiki) == dict.fromkeys(["Pistol 20.jpg", "Pistol 21.jpg"], ("Gallery", "Gallery"))


def check_pages(wiki, run):
    dataset = run(mediawiki=wiki.api, page=["heat_& Dust", "No such film"])

    assert uploads_in(dataset, wiki) == {
        "Poster.jpg": ("Heat & Dust", "Heat & Dust"),
        "Still é+1.jpg": ("Glock 17", "Heat & Dust"),
        "Still 2.jpg": ("Colt Python", "Heat & Dust"),
    }
    assert [finding[:2] for finding in dataset.findings] == [("nothing_matched", "No such film")]
    assert run(mediawiki=wiki.api, category="Movie", out="films").images["file"].equals(dataset.images["file"])


def check_searches_share_the_limit(wiki, run):
    dataset = run(mediawiki=wiki.api, search=["drill", "umbrella"], limit=2)

    assert sorted(tags for tags, _ in uploads_in(dataset, wiki).values()) == ["drill", "umbrella"]
    assert set(dataset.images["status"]) == {"unlabelled"}


def check_mistakes(wiki, run):
    with pytest.raises(GunsetError, match="Pistles: nothing matched this category"):
        run(mediawiki=wiki.api, category="Pistles")
    with pytest.raises(GunsetError, match="licence is not stated"):
        run(mediawiki=wiki.api, category="Revolvers", only_licences="CC0")
    with pytest.raises(GunsetError, match="the wiki answered invalidtitle"):
        run(mediawiki=wiki.api, page="a|b")


def test_the_spider_on_a_real_wiki(wiki, run, subtests):
    """One test, since xdist would install a wiki for every worker that drew one."""
    checks = [check_continuation, check_old_versions, check_maxlag, check_models, check_pages]
    for check in [
        *checks,
        check_nested_headings_and_games,
        check_recrawl,
        check_searches_share_the_limit,
        check_mistakes,
    ]:
        with subtests.test(check.__name__):
            (wiki.www / "asked").unlink(missing_ok=True)
            check(wiki, lambda out="", name=check.__name__, **source: run(out=name + out, **source))
