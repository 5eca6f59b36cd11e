import pytest

from gunset.core.errors import GunsetError
from gunset.crawlers.lists import read_image_list, read_video_list
from gunset.crawlers.provenance import reason_to_refuse

A, B = "https://site.test/a.jpg", "https://site.test/w_1,h_2/b.jpg?x=1;y=2"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("urls.txt", f"{A}\n{B}".encode()),
        ("urls.txt", f"\ufeff# pistols\r\n\r\n {A}  # a remark\r\n{B}\r\n".encode()),
        ("urls.txt", f"{A}\r\n{B}\r\n".encode("utf-16")),
        ("urls.csv", f'{A}\n"{B}"\n'.encode()),
        ("urls.csv", f"URL\n{A}\n{B}\n".encode()),
        ("urls.csv", f'My images;\n;\nNote;Image URL\nx;{A}\ny;"{B}"\n'.encode()),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)

    source_images, findings = read_image_list(tmp_path / name)

    assert ([source_image.url for source_image in source_images], findings) == ([A, B], [])


def test_bad_lines_are_named_and_never_quoted(tmp_path):
    (tmp_path / "urls.txt").write_text(f"file:///a.jpg\n{A}\nIMG_1.jpg\nhttps://me:hunter2@site.test/a.jpg")

    source_images, findings = read_image_list(tmp_path / "urls.txt")

    assert len(source_images) == 1
    assert [finding.message.split()[1] for finding in findings] == ["1", "3", "4"]
    assert "hunter2" not in str(findings)


def test_a_short_row_is_a_bad_row(tmp_path):
    (tmp_path / "urls.csv").write_text(f"author,url\nA club\nA club,{A}")

    source_images, findings = read_image_list(tmp_path / "urls.csv")

    assert (len(source_images), [finding.message.split()[1] for finding in findings]) == (1, ["2"])


@pytest.mark.parametrize("content", ["", "nothing here\n", f"{A},CC0\n"])
def test_a_list_with_no_addresses_or_unnamed_columns_is_refused(tmp_path, content):
    (tmp_path / "urls.csv").write_text(content)

    with pytest.raises(GunsetError, match=r"urls\.csv.*url"):
        read_image_list(tmp_path / "urls.csv")


def test_video_ids_are_found_in_addresses_and_among_junk(tmp_path):
    lines = ["-aaaaaaaaa_", "bbbbbbbbbbb&t=72s", "youtu.be/ccccccccccc?si=x", "#NAME?", "https://site.test/v.mp4"]
    (tmp_path / "ids.txt").write_text("\n".join([*lines, "https://www.youtube.com/watch?list=L&v=ddddddddddd"]))

    videos, findings = read_video_list(tmp_path / "ids.txt")

    assert videos == ["-aaaaaaaaa_", "b" * 11, "c" * 11, "https://site.test/v.mp4", "d" * 11]
    assert [finding.message.split()[1] for finding in findings] == ["4"]


def test_an_edited_list_is_followed_without_fetching_again(site, run, tmp_path):
    site.add_pictures("/a.jpg", "/b.jpg", "/c.jpg")
    rows = [f"{site.url}/a.jpg,CC-BY-4.0,A club,pistol|range", f"{site.url}/b.jpg,CC BY-NC 2.0,,"]
    (tmp_path / "urls.csv").write_text("\n".join(["url,License,author,tags", *rows]))

    first = run(urls="urls.csv", only_licences="CC BY")
    (tmp_path / "urls.csv").write_text(f"url,licence\n{site.url}/a.jpg,CC BY 2.0\n{site.url}/c.jpg,CC BY 3.0")
    second = run(urls="urls.csv", only_licences="CC BY")

    assert first.images[["licence", "author", "tags"]].values.tolist() == [["CC-BY-4.0", "A club", "pistol|range"]]
    assert [finding.kind for finding in first.findings] == ["other_licence"]
    assert second.images["licence"].tolist() == ["CC BY 2.0", "CC BY 3.0"]
    assert [path for path in site.paths if ".jpg" in path] == ["/a.jpg", "/c.jpg"]


@pytest.mark.parametrize(
    ("licence", "wanted", "passes"),
    [
        ("CC BY-SA 3.0 de", "cc-by-sa", True),
        ("CC BY-SA 3.0", "CC BY", False),
        ("CC BY 2.0", "CC-BY-4.0", False),
        ("CC0", "CC0-1.0", True),
        ("https://creativecommons.org/publicdomain/mark/1.0/", "public-domain", True),
        (None, "CC BY", False),
    ],
)
def test_the_licence_filter_tells_families_apart(licence, wanted, passes):
    assert (reason_to_refuse(licence, [wanted]) is None) == passes
