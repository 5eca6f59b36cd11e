"""Callbacks that make a training run safe to kill. They can be pickled, as training on several GPUs needs."""

import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

import psutil

from gunset.core.errors import GunsetError
from gunset.core.files import write_atomically

WEIGHTS, RECORD = "weights.pt", "run.json"


def close_run(folder: Path) -> dict[str, Any]:
    """Clear away what a finished run needed only while it trained, and return its record."""
    for scratch in ("data", "ultralytics"):
        shutil.rmtree(folder / scratch, ignore_errors=True)
    return json.loads((folder / RECORD).read_bytes())


class Checkpoints:
    def __init__(self, folder: Path, sizes: dict[str, int]) -> None:
        self.folder, self.sizes, self.owner = folder, sizes, os.getpid()
        self.scratch = folder / "ultralytics"
        self.last, self.best = self.scratch / "whole-last.pt", self.scratch / "whole-best.pt"
        self.finished, self._notes = self.scratch / "finished", self.scratch / "notes.json"

    def watch(self, model: Any) -> None:
        model.add_callback("on_train_start", self.count_images)
        model.add_callback("on_train_batch_end", self.stop_if_orphaned)
        model.add_callback("on_model_save", self.take_notes)
        model.add_callback("on_model_save", self.keep_whole_copies)

    def notes(self) -> dict[str, Any]:
        """Return what only the trainer knew: its `batch`, its `training_path` and the time of each epoch."""
        return json.loads(self._notes.read_bytes()) if self._notes.exists() else {}

    def take_notes(self, trainer: Any) -> None:
        times = [*self.notes().get("epoch_s", [])[: trainer.epoch], round(time.time() - trainer.epoch_time_start, 2)]
        notes = {"batch": trainer.batch_size, "training_path": trainer.describe_path(), "epoch_s": times}
        write_atomically(self._notes, json.dumps(notes).encode())

    def count_images(self, trainer: Any) -> None:
        # Ultralytics drops an image that it dislikes with only a line in the log.
        loaded = {"train": len(trainer.train_loader.dataset), "val": len(trainer.test_loader.dataset)}
        if loaded != self.sizes and trainer.args.fraction == 1:
            raise GunsetError(
                f"Ultralytics skipped some images: it loaded {loaded} and not {self.sizes}; "
                f"{self.folder / 'train.log'} names those to replace."
            )

    def stop_if_orphaned(self, trainer: Any) -> None:
        # Each GPU's process would otherwise outlive a kill, and go on writing beside the next run.
        if not psutil.pid_exists(self.owner):
            raise SystemExit(1)

    def keep_whole_copies(self, trainer: Any) -> None:
        # Ultralytics rewrites its checkpoints in place, so a kill could leave half of one.
        if trainer.best_fitness == trainer.fitness:
            write_atomically(self.best, trainer.best.read_bytes())
        if trainer.stop:
            self.finished.touch()
        write_atomically(self.last, trainer.last.read_bytes())
