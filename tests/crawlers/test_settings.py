from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from gunset.crawlers.journal import Journal, open_journal
from gunset.crawlers.settings import SOURCE_KINDS, GallerySettings, VideoSettings

ROOT = Path(__file__).parents[2]


def test_the_recipes_are_valid_and_ship_no_contact():
    recipes = yaml.safe_load((ROOT / "datasets.yaml").read_text())
    kinds = set()
    for source in (source for dataset in recipes["datasets"].values() for source in dataset["sources"]):
        (kind,) = source.keys() & SOURCE_KINDS.keys()
        SOURCE_KINDS[kind](**{name: value for name, value in source.items() if name not in ("name", "homepage")})
        kinds.add(kind)

    assert ("contact" in recipes, kinds) == (False, {"mediawiki", "videos", "youtube_gdd"})


@pytest.mark.parametrize("kind", SOURCE_KINDS)
def test_each_kind_starts_with_its_key_and_is_documented(kind):
    fields, manual = SOURCE_KINDS[kind].model_fields, (ROOT / "docs/gathering.md").read_text()

    assert next(iter(fields)) == kind
    assert [name for name, field in fields.items() if not field.description or f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("videos", "paths", "is_own"),
    [
        ("our-cameras", ["base/our-cameras"], True),
        ("..\\cameras\\a.mp4", ["base/../cameras/a.mp4"], True),
        ("ids.TXT", ["base/ids.TXT"], False),
        ("ytsearch20:gun show", [], False),
        ("youtube.com/@channel", [], False),
    ],
)
def test_videos_are_told_from_lists_and_addresses(videos, paths, is_own):
    settings = VideoSettings(videos=videos)

    assert (settings.local_paths(Path("base")), settings.is_own_footage) == ([*map(Path, paths)], is_own)


@pytest.mark.parametrize(
    "address", ["file:///etc/", "https://me:secret@site.test/", "range day", "http://a.test:x/", "http://a..test/"]
)
def test_an_address_that_we_would_not_fetch_is_refused(address):
    with pytest.raises(ValidationError):
        GallerySettings(gallery=address)


def test_a_record_cut_short_costs_only_itself(tmp_path):
    with open_journal(tmp_path, {}) as journal:
        journal.put("a", {"sha256": "1"})
        journal.put("b", {"sha256": "2"})
    records = tmp_path / ".journal/records.jsonl"
    records.write_bytes(records.read_bytes()[:-4])

    with open_journal(tmp_path, {}) as journal:
        journal.put("c", {"sha256": "3"})

    assert [Journal(tmp_path).get(key) for key in "abc"] == [{"sha256": "1"}, None, {"sha256": "3"}]
