"""Time each command, and its Python function, beside a peer.

    python benchmarks/commands.py PHOTOGRAPHS [--sizes 100 2000] [--seed N] [--only audit split]

The images are collages of the photographs; another seed gives others. Each way runs in a new process, with cold
caches. The command is timed whole, against the peer's whole script. The function is timed after its import,
against the peer's work after its imports.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from inputs import inputs
from peers import TRAINING
from timing import GUNSET, SHARED, run_timed

PEERS = Path(__file__).resolve().with_name("peers.py")
RECIPE = """
datasets:
  guns: {classes: [pistol, rifle], sources: [{import: ../data, licence: CC0-1.0}]}
  waiting: {classes: [pistol, rifle], sources: [{import: ../data, unlabelled: [rifle]}]}
"""
DATA, WEIGHTS = "../data", "run/weights.pt"
SEARCH = "orb_search" if SHARED.is_dir() else "cleanvision_duplicates"


class Case(NamedTuple):
    command: str
    arguments: list[str]
    options: dict
    peer: str | None  # Empty where there is none, and None for a step that only prepares for later ones.
    note: str = ""


def cases(address, first):
    """In their order, as later ones use what earlier ones made. `first` and the next are two images' numbers."""
    polite = {"delay_seconds": 0}
    return [
        Case("read", [DATA], {}, "supervision_read"),
        Case("audit", [DATA], {"out": "audit.html"}, "cleanvision"),
        Case("clean", [DATA, "cleaned"], {}, "cleanvision"),
        Case("convert", [DATA, "converted"], {"to": "yolo"}, "supervision_export"),
        Case("dedup", [DATA], {"csv": "copies.csv"}, SEARCH),
        Case("split", [DATA], {"out": "split"}, SEARCH),
        Case("crawl", [address, "crawled"], polite | {"depth": 1}, "scrapy_images"),
        Case("frames", ["../video.mp4", "frames"], {}, "opencv_frames"),
        Case("frames", ["../video.mp4", "keyframes"], {"keyframes": True}, "opencv_frames", " --keyframes"),
        Case("distort", [DATA, "blurred"], {"condition": "blur-9"}, "opencv_blur"),
        Case(
            "train",
            ["split", "run"],
            {"model": "yolov8n", "pretrained": False, "suite": "none"} | TRAINING,
            "ultralytics_train",
        ),
        Case("evaluate", [DATA], {"model": WEIGHTS, "split": "train"}, "ultralytics_val"),
        Case("predict", [f"{DATA}/images"], {"model": WEIGHTS}, "ultralytics_predict"),
        Case("init", ["fresh"], {}, ""),
        Case("build", ["guns"], {}, "cleanvision_and_supervision"),
        Case("build", ["guns"], {}, "", ", nothing due"),
        Case("status", ["guns"], {}, ""),
        Case("export", ["guns", "export"], {}, "supervision_export"),
        Case("publish", ["guns", "release"], {}, "supervision_release"),
        Case("verify", ["release"], {}, "sha256_loop"),
        Case("diff", ["release", "export"], {}, "supervision_diff"),
        Case("publish", ["guns", "links"], {"links_only": True}, None),
        Case("rebuild", ["links", "rebuilt"], polite | {"private_hosts": ["127.0.0.1"]}, "scrapy_images"),
        Case("mark", ["guns", f"{first:07}.jpg"], {"reject": True}, ""),
        Case("build", ["waiting"], {}, None),
        Case("label", ["waiting", "export"], {"model_labelled": True, "empty": "negative"}, "supervision_read"),
        Case("label", ["waiting"], {"undo": True}, None),
        Case("annotate accept", ["waiting"], {"model": WEIGHTS, "min_score": 0.01}, "ultralytics_predict"),
        Case("remove", [f"{first + 1:07}.jpg"], {"yes": True}, "cleanvision_duplicates"),
    ]


def flags(options):
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        else:
            yield from (f"--{flag}={each}" for each in (value if isinstance(value, list) else [value]))


def in_script(folder, *arguments):
    """Return the seconds of the whole script, and of its work alone."""
    timed = run_timed(sys.executable, PEERS, arguments[0], *map(json.dumps, arguments[1:]), cwd=folder)
    return timed, float(timed.output.split()[-1])


def measure(case, root):
    """Return a row of the table, or None."""
    name, arguments, options = case[:3]
    command = name != "read" and run_timed(GUNSET, *name.split(), *arguments, *flags(options), cwd=root / "cli")
    _, twin_s = in_script(root / "python", "twin", name.replace(" ", "_"), arguments, options)
    if case.peer is None:
        return None
    if not case.peer:
        return [f"`{name}`{case.note}", "", f"{command.wall_s:.2f}", f"{command.cpu_s:.2f}", f"{twin_s:.2f}"]
    peer, work_s = in_script(root / "peer", case.peer)

    def beside(ours, theirs):
        return f"{ours:.2f} / {theirs:.2f} = {theirs / ours:.1f}×"

    whole = [beside(command.wall_s, peer.wall_s), beside(command.cpu_s, peer.cpu_s)] if command else ["", ""]
    return [f"`{name}`{case.note}", f"`{case.peer}`", *whole, beside(twin_s, work_s)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="Include those that make their input.")
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name, inputs(options.photographs, Path(name), size, options.seed) as made:
            for way in ("cli", "python", "peer"):
                Path(name, way).mkdir()
                Path(name, way, "datasets.yaml").write_text(RECIPE)
            print(f"\n{size:,} images. Seconds, as gunset / peer = how many times as fast.\n")
            print("| Job | Peer | Command | Its CPU | Python |\n|---|---|---|---|---|")
            for case in cases(*made):
                if case.command in (options.only or [case.command]) and (row := measure(case, Path(name))):
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
