import inspect
import re

import pytest
import typer

import gunset
from gunset.cli.main import app
from gunset.experiments.protocols.definition import Protocol, TableSettings
from gunset.experiments.protocols.measures import TITLES
from gunset.workspace import config
from gunset.workspace.config import ConfigFile
from tests.manual.reader import PAGES, blocks

TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
MANUAL = "\n".join(text for name, text in TEXTS.items() if name != "commands.md")


def commands(group, prefix=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*prefix, name))
        else:
            yield " ".join((*prefix, name)), command


COMMANDS = dict(commands(typer.main.get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_in_the_reference_with_exactly_its_options_and_each_is_explained(name):
    options = [{*each.opts, *each.secondary_opts} for each in COMMANDS[name].params if each.opts[0].startswith("--")]
    (row,) = re.findall(rf"^\| \[`gunset {name}\b.*", TEXTS["commands.md"], re.M)

    listed = re.findall(r"`(--[\w-]+)`", row)

    assert [word in spellings for word, spellings in zip(listed, options, strict=True)] == [True] * len(options)
    assert [word for word in [name, *listed] if word not in MANUAL] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_python_twin_with_its_options(name):
    twin = inspect.signature(getattr(gunset, name.replace(" ", "_"))).parameters

    assert {parameter.name for parameter in COMMANDS[name].params} - {"as_json", "emails"} <= set(twin)


def test_each_setting_is_in_the_manual():
    models = [config.Config, config.DatasetConfig, config.QualityLimits, config.SplitSettings, config.BaselineSettings]
    models += [config.ProtocolSettings, Protocol, TableSettings]
    names = {*TITLES} | {name for model in [*models, *config.SOURCE_MODELS.values()] for name in model.setting_names()}

    assert [name for name in names if not re.search(rf"`{name}\b|\b{name}:", MANUAL)] == []


def test_each_public_name_is_in_the_python_reference():
    assert [name for name in gunset.__all__ if not re.search(rf"`(gunset\.)?{name}\b", TEXTS["python.md"])] == []


def test_the_references_example_is_valid(tmp_path):
    (tmp_path / "datasets.yaml").write_text(blocks("datasets-yaml.md")[0][1])

    assert len(ConfigFile(tmp_path / "datasets.yaml").config.datasets["guns"].sources) == 4


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = PAGES[page].parent / (file or page)
        assert target.is_file(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (file, anchor)
