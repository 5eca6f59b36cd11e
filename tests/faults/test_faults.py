"""A few of the harness's rounds. Those of `annotate pull` are in test_annotating_server.py, beside its server."""

import tempfile
from pathlib import Path

import pytest

from tests.faults import faults
from tests.faults.harness import FIRST, PUBLISH, SECOND, strike
from tests.faults.scenarios import building


@pytest.fixture(scope="module")
def scenarios():
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)  # A round that drops root's privileges could not enter pytest's own folder.
        with building(Path(scratch).resolve()) as found:
            yield found


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        (faults.kill_by_clock, FIRST),
        *((fault, name) for fault in (faults.kill_by_step, faults.full_disk) for name in (SECOND, PUBLISH)),
        *((fault, SECOND) for fault in (faults.ctrl_c, faults.crashed_worker, faults.damaged_journal)),
        *((fault, PUBLISH) for fault in (faults.read_only, faults.damaged_picture, faults.damaged_catalogue)),
    ],
)
def test_nothing_is_lost_and_the_next_run_gives_the_same_result(scenarios, fault, name):
    strike(fault, scenarios[name], seed=0)
