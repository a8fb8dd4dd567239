"""Convolutions on 8-bit integers, with torch's oneDNN kernels. Every tensor is N×C×H×W and channels-last."""

from collections.abc import Sequence

import torch
from torch import Tensor

MAX_ACTIVATION = 255
MAX_WEIGHT = 127
# Adding this to a small float32 leaves the nearest integer in the low bits of its mantissa.
ROUNDING_OFFSET = 1.5 * 2**23


class Int8Conv:
    """A convolution of a uint8 input `x` that represents `input_scales * x`, with one scale per channel.

    With `output_scales`, the output is the ReLU of the result, as uint8 in those units. Otherwise it is the result
    itself, in float32. `input_means` has the expected value of each channel of the represented input.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        stride: Sequence[int],
        padding: Sequence[int],
        *,
        input_scales: Tensor,
        input_means: Tensor,
        output_scales: Tensor | None,
    ) -> None:
        weight = weight * input_scales[:, None, None]
        weight_scales = _compute_weight_scales(weight)
        rounded_weight = weight.div_(weight_scales[:, None, None, None]).round()
        # Bias correction (Nagel et al. 2019): rounding the weights must not shift the mean of the output.
        rounding_errors = weight.sub_(rounded_weight).mul_((input_means / input_scales)[:, None, None])
        bias = bias + weight_scales * rounding_errors.sum((1, 2, 3))
        if output_scales is not None:
            weight_scales, bias = weight_scales / output_scales, bias / output_scales
        geometry = (list(stride), list(padding), [1, 1], 1)
        packed_weight = torch.ops.onednn.qconv_prepack(rounded_weight.to(torch.int8), weight_scales, 1.0, 0, *geometry)
        self._weights = (packed_weight, weight_scales, torch.zeros(len(weight), dtype=torch.int64))
        self._options = (bias, *geometry, 1.0, 0)
        self._output_format = (torch.float32, "none") if output_scales is None else (None, "relu")

    def __call__(self, x: Tensor) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise.default(
            x, 1.0, 0, *self._weights, *self._options, *self._output_format, [], ""
        )

    def accumulate_output(self, x: Tensor, residual: Tensor) -> Tensor:
        """Return relu(residual + conv(x)), in place. `residual` is uint8, in the units of `output_scales`."""
        return torch.ops.onednn.qconv2d_pointwise.binary(
            x, 1.0, 0, *self._weights, residual, *self._options, None, 1.0, 0, "sum", 1.0, "relu", [], ""
        )


def _compute_weight_scales(weight: Tensor) -> Tensor:
    """Return each output channel's scale.

    Without VNNI, the products of input channels 2i and 2i + 1 are summed in 16 bits, with saturation. So the sum of
    their weights has the same limit as each weight, which after rounding gives at most 128 × 255 < 2**15.
    """
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    maxima = torch.maximum(weight.abs().amax((1, 2, 3)), pair_sums.abs_().amax((1, 2, 3)))
    return maxima.clamp_min_(1e-20) / MAX_WEIGHT


def convert_to_uint8(x: Tensor, gains: Tensor) -> Tensor:
    """Return the non-negative `x` times each channel's gain, rounded and saturated."""
    pixels = (x.permute(0, 2, 3, 1).float() * gains).clamp_max_(MAX_ACTIVATION).add_(ROUNDING_OFFSET)
    # Taking the low byte is four times as fast as torch's conversion from float32, which also truncates.
    return pixels.view(torch.int32).to(torch.uint8).permute(0, 3, 1, 2)
