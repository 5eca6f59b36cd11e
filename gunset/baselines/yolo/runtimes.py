"""Running a network fast on whatever the machine has. Import it only in a child process."""

import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
import torch

from gunset.core.devices import fastest_layout, torch_device

_CPU_BATCH_PIXELS = 20 * 224**2  # Larger batches only take more memory.
_GPU_BATCH_PIXELS = 32 * 640**2


class Runtime(Protocol):
    name: str
    batch_pixels: int

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Return the network's output for RGB bytes laid out as image, row, column, channel."""
        ...


class _FromBytes(torch.nn.Module):
    def __init__(self, network: Any, dtype: Any) -> None:
        super().__init__()
        self.network, self.dtype = network, dtype

    def forward(self, batch: Any) -> Any:
        planes = batch.permute(0, 3, 1, 2).to(self.dtype) / 255
        return self.network(planes.contiguous() if planes.is_mps else planes)[0].float()


class PyTorch:
    def __init__(self, network: Any, device: str, half: bool) -> None:
        self._device = torch_device(device)
        dtype = torch.float16 if half else torch.float32
        self._network = _FromBytes(network, dtype).to(self._device, dtype, memory_format=fastest_layout(self._device))
        # The head keeps its anchors between calls, and each new thread would choose cuDNN's kernels again.
        self._thread = ThreadPoolExecutor(1)
        self.name = f"PyTorch {'float16' if half else 'float32'}"
        self.batch_pixels = _CPU_BATCH_PIXELS if device == "cpu" else _GPU_BATCH_PIXELS

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self.run(torch.from_numpy(batch).to(self._device)).cpu().numpy()

    def run(self, batch: Any) -> Any:
        return self._thread.submit(torch.inference_mode()(self._network.forward), batch).result()


class OpenVino:
    """One single-threaded stream for each calling thread, which beats sharing each layer among the cores."""

    batch_pixels = _CPU_BATCH_PIXELS

    def __init__(self, network: Any, size_px: int, threads: int, allow_bfloat16: bool) -> None:
        # OpenVINO reports its use on import, unless this module cannot be imported.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        core, example = openvino.Core(), torch.zeros(1, size_px, size_px, 3, dtype=torch.uint8)
        network.model[-1].dynamic = True  # Else the anchors of one size would be traced as constants.
        with torch.no_grad():
            traced = torch.jit.trace(_FromBytes(network, torch.float32).eval(), example, check_trace=False)
        bfloat16 = allow_bfloat16 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        model = openvino.convert_model(traced, example_input=example, input=[-1, -1, -1, 3])
        self._model = core.compile_model(model, "CPU", options)
        self._own = threading.local()
        self.name = f"OpenVINO {'bfloat16' if bfloat16 else 'float32'}"

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        if not hasattr(self._own, "request"):
            self._own.request = self._model.create_infer_request()
        return self._own.request.infer(batch, share_inputs=True)[0]


def fastest_runtime(network: Any, size_px: int, device: str, threads: int, allow_bfloat16: bool) -> Runtime:
    """`allow_bfloat16` allows bfloat16 on a CPU, which is nearly twice as fast and now and then keeps another box."""
    if device != "cpu":
        return PyTorch(network, device, half=device != "mps")
    try:
        return OpenVino(network, size_px, threads, allow_bfloat16)
    except Exception:  # A custom layer may not convert. The scores say which runtime made them.
        traceback.print_exc()
        return PyTorch(network, device, half=False)
