"""Strike build, annotate pull and publish with seeded faults: python -m tests.faults.harness --rounds 100"""

import argparse
import random
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack
from itertools import cycle, islice, product
from pathlib import Path

from gunset.annotation import server
from tests.annotation.studio import running_studio
from tests.faults import faults
from tests.faults.scenarios import building, pulling

FIRST, SECOND, PUBLISH, PULL = EVERY = "first build", "second build", "publish", "annotate pull"
KINDS = {
    "kill": ([faults.kill_by_step, faults.kill_by_clock], EVERY),
    "ctrl-c": ([faults.ctrl_c], EVERY),
    "full-disk": ([faults.full_disk], EVERY),
    "read-only": ([faults.read_only], EVERY),
    "worker": ([faults.crashed_worker], (FIRST, SECOND, PUBLISH)),
    "picture": ([faults.damaged_picture], (SECOND, PUBLISH, PULL)),
    "catalogue": ([faults.damaged_catalogue], (SECOND, PUBLISH, PULL)),
    "journal": ([faults.damaged_journal], (SECOND,)),
}
_TRIES = 8


def strike(fault, scenario, seed):
    """Play rounds until the fault hits, and return how many missed first."""
    rng = random.Random(f"{fault.__name__} {scenario.name} {seed}")
    for misses in range(_TRIES):
        if faults.play(fault, scenario, rng):
            return misses
    raise AssertionError(f"{fault.__name__} missed {scenario.name} {_TRIES} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100, help="kills that hit; any other fault gets a tenth as many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", choices=KINDS, action="append", help="only this fault, with all the rounds")
    parser.add_argument("--no-pull", action="store_true", help="do without Label Studio")
    options, counts = parser.parse_args(), Counter()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        folder.chmod(0o755)
        scenarios = stack.enter_context(building(folder))
        if not options.no_pull:
            server.install()
            scenarios[PULL] = pulling(folder, stack.enter_context(running_studio(folder / "studio")))
        for kind in options.fault or KINDS:
            pairs = [(fault, name) for fault, name in product(*KINDS[kind]) if name in scenarios]
            rounds = options.rounds if options.fault or kind == "kill" else max(1, options.rounds // 10)
            for seed, (fault, name) in enumerate(islice(cycle(pairs), rounds), start=options.seed * 1000):
                try:
                    counts[kind, "missed"] += strike(fault, scenarios[name], seed)
                    counts[kind, "hit"] += 1
                except Exception:
                    counts[kind, "failed"] += 1
                    print(f"{fault.__name__}, {name}, seed {seed}:\n{traceback.format_exc(-2)}", flush=True)
            tally = ", ".join(f"{counts[kind, outcome]} {outcome}" for outcome in ("hit", "missed", "failed"))
            print(f"{kind}: {tally}", flush=True)
    sys.exit(any(outcome == "failed" for _, outcome in +counts))


if __name__ == "__main__":
    main()
