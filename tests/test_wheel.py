import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
USE = """
import pathlib, gunset
from gunset.experiments.protocols.definition import load_protocol
from gunset.report.page import template

assert pathlib.Path.cwd() / "unpacked" in pathlib.Path(gunset.__file__).parents
template("report.html")
assert pathlib.Path("unpacked/gunset/app/static/main.js").is_file()
print(load_protocol("ensemble", pathlib.Path()).config.fusion.methods[0])
print(*gunset.status(workspace=gunset.init("w").parent))
"""


def test_the_wheel_holds_the_recipes_the_protocols_and_the_templates(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "unpacked")

    env = os.environ | {"PYTHONPATH": str(tmp_path / "unpacked")}
    printed = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, env=env, text=True)

    assert printed.split() == ["wbf", "commons", "imfdb", "youtube", "youtube-gdd"]
