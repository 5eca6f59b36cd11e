"""Times `annotate push` and `pull` against a real Label Studio, beside a loop of one SDK call for each task.

python benchmarks/annotate.py [--pictures 5000] [--loop 5000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from label_studio_sdk import LabelStudio
from PIL import Image

import gunset
from gunset.annotation.form import make_form
from gunset.workspace.init import create_workspace

BOX = {
    "id": "drawn",
    "type": "rectanglelabels",
    "from_name": "box",
    "to_name": "image",
    "original_width": 640,
    "original_height": 480,
    "value": {"x": 10, "y": 20, "width": 30, "height": 40, "rotation": 0, "rectanglelabels": ["gun"]},
}


def timed(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def make_workspace(root: Path, pictures: int) -> None:
    (root / "pictures").mkdir()
    rng = np.random.default_rng(0)
    for number in range(pictures):
        patches = Image.fromarray(rng.integers(0, 256, (30, 40, 3), dtype=np.uint8))
        patches.resize((640, 480), Image.Resampling.BICUBIC).save(root / f"pictures/{number}.jpg")
    create_workspace(root, {"datasets": {"guns": {"classes": ["gun"], "sources": [{"import": "pictures"}]}}})
    gunset.build("guns", workspace=root)


def answer_all(sdk: LabelStudio, project: int) -> None:
    """Put the tasks back with a scripted answer each, which is far quicker than submitting them one by one."""
    tasks = sdk.projects.exports.as_json(project)
    sdk.tasks.delete_all_tasks(project)
    answered: Any = [{"data": task["data"], "annotations": [{"result": [BOX], "lead_time": 5}]} for task in tasks]
    sdk.projects.import_tasks(project, request=answered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=5000)
    parser.add_argument("--loop", type=int, default=5000, help="tasks in the loop; its time is scaled to all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        make_workspace(root, options.pictures)

        def command(verb: str) -> None:
            program = Path(sys.executable).with_name("gunset")
            subprocess.run([program, "annotate", verb, "guns"], cwd=root, check=True)

        with gunset.annotate_serve(port=0, workspace=root) as (login, _, _):
            sdk = LabelStudio(base_url=login.url, api_key=login.token, timeout=600)
            ours = {"push": timed(lambda: command("push"))}
            [project] = [found.id for found in sdk.projects.list()]
            answer_all(sdk, project)
            ours["pull"] = timed(lambda: command("pull"))
            assert gunset.status("guns", workspace=root)["images"]["labelled"] == options.pictures

            tasks = sdk.projects.exports.as_json(project)[: options.loop]
            plain = sdk.projects.create(title="loop", label_config=make_form(["gun"])).id
            loops = {
                "push": timed(lambda: [sdk.tasks.create(project=plain, data=task["data"]) for task in tasks]),
                "pull": timed(lambda: [sdk.tasks.get(task["id"]) for task in tasks]),
            }
    for verb, seconds in ours.items():
        loop_s = loops[verb] * options.pictures / len(tasks)
        print(f"{verb}: {seconds:.1f} s; loop {loop_s:.0f} s, from {len(tasks):,} tasks; {loop_s / seconds:.1f}x")


if __name__ == "__main__":
    main()
