"""Batch normalisation and SiLU as one pair of Triton passes. Import it only in a child process.

PyTorch runs them apart, which takes a third of a nano model's step. Sums are made in a fixed order, so a run repeats.
A kernel sees a channels-last tensor as a row for each pixel.
"""

from typing import Any

import torch
import triton
import triton.language as tl

_TILE_CELLS, _TILE_CHANNELS, _MOST_PARTS, _WARPS = 4096, 64, 512, 8


@triton.jit
def _tile(
    first_row: tl.tensor, rows: tl.tensor, channels: tl.tensor, height: tl.constexpr, width: tl.constexpr
) -> tuple:
    row, channel = first_row + tl.arange(0, height)[:, None], tl.program_id(1) * width + tl.arange(0, width)[None, :]
    return row, channel, (row < rows) & (channel < channels)


@triton.jit
def _normalise(x: tl.tensor, moments: tl.tensor, channel: tl.tensor, channels: tl.tensor) -> tuple:
    """Return `x` standardised, then scaled and shifted, and the slope of the whole."""
    own, real = moments + channel, channel < channels
    steepness, weight = tl.load(own + channels, real, 0.0), tl.load(own + 2 * channels, real, 0.0)
    standard = (x - tl.load(own, real, 0.0)) * steepness
    return standard, standard * weight + tl.load(own + 3 * channels, real, 0.0), weight * steepness


@triton.jit
def _before_silu(gradient: tl.tensor, y: tl.tensor) -> tl.tensor:
    gate = tl.sigmoid(y)
    return gradient * gate * (1 + y * (1 - gate))


@triton.jit(do_not_specialize=["rows"])
def _sum_parts(
    xs: tl.tensor,
    gradients: tl.tensor,
    moments: tl.tensor,
    parts: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    gradient_stride: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Sum `x` and its square or, given gradients, those of the bias and the weight."""
    first, second = tl.zeros((height, width), tl.float32), tl.zeros((height, width), tl.float32)
    for first_row in range(tl.program_id(0) * height, rows, tl.num_programs(0) * height):
        row, channel, real = _tile(first_row, rows, channels, height, width)
        x = tl.load(xs + row * channels + channel, real, 0.0).to(tl.float32)
        term, factor = x, x
        if gradients is not None:
            factor, y, _ = _normalise(x, moments, channel, channels)
            term = _before_silu(tl.load(gradients + row * gradient_stride + channel, real, 0.0).to(tl.float32), y)
        first += term
        second += term * factor
    own = tl.program_id(1) * width + tl.arange(0, width)
    place = parts + 2 * tl.program_id(0) * channels + own
    tl.store(place, tl.sum(first, 0), own < channels)
    tl.store(place + channels, tl.sum(second, 0), own < channels)


@triton.jit(do_not_specialize=["count", "rows"])
def _join_parts(
    parts: tl.tensor,
    count: tl.tensor,
    moments: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    epsilon: tl.tensor,
    momentum: tl.tensor,
    most: tl.constexpr,
) -> None:
    """Write the batch's moments and move the running ones or, with no moments, write the parameters' gradients."""
    part, channel, real = _tile(0, count, channels, most, 8)
    place, own = parts + 2 * part * channels + channel, channel < channels
    first = tl.sum(tl.load(place, real, 0.0), 0, keep_dims=True)
    second = tl.sum(tl.load(place + channels, real, 0.0), 0, keep_dims=True)
    if moments is None:
        tl.store(biases + channel, first, own)
        tl.store(weights + channel, second, own)
    else:
        mean = first / rows
        variance = tl.maximum(second / rows - mean * mean, 0.0)
        tl.store(moments + channel, mean, own)
        tl.store(moments + channels + channel, tl.rsqrt(variance + epsilon), own)
        tl.store(moments + 2 * channels + channel, tl.load(weights + channel, own), own)
        tl.store(moments + 3 * channels + channel, tl.load(biases + channel, own), own)
        tl.store(means + channel, (1 - momentum) * tl.load(means + channel, own) + momentum * mean, own)
        unbiased = variance * rows / (rows - 1)
        tl.store(variances + channel, (1 - momentum) * tl.load(variances + channel, own) + momentum * unbiased, own)


@triton.jit(do_not_specialize=["rows"])
def _apply(
    xs: tl.tensor,
    gradients: tl.tensor,
    moments: tl.tensor,
    of_weights: tl.tensor,
    of_biases: tl.tensor,
    results: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    gradient_stride: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Write the output or, given gradients, that of the input."""
    row, channel, real = _tile(tl.program_id(0) * height, rows, channels, height, width)
    x = tl.load(xs + row * channels + channel, real).to(tl.float32)
    standard, y, slope = _normalise(x, moments, channel, channels)
    if gradients is None:
        result = y * tl.sigmoid(y)
    else:
        own = channel < channels
        shared = (tl.load(of_biases + channel, own) + standard * tl.load(of_weights + channel, own)) / rows
        gradient = tl.load(gradients + row * gradient_stride + channel, real).to(tl.float32)
        result = slope * (_before_silu(gradient, y) - shared)
    tl.store(results + row * channels + channel, result, real)


def _run(x: Any, gradient: Any, moments: Any, weight: Any, bias: Any, norm: Any) -> Any:
    channels, rows = x.shape[1], x[:, 0].numel()
    width = min(_TILE_CHANNELS, triton.next_power_of_2(channels))
    tiles = triton.cdiv(rows, _TILE_CELLS // width), triton.cdiv(channels, width)
    count = min(tiles[0], _MOST_PARTS // tiles[1])
    parts, result = moments.new_empty(count, 2, channels), torch.empty_like(x)
    layout = rows, channels, 0 if gradient is None else gradient.stride(3), _TILE_CELLS // width, width
    _sum_parts[count, tiles[1]](x, gradient, moments, parts, *layout, num_warps=_WARPS)
    _join_parts[1, triton.cdiv(channels, 8)](
        *(parts, count, moments if gradient is None else None, weight, bias, norm.running_mean, norm.running_var),
        *(rows, channels, norm.eps, norm.momentum, _MOST_PARTS),
        num_warps=_WARPS,
    )
    _apply[tiles](x, gradient, moments, weight, bias, result, *layout, num_warps=_WARPS)
    return result


class _NormAndSilu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, weight: Any, bias: Any, norm: Any) -> Any:
        x, moments = x.contiguous(memory_format=torch.channels_last), weight.new_empty(4, len(weight))
        context.save_for_backward(x, moments)
        context.norm = norm
        return _run(x, None, moments, weight, bias, norm)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        x, moments = context.saved_tensors
        # After a concatenation it is some channels of a wider tensor, which can be read where it lies.
        pixel = gradient.stride(3)
        if gradient.stride() != (x[0, 0].numel() * pixel, 1, x.shape[3] * pixel, pixel):
            gradient = torch.empty_like(x).copy_(gradient)
        of_weight, of_bias = torch.empty_like(moments[0]), torch.empty_like(moments[0])
        return _run(x, gradient, moments, of_weight, of_bias, context.norm), of_weight, of_bias, None


def norm_and_silu(x: Any, norm: Any) -> Any:
    """Return what a `BatchNorm2d` in training and then SiLU make of `x`."""
    if x.numel() >= 2**28 or x.shape[3] == 1:  # Places are counted in 32 bits, and in a wider tensor too.
        return torch.nn.functional.silu(norm(x))
    return _NormAndSilu.apply(x, norm.weight, norm.bias, norm)
