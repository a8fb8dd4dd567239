"""Static int8 quantisation of ReLU networks, whose activations stay in uint8 from one convolution to the next.

A node is used in three steps: `calibrate` records statistics on a float32 batch, `quantise` converts its weights for
the scales of its input, and a call then runs it. Each channel has its own scale, so a concatenation needs no
conversion. A float32 tensor has the scale 1.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from generation.engine.cpu.int8 import MAX_ACTIVATION, Int8Conv, convert_to_uint8

FLOAT_SCALE = torch.tensor(1.0)
# A small batch may barely activate a channel, so its maximum is raised to this quantile of the maxima in its layer.
MIN_RANGE_QUANTILE = 0.75


class Node(Protocol):
    def calibrate(self, x: Tensor) -> Tensor:
        """Return the float32 output."""

    def quantise(self, input_scales: Tensor) -> Tensor:
        """Return the scales of the output."""

    def __call__(self, x: Tensor) -> Tensor: ...


def estimate_scales(x: Tensor, min_quantile: float = MIN_RANGE_QUANTILE) -> Tensor:
    """Return a scale for each channel of the non-negative `x`, at which other images rarely saturate uint8."""
    samples = x.permute(0, 2, 3, 1).flatten(0, 2)
    maxima = samples.amax(0)
    min_range = torch.maximum(maxima.quantile(min_quantile), maxima.max() / 64 + 1e-12)
    # The fewer the samples, the further other images exceed their maximum.
    headroom = 1.25 + 8 / len(samples) ** 0.5
    return maxima.clamp_min(min_range) * (headroom / MAX_ACTIVATION)


class Conv:
    """A convolution and a ReLU, from uint8 to uint8."""

    input_means: Tensor
    output_scales: Tensor
    kernel: Int8Conv

    def __init__(self, weight: Tensor, bias: Tensor, stride: Any = (1, 1), padding: Any = (0, 0)) -> None:
        self.arguments = (weight, bias, stride, padding)

    @classmethod
    def from_module(cls, conv: Any) -> Self:
        return cls(conv.weight, conv.bias, conv.stride, conv.padding)

    def calibrate(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        output = F.conv2d(x, *self.arguments)
        output = (output if residual is None else output.add_(residual)).relu_()
        self.input_means, self.output_scales = x.mean((0, 2, 3)), estimate_scales(output)
        return output

    def quantise(self, input_scales: Tensor) -> Tensor:
        self._build_kernel(input_scales, self.output_scales)
        return self.output_scales

    def _build_kernel(self, input_scales: Tensor, output_scales: Tensor | None) -> None:
        self.kernel = Int8Conv(
            *self.arguments, input_scales=input_scales, input_means=self.input_means, output_scales=output_scales
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernel(x)


class FloatConv(Conv):
    """A convolution and a ReLU, from uint8 to float32."""

    def quantise(self, input_scales: Tensor) -> Tensor:
        self._build_kernel(input_scales, None)
        return FLOAT_SCALE

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernel(x).relu_()


class Quantiser:
    """Converts non-negative float32 or uint8 values to uint8, in scales of its own."""

    output_scales: Tensor
    gains: Tensor

    def __init__(self, min_quantile: float = MIN_RANGE_QUANTILE) -> None:
        self.min_quantile = min_quantile

    def calibrate(self, x: Tensor) -> Tensor:
        self.output_scales = estimate_scales(x, self.min_quantile)
        return x

    def quantise(self, input_scales: Tensor) -> Tensor:
        self.gains = input_scales / self.output_scales
        return self.output_scales

    def __call__(self, x: Tensor) -> Tensor:
        return convert_to_uint8(x, self.gains)


class Dequantiser:
    """Converts uint8 values to float32."""

    input_scales: Tensor

    def calibrate(self, x: Tensor) -> Tensor:
        return x

    def quantise(self, input_scales: Tensor) -> Tensor:
        self.input_scales = input_scales
        return FLOAT_SCALE

    def __call__(self, x: Tensor) -> Tensor:
        return x.float().mul_(self.input_scales[:, None, None])


class ChannelFunction:
    """A function that commutes with scaling each channel, such as a pool."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function

    def calibrate(self, x: Tensor) -> Tensor:
        return self.function(x)

    def quantise(self, input_scales: Tensor) -> Tensor:
        return input_scales

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x)


class Sequential:
    def __init__(self, *nodes: Node) -> None:
        self.nodes = nodes

    def calibrate(self, x: Tensor) -> Tensor:
        for node in self.nodes:
            x = node.calibrate(x)
        return x

    def quantise(self, input_scales: Tensor) -> Tensor:
        for node in self.nodes:
            input_scales = node.quantise(input_scales)
        return input_scales

    def __call__(self, x: Tensor) -> Tensor:
        for node in self.nodes:
            x = node(x)
        return x


class Branches:
    """Concatenates the channels of its nodes' outputs."""

    def __init__(self, *nodes: Node) -> None:
        self.nodes = nodes

    def calibrate(self, x: Tensor) -> Tensor:
        return _concatenate_channels([node.calibrate(x) for node in self.nodes])

    def quantise(self, input_scales: Tensor) -> Tensor:
        return torch.cat([node.quantise(input_scales) for node in self.nodes])

    def __call__(self, x: Tensor) -> Tensor:
        return _concatenate_channels([node(x) for node in self.nodes])


def _concatenate_channels(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.permute(0, 2, 3, 1) for tensor in tensors], dim=3).permute(0, 3, 1, 2)


class ResidualStage:
    """`entry`, then x = relu(x + conv(body(x))) for each (body, conv). The sums are in place, so they share scales."""

    def __init__(self, entry: Conv | Quantiser, blocks: Sequence[tuple[Node, Conv]]) -> None:
        self.entry, self.blocks = entry, blocks

    def calibrate(self, x: Tensor) -> Tensor:
        x = self.entry.calibrate(x)
        for body, conv in self.blocks:
            x = conv.calibrate(body.calibrate(x), x)
            self.entry.output_scales = torch.maximum(self.entry.output_scales, conv.output_scales)
        return x

    def quantise(self, input_scales: Tensor) -> Tensor:
        scales = self.entry.quantise(input_scales)
        for body, conv in self.blocks:
            conv.output_scales = scales
            conv.quantise(body.quantise(scales))
        return scales

    def __call__(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        for body, conv in self.blocks:
            x = conv.kernel.accumulate_output(body(x), x)
        return x


class FloatResidualBlock:
    """relu(x + conv(body(x))), in float32. `min_quantile` is 1 if `x` is too sparse to bound each channel."""

    def __init__(self, body: Node, conv: FloatConv, min_quantile: float = 1) -> None:
        self.body, self.conv = Sequential(Quantiser(min_quantile), body), conv

    def calibrate(self, x: Tensor) -> Tensor:
        return self.conv.calibrate(self.body.calibrate(x), x)

    def quantise(self, input_scales: Tensor) -> Tensor:
        return self.conv.quantise(self.body.quantise(input_scales))

    def __call__(self, x: Tensor) -> Tensor:
        return self.conv.kernel(self.body(x)).add_(x).relu_()
