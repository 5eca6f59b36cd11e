"""The fixture that the tests of baselines and of their jobs share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def network_attempts(tmp_path_factory):
    """Give each module a cache and a home of its own, and child processes a machine that is offline."""
    folder = tmp_path_factory.mktemp("machine")
    (attempts := folder / "attempts.txt").touch()
    paths = [str(Path(__file__).with_name("offline")), os.environ.get("PYTHONPATH")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))
        patch.setenv("NETWORK_ATTEMPTS", str(attempts))
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")  # PyTorch's threads spin while another test has their core.
        patch.delenv("CI", raising=False)  # OpenVINO's telemetry sleeps in CI, which would hide it.
        yield attempts
