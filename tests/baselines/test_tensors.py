"""Runs the checks in `tensors/`, in a process of their own since Ultralytics patches Pillow and PyTorch."""

import subprocess
import sys
from pathlib import Path


def test_the_tensor_code_agrees_with_ultralytics_pytorch_and_opencv(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))  # The mock of an offline machine refuses loopback.
    checks = sorted(Path(__file__).with_name("tensors").glob("check_*.py"))

    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *checks], capture_output=True, text=True)

    assert (len(checks), done.returncode) == (6, 0), done.stdout[-8000:]
