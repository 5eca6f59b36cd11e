"""Typing a page's commands as a reader would, on small stand-ins for the files and sites that it names."""

import os
import re
import shlex
from pathlib import Path

import typer
from typer.testing import CliRunner

from gunset.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SITE = "https://example.org/"
# These need a live service or never end, so their options are only checked. Other tests run them.
LIVE = ("commons.wikimedia.org", "ytsearch", "gunset view")
# An option that is given again replaces the earlier one.
TO_BE_QUICK = {
    "train": "--model yolov8n --no-pretrained --epochs 1 --imgsz 64",
    "crawl": "--delay-seconds 0",
    "rebuild": "--delay-seconds 0 --private-hosts 127.0.0.1",
}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.M | re.S)


def commands_in(text):
    """Yield the words of each `gunset` and `cd` command."""
    for command in re.split(r"\n|&&", text):
        if (words := shlex.split(command, comments=True)) and words[0] in ("gunset", "cd"):
            yield words


def follow(page, site=SITE, replacements=(), leave_out=(), quick=TO_BE_QUICK):
    """Run the page's commands and Python in the current folder, and return what the commands printed."""
    printed = []
    for language, text in blocks(page):
        for old, new in dict(replacements).items():
            text = text.replace(old, new)
        text = text.replace(SITE, site)
        if language == "python":
            exec(text, {})
        elif language == "yaml" and "datasets:" in text and Path("datasets.yaml").exists():
            Path("datasets.yaml").write_text(text.replace("{gallery:", "{delay_seconds: 0, gallery:"))
        for words in commands_in(text) if language in ("sh", "bash") else ():
            if words[0] == "cd":
                os.chdir(words[1])
            elif any(mark in " ".join(words) for mark in (*LIVE, *leave_out)):
                _check_options(words[1:])
            else:
                done = CliRunner().invoke(app, words[1:] + quick.get(words[1], "").split(), "y\n")
                assert done.exit_code == 0, (words, done.output, done.exception)
                printed.append(done.output)
    return "\n".join(printed)


def _check_options(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("gunset", words)
