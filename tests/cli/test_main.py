import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support import run_gunset


def test_help_loads_no_heavy_library():
    script = "import sys, gunset.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert not {"numpy", "pandas", "pydantic", "torch", "scrapy", "cv2"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["audit", "nowhere"], 1, "nowhere does not exist"),
        (["status"], 1, "gunset init"),
        (["convert", ".", "../out", "--to", "cocco"], 1, "did you mean 'coco'?"),
        (["audit", ".", "--image-size", "big"], 2, "1280x720"),
        (["build"], 2, "Missing argument"),
    ],
)
def test_a_mistake_gets_a_sentence_and_its_exit_status(tmp_path, arguments, status, said):
    result = run_gunset(*arguments, cwd=tmp_path)

    assert (result.returncode, result.stdout) == (status, "")
    assert said in result.stderr
    assert "Traceback" not in result.stderr


def test_the_version_is_the_installed_one():
    assert run_gunset("--version").stdout == f"gunset {version('gunset')}\n"
