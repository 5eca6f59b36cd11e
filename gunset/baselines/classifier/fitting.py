"""The child process that trains a classifier."""

import math
import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gunset.baselines.classifier.model import logits_of, open_device, save
from gunset.baselines.classifier.networks import build_network, folded, load_imagenet, measure_norms
from gunset.baselines.classifier.samples import BACKGROUND, Samples, vary
from gunset.baselines.classifier.scores import confusion_matrix, losses, rates
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo.checkpoints import WEIGHTS
from gunset.core.devices import fastest_layout
from gunset.core.errors import GunsetError
from gunset.evaluation.intervals import known, mean_of_known

_RATE, _PRETRAINED_RATE, _WARM_UP = 0.002, 0.0002, 0.1
_BACKGROUND_PER_OBJECT = 2
_NORM_BATCHES = 16


def fit(task: tuple[BaselineSettings, list[str], Samples, Samples, Path], send: Callable[[Any], None]) -> None:
    """Send the number of steps, then a count of steps as they finish, then the run's record."""
    settings, classes, train, val, folder = task
    last = train.path.with_name("last.pt")
    trainer = _Trainer(settings, classes, train)
    history: dict[str, Any] = {"epochs": [], "training_s": 0.0}
    if last.exists():
        history = torch.load(last, map_location="cpu", weights_only=True)
        trainer.network.load_state_dict(history.pop("network"))
        trainer.optimizer.load_state_dict(history.pop("optimizer"))
    elif settings.pretrained:
        load_imagenet(trainer.network, settings.model)
    epochs = history["epochs"]
    send(settings.epochs * trainer.steps)
    send(len(epochs) * trainer.steps)
    while len(epochs) < settings.epochs:
        start = time.perf_counter()
        figures = trainer.run_epoch(len(epochs), send)
        network = folded(trainer.network)
        with trainer.fast_arithmetic():
            figures |= _val_figures(logits_of(network, val.crops(), trainer.device), val.targets(classes))
        if not math.isfinite(figures["train_loss"] + figures["val_loss"]):
            raise GunsetError(f"Training diverged in epoch {len(epochs) + 1}; lower the option lr0.")
        epochs.append(figures)
        if max(epochs, key=lambda epoch: (epoch["val_accuracy"], -epoch["val_loss"])) is figures:
            history["best"] = {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
            history["best_epoch"] = len(epochs)
        history["training_s"] += time.perf_counter() - start
        save(history | {"network": trainer.network.state_dict(), "optimizer": trainer.optimizer.state_dict()}, last)
    facts = {"kind": "classifier", "model": settings.model, "imgsz": settings.imgsz, "classes": classes}
    save(facts | {"state": history["best"]}, folder / WEIGHTS)
    send(
        {
            "parameters": sum(tensor.numel() for tensor in folded(trainer.network.eval()).parameters()),
            "best_epoch": history["best_epoch"],
            "training_s": round(history["training_s"], 1),
            **{f"{name}_by_epoch": [epoch[name] for epoch in epochs] for name in epochs[0]},
            "hardware": trainer.hardware,
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("gunset", "torch", "torchvision")},
        }
    )


class _Trainer:
    def __init__(self, settings: BaselineSettings, classes: list[str], samples: Samples) -> None:
        self.settings, self.crops, self.targets = settings, samples.crops(), samples.targets(classes)
        self.device, self.hardware = open_device(settings.device)
        torch.manual_seed(settings.seed)
        network = build_network(settings.model, settings.imgsz, len(classes), normalised=not settings.pretrained)
        self.network = network.to(self.device, memory_format=fastest_layout(self.device))
        self.rate = float(settings.options.get("lr0", _PRETRAINED_RATE if settings.pretrained else _RATE))
        self.optimizer = torch.optim.Adamax(self.network.parameters(), self.rate)
        is_background = np.array(samples.labels) == BACKGROUND
        self.objects, self.background = np.flatnonzero(~is_background), np.flatnonzero(is_background)
        self.background_count = min(len(self.background), _BACKGROUND_PER_OBJECT * len(self.objects))
        self.steps = math.ceil((len(self.objects) + self.background_count) / settings.batch)

    def run_epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, Any]:
        # Each epoch has its own seed, so a resumed run ends with the same weights as an unbroken one.
        rng = np.random.default_rng([self.settings.seed, epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        order = rng.permutation(np.r_[self.objects, rng.permutation(self.background)[: self.background_count]])
        self.network.train()
        batches, logits = np.array_split(order, self.steps), []
        for step, batch in enumerate(batches, start=epoch * self.steps):
            done = (step + 0.5) / (self.settings.epochs * self.steps)
            self.optimizer.param_groups[0]["lr"] = self.rate * min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
            with self.fast_arithmetic():
                output = self.network(torch.from_numpy(vary(self.crops[batch], rng)).to(self.device)).float()
            self.optimizer.zero_grad()
            torch.nn.functional.cross_entropy(output, torch.from_numpy(self.targets[batch]).to(self.device)).backward()
            self.optimizer.step()
            logits.append(output.detach())
            advance(1)
        with self.fast_arithmetic():
            plain = (torch.tensor(self.crops[batch], device=self.device) for batch in batches[:_NORM_BATCHES])
            measure_norms(self.network, plain)
        return _figures("train", torch.cat(logits).cpu().numpy(), self.targets[order])

    def fast_arithmetic(self) -> Any:
        """Return a context that uses bfloat16 where the hardware has it."""
        if self.device.type == "cuda":
            return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(including_emulation=False))
        return torch.autocast(
            "cpu", torch.bfloat16, self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        )


def _figures(split: str, logits: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    return {
        f"{split}_loss": float(losses(logits, truth).mean()),
        f"{split}_accuracy": float((logits.argmax(axis=1) == truth).mean()),
    }


def _val_figures(logits: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    logits, truth = logits[truth >= 0], truth[truth >= 0]  # A class that train lacks favours no epoch.
    by_class = rates(confusion_matrix(truth, logits.argmax(axis=1), logits.shape[1]))
    return _figures("val", logits, truth) | {f"val_{name}": known(mean_of_known(own)) for name, own in by_class.items()}
