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


def test_a_library_that_its_other_build_has_broken_is_explained(tmp_path):
    (tmp_path / "cv2").mkdir()
    (tmp_path / "cv2/__init__.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    command = [sys.executable, "-c", "from gunset.cli.main import main; main()", "audit", "."]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 1
    assert "libGL" in done.stderr
    assert "pip uninstall opencv-python opencv-python-headless" in done.stderr
    assert "Traceback" not in done.stderr
