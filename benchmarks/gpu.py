"""Time training and the 17 conditions on a GPU beside their peers, and exit with 1 if a target is missed.

    python benchmarks/gpu.py [--parts epoch seeds conditions]

It needs ../shared and a CUDA card, and downloads nothing. Times are of whole commands from cold caches, or else of
epochs as each trainer logs them. `--device cpu --every 40 --imgsz 64 --epochs 2` tries its steps.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, median

from robustness import REAL, copy_part
from timing import GUNSET, run_timed

CLASSES, SEEDS = ["knife", "pistol"], 3
LEAST_EPOCH_SPEED_UP, LEAST_SHARE_OF_NETWORK, MOST_AP50_GAP = 4, 1 / 3, 0.003


def peer_training(out, data, options):
    """Ultralytics at its fastest here: images in memory, a worker for each core, and no deterministic kernels."""
    from ultralytics import YOLO

    fastest = {"cache": "ram", "workers": os.cpu_count(), "deterministic": False, "plots": False, "augmentations": []}
    fastest["amp"] = options["device"] != "cpu" and "bf16"
    model, times = YOLO("yolo11n.yaml"), []
    model.add_callback("on_model_save", lambda trainer: times.append(time.time() - trainer.epoch_time_start))
    model.train(data=f"{data}/data.yaml", save_dir=out, pretrained=False, **fastest | options)
    return times


def network_alone(weights, device, shape):
    """Return the views a second of the fused network in float16, at its best batch, on pixels that are there."""
    import torch
    from ultralytics import YOLO

    there = {"device": "cpu"} if device == "cpu" else {"device": f"cuda:{device}", "dtype": torch.float16}
    network, rates = YOLO(weights).model.fuse().eval().to(**there, memory_format=torch.channels_last), []
    for size in (64, 256):
        batch = torch.rand(size, 3, *shape, **there).contiguous(memory_format=torch.channels_last)
        for rounds in (2, 10):
            start = time.perf_counter()
            with torch.inference_mode():
                [network(batch)[0] for _ in range(rounds)][-1].sum().item()
        rates.append(rounds * size / (time.perf_counter() - start))
    return max(rates)


class Benchmark:
    def __init__(self, scratch, arguments):
        self.scratch, self.device, self.epochs = scratch, arguments.device, arguments.epochs
        self.data, self.imgsz, self.every = scratch / "data", arguments.imgsz, arguments.every
        for split in ("train", "test"):
            copy_part(REAL.with_name(split), self.data / split, self.every, (self.imgsz,) * 2)
        # Both trainers get the same val, of a tenth of train.
        for kind in ("images", "labels"):
            (self.data / "val" / kind).mkdir(parents=True)
            for path in sorted((self.data / "train" / kind).iterdir(), key=lambda path: path.stem)[::10]:
                shutil.move(path, self.data / "val" / kind)
        folders = {split: f"{split}/images" for split in ("train", "val", "test")}
        (self.data / "data.yaml").write_text(json.dumps(folders | {"names": CLASSES}))
        (scratch / "Ultralytics").mkdir()
        (scratch / "Ultralytics/Arial.ttf").touch()  # Else the peer downloads it.
        os.environ.update(YOLO_CONFIG_DIR=str(scratch), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", GUNSET_FAST_GPU="1")
        os.environ.update(TRITON_CACHE_DIR=str(scratch / "triton"), TORCHINDUCTOR_CACHE_DIR=str(scratch / "inductor"))

    def call(self, function, *arguments):
        """Return the wall time and the result of one of this file's functions, in a process of its own."""
        timed = run_timed(sys.executable, __file__, "--call", json.dumps([function.__name__, *arguments], default=str))
        return timed.wall_s, json.loads(timed.output.splitlines()[-1])

    def gunset(self, *command):
        timed = run_timed(GUNSET, *command, "--device", self.device, "--json")
        return timed.wall_s, json.loads(timed.output)

    def train(self, name, epochs, *more):
        options = "--no-pretrained", "--imgsz", self.imgsz, "--epochs", epochs, "--suite", "none"
        return self.gunset("train", self.data, self.scratch / name, *options, *more)

    def train_peer(self, name, **options):
        options |= {"device": self.device, "imgsz": self.imgsz}
        return self.call(peer_training, self.scratch / name, self.data, options)

    def epoch(self):
        """Three epochs with mosaics, which are most of a long run. The first holds each side's warming up."""
        peer_s, peer_epochs = self.train_peer("peer", epochs=3, close_mosaic=0)
        own_s, run = self.train("short", 3, "--option=close_mosaic=0")
        _, compiled = self.train("compiled", 3, "--option=close_mosaic=0", "--option=compile=true")
        theirs, ours, quickest = (median(times[1:]) for times in (peer_epochs, run["epoch_s"], compiled["epoch_s"]))
        print(f"{run['hardware']}: {run['trained_on']['train']:,} images, on the path '{run['training_path']}'")
        print(f"An epoch: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x")
        cost_s = compiled["epoch_s"][0] - run["epoch_s"][0]
        print(f"  '{compiled['training_path']}': {quickest:.2f} s, {theirs / quickest:.1f}x, after {cost_s:.0f} s more")
        print(f"Three epochs: {own_s:.1f} s against {peer_s:.1f} s, {peer_s / own_s:.1f}x")
        return {"an epoch": theirs / ours >= LEAST_EPOCH_SPEED_UP, "three epochs": own_s <= peer_s}

    def seeds(self):
        """Each side trains its seeds at once, and gunset scores them all."""
        closing = self.epochs // 3
        own_s, first = self.train("seeds", self.epochs, "--seeds", SEEDS, f"--option=close_mosaic={closing}")
        options = {"epochs": self.epochs, "close_mosaic": closing, "workers": max(1, os.cpu_count() // SEEDS)}
        with ThreadPoolExecutor(SEEDS) as pool:
            runs = pool.map(lambda seed: self.train_peer(f"peer{seed}", seed=seed, **options), range(SEEDS))
            peer_s = max(wall_s for wall_s, _ in runs)
        models = [f"--model={self.scratch}/peer{seed}/weights/best.pt" for seed in range(SEEDS)]
        _, peer = self.gunset("evaluate", self.data, *models, "--fusion", "none")
        ours, theirs = ([run["conditions"]["clean"]["ap50"] for run in (own, *own["others"])] for own in (first, peer))
        print(f"{SEEDS} seeds of {self.epochs} epochs at once: {own_s:.0f} s against {peer_s:.0f} s")
        for name, scores in (("gunset", ours), ("Ultralytics", theirs)):
            print(f"  AP50 of {name}: {', '.join(f'{score:.3f}' for score in scores)}; mean {fmean(scores):.3f}")
        return {"AP50": fmean(theirs) - fmean(ours) <= max(theirs) - min(theirs)}

    def conditions(self):
        weights = self.scratch / "seeds/seed0/weights.pt"
        if not weights.exists():
            self.train("seeds/seed0", self.epochs)
        split = copy_part(REAL.with_name("train"), self.scratch / "720p/test", self.every, (1280, 720))
        command = "evaluate", split, "--classes", ",".join(CLASSES), "--model", weights, "--robustness"
        (own_s, fast), (plain_s, plain) = self.gunset(*command), self.gunset(*command, "--plain")
        _, alone = self.call(network_alone, weights, self.device, [-(-self.imgsz * 9 // 16 // 32) * 32, self.imgsz])
        rate = fast["pictures"] * len(fast["conditions"]) / own_s
        gap = max(abs(own["ap50"] - plain["conditions"][name]["ap50"]) for name, own in fast["conditions"].items())
        print(f"17 conditions on {fast['pictures']:,} images of 720p: {own_s:.1f} s; with --plain {plain_s:.1f} s")
        print(f"  {rate:,.0f} views a second, {rate / alone:.2f} of the network's {alone:,.0f}")
        print(
            f"  largest gap in AP50 to --plain {gap:.4f}, at a clean AP50 of {fast['conditions']['clean']['ap50']:.3f}"
        )
        return {"the conditions' speed": rate >= LEAST_SHARE_OF_NETWORK * alone, "their AP50": gap <= MOST_AP50_GAP}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["epoch", "seeds", "conditions"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", default="0")
    parser.add_argument("--every", type=int, default=1, help="Use one image in this many.")
    parser.add_argument("--imgsz", type=int, default=640)
    parser.add_argument("--epochs", type=int, default=10, help="Of the runs whose AP50 is compared.")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.call:
        print("\n" + json.dumps(globals()[given.call[0]](*given.call[1:])))
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), given)
        missed = [name for part in given.parts for name, met in getattr(benchmark, part)().items() if not met]
    sys.exit(f"Missed: {', '.join(missed)}." if missed else 0)
