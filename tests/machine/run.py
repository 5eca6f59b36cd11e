"""Run the state machine for a while, or show that it catches faults that gunset once had.

python -m tests.machine.run --minutes 20 [--seed N]
python -m tests.machine.run --put-back
"""

import argparse
import hashlib
import os
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from gunset.core.label_precedence import WHOLE
from tests.machine.workspace import Workspace

FAULTS = {
    "labelling one class erases the others": {
        "workspace.labels.stored_sets.coverage_of": lambda looked, left, mapping: dict.fromkeys(mapping.values(), WHOLE)
    },
    "a model outranks an import": {
        "core.label_precedence._RANKS": {"person": 2, "model": 1, "import": 0},
        "workspace.labels.changes.Reading._news": lambda self, given, now, looked_for: looked_for,
    },
    "an image that a COCO file only lists is a negative": {"workspace.commands.label._LISTING_FORMATS": ()},
    "a box that a source adds after an answer is lost": {"core.label_precedence._added_since": lambda *_: []},
    "writers drop the boxes of partly labelled images": {"formats.writing._write_partial_labels": lambda *_: None},
    "decisions follow the bytes": {
        "store.files.content_checksum": lambda content: hashlib.sha256(content).hexdigest(),
        "workspace.steps.curate.follow_images": lambda project, dataset, *_: dataset,
    },
    "a renamed dataset starts afresh": {"workspace.commands.build.follow_rename": lambda project: None},
    "publish misses a changed source": {"workspace.commands.publish.changed_sources": lambda project: []},
    "a public copy of a private image is released": {"workspace.privacy._private_sources": lambda project: []},
    "an edited copy of a removed image comes back": {"workspace.takedowns.blocklist.match_traces": lambda *_: {}},
}


def run(number, examples, steps):
    """Return how many steps were checked. A step takes too long for a failure to be shrunk."""
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with patch.object(Workspace, "build", autospec=True, side_effect=Workspace.build) as build:
        run_state_machine_as_test(seed(number)(lambda: Workspace()), settings=chosen)
    return build.call_count


def is_caught(fault, seeds):
    with ExitStack() as patches:
        for name, value in FAULTS[fault].items():
            patches.enter_context(patch(f"gunset.{name}", value))
        for number in seeds:
            try:
                run(number, 5, 30)
            except AssertionError as error:
                return f"seed {number}: {str(error).partition(chr(10))[0]}"
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--put-back", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        if arguments.put_back:
            for fault in FAULTS:
                print(
                    f"{fault}: {is_caught(fault, range(arguments.seed, arguments.seed + 10)) or 'MISSED'}", flush=True
                )
        else:
            end, steps = time.monotonic() + 60 * arguments.minutes, 0
            for number in count(arguments.seed):
                steps += run(number, 5, 40)
                print(f"seed {number}: {steps:,} steps so far", flush=True)
                if time.monotonic() > end:
                    break
