"""Ultralytics' trainer, on the fast path or the ordinary one. Import it only in a child process."""

import traceback
from collections import deque
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from ultralytics.cfg import DEFAULT_CFG_DICT
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils import RANK

from gunset.baselines.scheduling import OUT_OF_MEMORY
from gunset.baselines.settings import BaselineSettings
from gunset.baselines.yolo import weights  # noqa: F401  # Its patches are needed wherever a trainer runs.
from gunset.baselines.yolo.environment import use_every_thread
from gunset.baselines.yolo.loader import MosaicLoader
from gunset.baselines.yolo.step import Step
from gunset.baselines.yolo.validation import QuickValidator, ValLoader
from gunset.core.devices import FAST_GPU, has_cpu_bfloat16, wants_fast_gpu
from gunset.core.errors import GunsetError
from gunset.evaluation.distortions.conditions import reference_size
from gunset.evaluation.distortions.tensor_canvas import distort_at_random

# What the fast path follows. With any other argument off its default, the ordinary path is taken.
_COVERED = {
    *("optimizer", "lr0", "lrf", "cos_lr", "momentum", "weight_decay", "nbs", "freeze", "cls_remap", "fraction"),
    *("warmup_epochs", "warmup_momentum", "warmup_bias_lr", "patience", "time", "save_period", "max_det"),
    *("box", "cls", "dfl", "cls_pw", "hsv_h", "hsv_s", "hsv_v", "degrees", "translate", "scale", "shear"),
    *("flipud", "fliplr", "mosaic", "close_mosaic", "amp", "compile", "cache", "workers", "deterministic", "verbose"),
}
# Compiling takes about 20 s, and saves 2 ms on a batch of 16 at 640 px.
_PIXELS_THAT_PAY_FOR_COMPILING = 10_000 * 16 * 640**2
_SHARE_FOR_IMAGES = 0.4  # Of the memory that is free for this run.
_STEPS_AHEAD = 3


def reason_for_ordinary_path(settings: BaselineSettings, device: str) -> str | None:
    """Return why the fast path does not cover this run, or None if it does."""
    options = settings.options
    others = [name for name, value in options.items() if name not in _COVERED and value != DEFAULT_CFG_DICT.get(name)]
    reasons = {
        "plain is set": settings.plain,
        f"it sets {', '.join(others)}": others,
        "it runs in float16": options.get("amp") in (True, "fp16"),
        "it runs on several GPUs": "," in device,
        f"it runs on {device}": device in ("cpu", "mps"),
        f"{FAST_GPU} is not set": not wants_fast_gpu(),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def configured(trainer: type, settings: BaselineSettings, sharers: int) -> type:
    """Ultralytics makes the trainer itself, and again in the process of each GPU, so its class carries these."""
    return type(trainer.__name__, (trainer,), {"settings": settings, "sharers": sharers})


class OrdinaryTrainer(DetectionTrainer):
    settings: BaselineSettings
    sharers: int  # How many runs are on its device.

    def describe_path(self) -> str:
        return f"ordinary, as {reason_for_ordinary_path(self.settings, str(self.args.device))}"

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self.settings.train_under != "none":
            images = batch["img"].to(self.device, non_blocking=self.device.type == "cuda").permute(0, 2, 3, 1)
            batch["img"] = self._distort(images.contiguous()).permute(0, 3, 1, 2).contiguous()
        return super().preprocess_batch(batch)

    def final_eval(self) -> None:
        """gunset scores the best checkpoint itself."""

    def _setup_train(self) -> None:
        super()._setup_train()
        if self.device.type == "cpu":
            _speed_up_on_cpu(self.model)

    def _build_train_pipeline(self) -> None:
        if self.sharers > 1 and self.optimizer is not None:  # Ultralytics has halved the batch.
            raise GunsetError(f"The GPU ran {OUT_OF_MEMORY} beside other runs.")
        super()._build_train_pipeline()

    def _model_train(self) -> None:
        super()._model_train()
        self._rng = np.random.default_rng([self.args.seed, self.epoch, 1 + max(0, RANK)])

    def _distort(self, images: Any) -> Any:
        return distort_at_random(images, self.settings.train_under, reference_size([self.args.imgsz]), self._rng)


class FastTrainer(OrdinaryTrainer):
    """Keeps Ultralytics' loop, optimizer and checkpoints, and replaces how a batch is made and learnt from."""

    def describe_path(self) -> str:
        ways = {"compiled": self._compiles, "decoding in each epoch": not self.train_loader.keeps_images}
        return ", ".join(["fast", *(way for way, holds in ways.items() if holds)])

    def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> Any:
        if self.device.type == "cuda":
            free_bytes, all_bytes = torch.cuda.mem_get_info(self.device)
        else:
            free_bytes = all_bytes = psutil.virtual_memory().available
        room_bytes = int(_SHARE_FOR_IMAGES * min(free_bytes, all_bytes / self.sharers))
        if mode != "train":
            return ValLoader(self.build_dataset(dataset_path, mode, batch_size), self.device, room_bytes // 4)
        dataset = self.build_dataset(dataset_path, mode, batch_size)
        dataset.augment = False  # Else it would keep recent images for mosaics of its own.
        self._step: Step | None = None
        self._pending: deque[tuple[Any, Any]] = deque()
        return MosaicLoader(dataset, self.args, batch_size, self.device, room_bytes)

    def get_validator(self) -> QuickValidator:
        return QuickValidator(self.test_loader, self.save_dir, self.args)

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        return batch if self.settings.train_under == "none" else batch | {"img": self._distort(batch["img"])}

    def _setup_train(self) -> None:
        self.args.cache = self.args.compile = False  # It does both in its own way.
        super()._setup_train()
        # Its kernels for scatter cannot be replayed, and nothing here needs them to repeat itself.
        torch.use_deterministic_algorithms(False)
        self.model.criterion = getattr(self.model, "criterion", None) or self.model.init_criterion()
        self.model.loss = lambda batch: self._learn(batch)  # A bound method would bring the trainer into each copy.
        self.optimizer.zero_grad = partial(self.optimizer.zero_grad, set_to_none=False)
        pixels = (self.epochs - self.start_epoch) * len(self.train_loader.sampler) * self.args.imgsz**2
        pays = self.device.type == "cuda" and pixels >= _PIXELS_THAT_PAY_FOR_COMPILING
        self._compiles = bool(self.settings.options.get("compile", pays)) and _can_compile(self.device)

    def _model_train(self) -> None:
        super()._model_train()
        self.train_loader.epoch = self.epoch

    def _load_checkpoint_state(self, ckpt: dict[str, Any]) -> None:
        super()._load_checkpoint_state(ckpt)
        vars(self.ema.ema).pop("loss", None)  # After a NaN, it is copied from the model anew.

    def _learn(self, batch: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Add the batch's gradients, and return a loss that is only for the log and the check for NaN."""
        if self._step is None:  # Here, Ultralytics answers a lack of memory with a smaller batch.
            self._step = self._first_step()
        parts = self._step(batch["img"], batch["targets"])
        if parts.is_cuda:
            # Reading this step's loss would leave the GPU idle while the next is prepared, so an earlier one is read.
            self._pending.append((parts.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()))
            parts, copied = self._pending.popleft() if len(self._pending) > _STEPS_AHEAD else self._pending[0]
            copied.synchronize()
        return parts.clone().requires_grad_(), dict(zip(self._step.names, parts, strict=True))

    def _first_step(self) -> Step:
        step = Step(self.model, self.args.imgsz, self.amp)
        if self._compiles:
            self.train_loader.warp = torch.compile(self.train_loader.warp, dynamic=False)
            for loss in step.losses:
                loss.compile()
        return step


def _speed_up_on_cpu(model: Any) -> None:
    """Use channels-last and, where the processor has it, bfloat16. Together they halve the time of a step."""
    use_every_thread()
    model.to(memory_format=torch.channels_last)
    if not has_cpu_bfloat16():
        return
    predict = model.predict

    def predict_in_bfloat16(images: Any, *arguments: Any, **options: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            output = predict(images.contiguous(memory_format=torch.channels_last), *arguments, **options)
        # The loss needs full precision to tell boxes apart.
        return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.float, output)

    model.predict = predict_in_bfloat16


def _can_compile(device: Any) -> bool:
    try:
        torch.compile(lambda x: x + 1)(torch.zeros(2, device=device))
    except Exception:  # It needs Triton, a recent GPU and a C compiler.
        traceback.print_exc()
        return False
    return True
