import copy
import subprocess
import sys

import pytest
import torch

pytest.importorskip("triton")


def compare(device, dtype, tolerance):
    from gunset.baselines.yolo.batch_norm import norm_and_silu

    torch.manual_seed(0)
    shapes = [(2, 16, 19, 23), (3, 80, 5, 7), (2, 3, 4, 4), *[(16, 32, 160, 160)] * (device != "cpu")]
    for shape in shapes:
        ours = torch.nn.BatchNorm2d(shape[1], eps=1e-3, momentum=0.03).to(device)
        for parameter in ours.parameters():
            torch.nn.init.normal_(parameter)
        theirs = copy.deepcopy(ours).double()
        x = (2 + 3 * torch.randn(shape, device=device)).to(dtype, memory_format=torch.channels_last).requires_grad_()
        wider = torch.randn(shape[0], 2 * shape[1], *shape[2:], device=device).to(dtype)
        for layout in (torch.channels_last, torch.contiguous_format):
            gradient = wider.contiguous(memory_format=layout)[:, shape[1] :]
            results = []
            for norm, y in ((ours, norm_and_silu(x, ours)), (theirs, torch.nn.functional.silu(theirs(x.double())))):
                gradients = torch.autograd.grad(y, [x, *norm.parameters()], gradient.to(y.dtype))
                results.append([y, *gradients, norm.running_mean, norm.running_var])
            for found, expected in zip(*results, strict=True):
                assert (found - expected).norm() <= tolerance * expected.norm()


def test_the_fused_kernels_give_pytorchs_output_gradients_and_running_moments(device, monkeypatch):
    if device.type == "cuda":
        compare(device, torch.float32, 1e-5)
        compare(device, torch.bfloat16, 4e-3)
    else:
        monkeypatch.setenv("TRITON_INTERPRET", "1")  # It is read on import.
        subprocess.run([sys.executable, __file__], check=True)


def test_the_kernels_compile_for_a_gpu():
    """The interpreter accepts Python that the compiler does not."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    from gunset.baselines.yolo import batch_norm

    scalars = dict.fromkeys(["rows", "channels", "gradient_stride", "count"], "i32")
    scalars |= dict.fromkeys(["epsilon", "momentum"], "fp32")
    tile = {"height": 64, "width": 64}
    for kernel, sizes, optional in (
        (batch_norm._sum_parts, tile, "gradients"),
        (batch_norm._join_parts, {"most": 512}, "moments"),
        (batch_norm._apply, tile, "gradients"),
    ):
        for fixed in (sizes, sizes | {optional: None}):
            types = {name: "constexpr" if name in fixed else scalars.get(name, "*fp32") for name in kernel.arg_names}
            assert compile(ASTSource(kernel, types, fixed), GPUTarget("cuda", 80, 32)).asm["cubin"]


if __name__ == "__main__":
    compare("cpu", torch.float32, 1e-5)
