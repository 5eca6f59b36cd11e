import inspect
import re
from pathlib import Path

import pytest
import typer

import gunset
from gunset.baselines.protocols.definition import Protocol, TableSettings
from gunset.baselines.protocols.measures import TITLES
from gunset.cli.main import app
from gunset.workspace import config
from gunset.workspace.config_file import ConfigFile

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))


def commands(group, prefix=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*prefix, name))
        else:
            yield " ".join((*prefix, name)), command


COMMANDS = dict(commands(typer.main.get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_and_option_is_in_the_manual(name):
    options = [parameter.opts[0] for parameter in COMMANDS[name].params if parameter.opts[0].startswith("--")]

    assert [word for word in [f"gunset {name}", *options] if word not in MANUAL] == []


@pytest.mark.parametrize("name", [name for name in COMMANDS if " " not in name])
def test_each_command_has_a_python_twin_with_its_options(name):
    twin = inspect.signature(getattr(gunset, name)).parameters

    assert {parameter.name for parameter in COMMANDS[name].params} - {"as_json"} <= set(twin)


def test_each_setting_is_in_the_manual():
    models = [config.Config, config.DatasetConfig, config.QualityLimits, config.SplitSettings, config.BaselineSettings]
    models += [config.ProtocolSettings, Protocol, TableSettings]
    names = {*TITLES} | {name for model in [*models, *config.SOURCE_MODELS.values()] for name in model.setting_names()}

    assert [name for name in names if not re.search(rf"`{name}\b|\b{name}:", MANUAL)] == []


def test_the_manuals_example_is_valid(tmp_path):
    (tmp_path / "datasets.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", (DOCS / "building.md").read_text(encoding="utf-8"), re.S)[1]
    )

    assert len(ConfigFile(tmp_path / "datasets.yaml").config.datasets["guns"].sources) == 4
