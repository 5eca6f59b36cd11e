import pytest

import gunset
from gunset.workspace.config import ConfigFile
from tests.support import run_gunset, write_files

GOOD = """\
datasets:
  guns:
    classes: {gun: [pistol]}
    sources:
      - import: data
        licence: MIT
    split: {ratios: [80, 10, 10]}
"""
MISTAKES = {
    "misspelt key": (("licence", "licnce"), ":6: 'licnce' is not a setting here; did you mean 'licence'?"),
    "misspelt section": (("sources", "sorces"), ":4: 'sorces' is not a setting here; did you mean 'sources'?"),
    "misspelt kind": (("import", "imprt"), ":5: 'imprt' is no kind of source; did you mean 'import'?"),
    "missing folder": (("data\n", "gone\n"), "gone does not exist; correct the path"),
    "empty source": (("data\n", "empty\n"), "empty holds no images; name the folder"),
    "no classes": (("    classes: {gun: [pistol]}\n", ""), ":2: 'classes' is missing; add it."),
    "bad ratios": (("10, 10", "10, 20"), ":7: ratios: the shares add up to 110"),
    "bad value": (("licence: MIT", "group_by: hour"), ":6: group_by cannot be 'hour'; it should be 'video'"),
    "key twice": (("licence: MIT", "import: other"), ":6: 'import' is set twice"),
    "key twice, spelt two ways": (("licence: MIT", "publish: no\n        Publish: yes"), "'Publish' is set twice"),
    "blank publish": (("licence: MIT", "publish:"), ":6: 'publish' is blank; write true or false."),
    "unknown user's home": (("data\n", "~no-such-user/data\n"), "does not exist; correct the path"),
    "escape past unicode": (("MIT", '"\\UFFFFFFFF"'), "it is not plain YAML"),
    "label in two classes": (("[pistol]", "[pistol], toy: [Pistol]"), ":2: guns: 'Pistol' is under both gun and toy"),
    "not yaml": (("10]}", "10}"), ":7: expected ',' or ']'"),
    "unknown dataset": (("guns:", "gun:"), ":1: no dataset is named 'guns'; did you mean 'gun'?"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_its_line_cause_and_remedy(tmp_path, name):
    change, said = MISTAKES[name]
    write_files(tmp_path, {"datasets.yaml": GOOD.replace(*change), "data/a.jpg": 0, "empty/notes.md": ""})

    with pytest.raises(gunset.GunsetError, match=r"datasets\.yaml:\d+: ") as error:
        gunset.build("guns", workspace=tmp_path)

    assert said in str(error.value)


def test_the_command_prints_one_line_and_fails(tmp_path):
    write_files(tmp_path, {"datasets.yaml": GOOD})

    result = run_gunset("build", "guns", cwd=tmp_path)

    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "datasets.yaml:5:" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        GOOD.replace("\n", "\r\n").encode("utf-16"),
        GOOD.replace("  ", "\t")
        .replace("- import: data\n\t\t\t\tlicence: MIT", "- {import: data, licence: MIT}")
        .encode(),
        GOOD.replace("licence", "License")
        .replace("[pistol]", "pistol")
        .replace("[80, 10, 10]", "80/10/10")
        .encode("utf-8-sig"),
    ],
)
def test_a_file_typed_another_way_means_the_same(tmp_path, content):
    write_files(tmp_path, {"good.yaml": GOOD, "other.yaml": content})

    assert ConfigFile(tmp_path / "other.yaml").config == ConfigFile(tmp_path / "good.yaml").config


def test_names_that_yaml_would_convert_stay_names(tmp_path):
    write_files(tmp_path, {"a.yaml": GOOD.replace("{gun: [pistol]}", "{no: [007, 7.620], 1911: }")})

    assert ConfigFile(tmp_path / "a.yaml").config.datasets["guns"].classes == {"no": ("007", "7.620"), "1911": ()}


def test_an_alias_bomb_is_refused(tmp_path):
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 40))]

    with pytest.raises(gunset.GunsetError, match="limit"):
        ConfigFile(write_files(tmp_path, {"a.yaml": "\n".join(lines)}) / "a.yaml")


def test_init_starts_from_valid_recipes_and_never_overwrites(tmp_path):
    gunset.init(tmp_path / "armoury")

    assert gunset.status(workspace=tmp_path / "armoury")["commons"]["next"] == ["gunset build commons"]
    with pytest.raises(gunset.GunsetError, match="already exists"):
        gunset.init(tmp_path / "armoury")
