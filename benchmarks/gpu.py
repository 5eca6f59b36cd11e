"""Train on a quarter of guns-knives-yolo, then time the 17 conditions with those weights against the peer.

    python benchmarks/gpu.py

It needs ../shared and a CUDA card, and downloads nothing. `--device cpu --every 100 --epochs 1` tries its steps.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from robustness import REAL, compare, copy_part
from timing import GUNSET, run_timed

# Settings under which a nano model learns from scratch in few epochs.
OPTIONS = {"optimizer": "AdamW", "lr0": 0.002, "warmup_epochs": 1, "mosaic": 0, "scale": 0.3, "nbs": 32, "cache": "ram"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="0")
    parser.add_argument("--every", type=int, default=4, help="Train on one picture in this many.")
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--sets", nargs="*", choices=["real", "720p"], default=["real", "720p"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for split in ("train", "test"):
            copy_part(REAL.with_name(split), scratch / "data" / split, arguments.every)
        _, wall_s, output = run_timed(
            *(GUNSET, "train", scratch / "data", scratch / "run", "--classes", "knife,pistol", "--json"),
            *("--model", "yolov8n", "--no-pretrained", "--imgsz", 224, "--batch", 32, "--suite", "none"),
            *("--epochs", arguments.epochs, "--device", arguments.device),
            *(f"--option={key}={value}" for key, value in OPTIONS.items()),
            cache=scratch / "cache",
        )
        run = json.loads(output)
        print(
            f"{run['hardware']}: {arguments.epochs} epochs on {run['trained_on']['train']} pictures in {wall_s:.0f} s"
        )
        print(f"  AP50 {run['conditions']['clean']['ap50']:.3f}, latency {run['latency_ms']} ms", flush=True)
        met = [compare(name, scratch / "run/weights.pt", scratch) for name in arguments.sets]
    sys.exit(0 if all(met) else "A target was missed.")
