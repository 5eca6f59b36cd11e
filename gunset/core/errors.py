"""What users are told: the error that they see, and commands that are shown for them to run."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class GunsetError(Exception):
    """A mistake that the user can put right; the message gives its cause and remedy."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a sentence that offers the nearest choice or, if none is near, all of them."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(choices)}."


def as_typed(*words: str) -> str:
    """Return the words quoted for this system's shell; cmd.exe knows no single quotes."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
