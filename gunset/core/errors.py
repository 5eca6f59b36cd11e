"""What users are told: the error that they see, and commands that are shown for them to run."""

import shlex
import subprocess
import sys
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class GunsetError(Exception):
    """A mistake that the user can put right; the message gives its cause and remedy."""


class WorkspaceBusy(GunsetError):
    """Another command has its turn to write."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a sentence that offers the nearest choice or, if none is near, all of them."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(choices)}."


def as_typed(*words: str) -> str:
    """Return the words quoted for this system's shell; cmd.exe knows no single quotes."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def explain_clash(error: BaseException) -> str | None:
    """Return the remedy if a library failed to import because its other build shares its files."""
    builds = {"cv2": "opencv-python-headless", "ultralytics": "ultralytics-opencv-headless"}
    folders = {part for frame in traceback.extract_tb(error.__traceback__) for part in Path(frame.filename).parts}
    for module, build in builds.items():
        if isinstance(error, ImportError) and module in {*folders, str(error.name).partition(".")[0]}:
            other = build.removesuffix("-headless").removesuffix("-opencv")
            return (
                f"{module} cannot be imported ({error}). It breaks when {other} comes or goes beside {build}; "
                f"run 'pip uninstall {other} {build}', then 'pip install {build}'."
            )
    return None
