"""Commands that are shown for the user to run."""

import shlex
import subprocess
import sys


def as_typed(*words: str) -> str:
    """Return the words quoted for this system's shell; cmd.exe knows no single quotes."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
