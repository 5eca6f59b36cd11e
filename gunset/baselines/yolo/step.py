"""A training step that a GPU replays, with no Python between its kernels. Import it only in a child process."""

import copy
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from ultralytics.nn.modules import Conv

from gunset.baselines.yolo.loss import HeadLoss
from gunset.core.errors import GunsetError


class Replayed:
    """A function of tensors that is run once for each shape, and from then on replayed as a CUDA graph.

    What it returns is overwritten by the next call.
    """

    def __init__(self, function: Callable[..., Any], stream: Any, memory: Any) -> None:
        self._function, self._stream, self._memory = function, stream, memory
        self._graphs: dict[tuple[Any, ...], tuple[Any, list[Any], Any] | None] = {}

    def __call__(self, *tensors: Any) -> Any:
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._graphs:  # Libraries choose and load their kernels in this run.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(*tensors)
            torch.cuda.current_stream().wait_stream(self._stream)
            self._graphs[shapes] = None
            return result
        graph, inputs, result = self._graphs[shapes] = self._graphs[shapes] or self._record(tensors)
        for recorded, tensor in zip(inputs, tensors, strict=True):
            recorded.copy_(tensor)
        graph.replay()
        return result

    def _record(self, tensors: tuple[Any, ...]) -> tuple[Any, list[Any], Any]:
        graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
        try:
            with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                return graph, inputs, self._function(*inputs)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:  # As from a custom layer that waits for the GPU.
            cause = str(error).splitlines()[0]
            raise GunsetError(f"This model cannot be replayed as a CUDA graph ({cause}); add --plain.") from error


class Step:
    """Adds a batch's gradients to the model's, which must from then on be zeroed in place.

    The network and the loss are replayed apart, so that a batch with more boxes costs only another graph of the loss.
    """

    def __init__(self, model: Any, side_px: int, bfloat16: bool) -> None:
        self._criterion, self._bfloat16 = model.criterion, bfloat16
        # A copy on the same tensors can be changed for speed, while what is saved stays plain Ultralytics.
        shared = [*model.parameters(), *model.buffers(), model.criterion]
        self._network = copy.deepcopy(model, {id(each): each for each in shared})
        _speed_up(self._network)
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._heads = [name for name in ("one2many", "one2one") if hasattr(model.criterion, name)]
        criteria = [getattr(model.criterion, name) for name in self._heads] or [model.criterion]
        self.losses, self.names = [HeadLoss(each, side_px) for each in criteria], criteria[0].loss_names
        self._shares = self._weights[0].new_ones(len(criteria))
        self._outputs: list[Any] = []
        self._stages: list[Callable[..., Any]] = [self._forward, self._loss, self._backward]
        if self._shares.is_cuda:
            # The loss runs while the network's memory is in use, so it cannot share it.
            stream, network, loss = torch.cuda.Stream(), torch.cuda.graph_pool_handle(), torch.cuda.graph_pool_handle()
            pools = (network, loss, network)
            self._stages = [Replayed(stage, stream, pool) for stage, pool in zip(self._stages, pools, strict=True)]

    def __call__(self, images: Any, targets: Any) -> Any:
        """Return the parts of the loss that Ultralytics logs, for RGB bytes and padded targets."""
        if self._heads:  # Ultralytics shifts the weight from one head to the other after each epoch.
            self._shares[0].fill_(self._criterion.o2m)
            self._shares[1].fill_(self._criterion.o2o)
        forward, loss, backward = self._stages
        with torch.autocast(images.device.type, enabled=False):
            parts, gradients = loss(targets, *forward(images))
            backward(*gradients)
        return parts

    def _forward(self, images: Any) -> list[Any]:
        with torch.autocast(images.device.type, torch.bfloat16, self._bfloat16, cache_enabled=False):
            output = self._network(images.permute(0, 3, 1, 2) / 255)
        heads = [output[name] for name in self._heads] or [output]
        self._outputs = [head[key] for head in heads for key in ("boxes", "scores")]
        return [each.detach() for each in self._outputs]

    def _loss(self, targets: Any, *outputs: Any) -> tuple[Any, Any]:
        leaves = [each.detach().requires_grad_() for each in outputs]
        parts = torch.stack([loss(leaves[2 * at], leaves[2 * at + 1], targets) for at, loss in enumerate(self.losses)])
        return parts[-1].detach(), torch.autograd.grad((parts.sum(1) * self._shares).sum() * len(targets), leaves)

    def _backward(self, *gradients: Any) -> None:
        found = torch.autograd.grad(self._outputs, self._weights, gradients, allow_unused=True)
        self._outputs = []
        for weight, gradient in zip(self._weights, found, strict=True):
            if gradient is not None:
                if weight.grad is None:
                    weight.grad = torch.zeros_like(weight)
                weight.grad += gradient


def _speed_up(network: Any) -> None:
    fused = _fused_norm_and_silu(next(network.parameters()).device)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Upsample):  # Autocast would copy its pixels in float32.
            layer.forward = torch.autocast("cuda", enabled=False)(layer.forward)
        is_plain = type(layer).forward is Conv.forward and isinstance(layer.act, torch.nn.SiLU)
        if fused and is_plain and layer.bn.training:
            layer.forward = partial(lambda layer, x: fused(layer.conv(x), layer.bn), layer)


def _fused_norm_and_silu(device: Any) -> Callable[[Any, Any], Any] | None:
    if device.type != "cuda":
        return None
    try:
        from gunset.baselines.yolo.batch_norm import norm_and_silu

        norm_and_silu(torch.ones(2, 16, 2, 2, device=device), torch.nn.BatchNorm2d(16, device=device))
    except Exception:  # It needs Triton, a recent GPU and a C compiler.
        traceback.print_exc()
        return None
    return norm_and_silu
