"""Time the `annotate` commands and their twins against a real Label Studio, beside a loop of one SDK call a task.

python benchmarks/annotate.py [--sizes 50 2000] [--loop 200]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from label_studio_sdk import LabelStudio
from PIL import Image
from timing import GUNSET, run_timed

import gunset
from gunset.annotation.form import make_form
from gunset.workspace.commands.init import create_workspace

BOX = {
    "id": "drawn",
    "type": "rectanglelabels",
    "from_name": "box",
    "to_name": "image",
    "original_width": 640,
    "original_height": 480,
    "value": {"x": 10, "y": 20, "width": 30, "height": 40, "rotation": 0, "rectanglelabels": ["gun"]},
}
WAYS = {
    "Command": lambda root, verb, name: run_timed(GUNSET, "annotate", verb, name, cwd=root),
    "Python": lambda root, verb, name: getattr(gunset, f"annotate_{verb}")(name, workspace=root),
}


def timed(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def make_workspace(root: Path, sizes: list[int]) -> None:
    """Make a dataset of each size for each way."""
    rng, datasets = np.random.default_rng(0), {}
    for size in sizes:
        (root / str(size)).mkdir()
        for number in range(size):
            patches = Image.fromarray(rng.integers(0, 256, (30, 40, 3), dtype=np.uint8))
            patches.resize((640, 480), Image.Resampling.BICUBIC).save(root / f"{size}/{number}.jpg")
        datasets |= {f"{way}{size}": {"classes": ["gun"], "sources": [{"import": str(size)}]} for way in WAYS}
    create_workspace(root, {"datasets": datasets})
    for name in datasets:
        gunset.build(name, workspace=root)


def answer_all(sdk: LabelStudio, project: int) -> None:
    """Put the tasks back with a scripted answer each, which is far quicker than submitting them one by one."""
    tasks = sdk.projects.exports.as_json(project)
    sdk.tasks.delete_all_tasks(project)
    answered: Any = [{"data": task["data"], "annotations": [{"result": [BOX], "lead_time": 5}]} for task in tasks]
    sdk.projects.import_tasks(project, request=answered)


def compare(root: Path, sdk: LabelStudio, size: int, most_in_loop: int) -> None:
    seconds = {}
    for way, call in WAYS.items():
        seconds[way, "push"] = timed(partial(call, root, "push", f"{way}{size}"))
        answer_all(sdk, project := max(found.id for found in sdk.projects.list()))
        seconds[way, "pull"] = timed(partial(call, root, "pull", f"{way}{size}"))
        assert gunset.status(f"{way}{size}", workspace=root)["images"]["labelled"] == size
    tasks = sdk.projects.exports.as_json(project)[:most_in_loop]
    plain = sdk.projects.create(title="loop", label_config=make_form(["gun"])).id
    loops = {
        "push": timed(lambda: [sdk.tasks.create(project=plain, data=task["data"]) for task in tasks]),
        "pull": timed(lambda: [sdk.tasks.get(task["id"]) for task in tasks]),
    }
    for verb, loop_s in loops.items():
        loop_s *= size / len(tasks)
        cells = [f"{seconds[way, verb]:.2f} / {loop_s:.2f} = {loop_s / seconds[way, verb]:.1f}×" for way in WAYS]
        print(f"| `annotate {verb}`, {size:,} images | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 2000])
    parser.add_argument("--loop", type=int, default=200, help="Tasks in the loop; its time is scaled to all.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_workspace(root := Path(scratch), options.sizes)
        start = time.perf_counter()
        with gunset.annotate_serve(port=0, workspace=root) as (login, _, _):
            print(f"The server's first start took {time.perf_counter() - start:.0f} s.")
            invites = [timed(partial(call, root, "invite", f"{way}@example.org")) for way, call in WAYS.items()]
            print(f"| Job | {' | '.join(WAYS)} |\n|---|---|---|")
            print(f"| `annotate invite` | {' | '.join(f'{seconds:.2f}' for seconds in invites)} |")
            for size in options.sizes:
                compare(root, LabelStudio(base_url=login.url, api_key=login.token, timeout=600), size, options.loop)


if __name__ == "__main__":
    main()
