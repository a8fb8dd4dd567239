"""StyleGAN2's synthesis with one Triton kernel between each two convolutions.

Unfused, the blur, demodulation, bias, noise, activation, clamp, RGB layer and the next layer's modulation each pass
over the activations, which takes a GPU longer than the convolutions do.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

TILE_ELEMENTS = 2048
MAX_ROWS_PER_PROGRAM = 8


@triton.jit
def _load_blurred_row(source, row, columns, channel_mask, size, CHANNELS: tl.constexpr):  # type: ignore[no-untyped-def]
    """Load one row of a (size + 1)² input, zero-padded by 1 and filtered horizontally with (1, 3, 3, 1) / 4."""
    total = 0.0
    for tap in tl.static_range(4):
        shifted = columns + tap - 1
        mask = channel_mask & (tl.minimum(row, shifted) >= 0) & (tl.maximum(row, shifted) <= size)
        values = tl.load(source + (row * (size + 1) + shifted) * CHANNELS, mask, other=0.0).to(tl.float32)
        total += values * (0.25 if tap % 3 == 0 else 0.75)
    return total


@triton.jit(do_not_specialize=["size", "row_count"])
def _finish_layer(  # type: ignore[no-untyped-def]
    source,
    target,
    rgb,
    demodulation,
    bias,
    noise,
    next_style,
    rgb_style,
    rgb_kernel,
    rgb_bias,
    style_stride,
    clamp,
    size,
    row_count,
    CHANNELS: tl.constexpr,
    TILE_CHANNELS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
    UPSAMPLES: tl.constexpr,
    IS_LAST: tl.constexpr,
):
    """Each program takes `row_count` rows of one tile of columns. A layer that does not upsample also writes `rgb`."""
    image = tl.program_id(2).to(tl.int64)
    first_row = tl.program_id(1) * row_count
    columns = (tl.program_id(0) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS))[:, None]
    channels = tl.arange(0, TILE_CHANNELS)[None, :]
    channel_mask = channels < CHANNELS
    mask = channel_mask & (columns < size)
    styles = image * style_stride + channels
    scale = tl.load(demodulation + styles, channel_mask, other=0.0)
    shift = tl.load(bias + channels, channel_mask, other=0.0).to(tl.float32)
    modulation = tl.load(next_style + styles, channel_mask, other=0.0)
    target += image * size * size * CHANNELS + channels

    if UPSAMPLES:
        source += image * (size + 1) * (size + 1) * CHANNELS + channels
        above = _load_blurred_row(source, first_row - 1, columns, channel_mask, size, CHANNELS)
        centre = _load_blurred_row(source, first_row, columns, channel_mask, size, CHANNELS)
        below = _load_blurred_row(source, first_row + 1, columns, channel_mask, size, CHANNELS)
    else:
        source += image * size * size * CHANNELS + channels
        rgb_modulation = tl.load(rgb_style + styles, channel_mask, other=0.0)
        red_weights = rgb_modulation * tl.load(rgb_kernel + channels, channel_mask, other=0.0)
        green_weights = rgb_modulation * tl.load(rgb_kernel + CHANNELS + channels, channel_mask, other=0.0)
        blue_weights = rgb_modulation * tl.load(rgb_kernel + 2 * CHANNELS + channels, channel_mask, other=0.0)
        colours = tl.arange(0, 4)[None, :]
        rgb_shift = tl.load(rgb_bias + colours, colours < 3, other=0.0)
        rgb += image * size * size * 3 + colours

    for row in range(first_row, first_row + row_count):
        pixels = row * size + columns
        if UPSAMPLES:
            newest = _load_blurred_row(source, row + 2, columns, channel_mask, size, CHANNELS)
            x = 0.25 * (above + newest) + 0.75 * (centre + below)
            above, centre, below = centre, below, newest
        else:
            x = tl.load(source + pixels * CHANNELS, mask, other=0.0).to(tl.float32)
        x = x * scale + shift + tl.load(noise + pixels, columns < size, other=0.0).to(tl.float32)
        x = tl.clamp(tl.maximum(x, 0.2 * x), -clamp, clamp)
        if not IS_LAST:
            tl.store(target + pixels * CHANNELS, x * modulation, mask)
        if not UPSAMPLES:
            red = tl.sum(x * red_weights, 1, keep_dims=True)
            green = tl.sum(x * green_weights, 1, keep_dims=True)
            blue = tl.sum(x * blue_weights, 1, keep_dims=True)
            values = tl.where(colours == 0, red, tl.where(colours == 1, green, blue)) + rgb_shift
            tl.store(rgb + pixels * 3, tl.clamp(values, -clamp, clamp), (columns < size) & (colours < 3))


def _stack_padded(tensors: list[Tensor], shape: tuple[int, ...]) -> Tensor:
    stacked = tensors[0].new_zeros(len(tensors), *shape)
    for target, tensor in zip(stacked, tensors, strict=True):
        target[tuple(map(slice, tensor.shape))] = tensor
    return stacked


class FusedStyleGan2:
    """Computes the same function as `generator`, a StyleGan2, in the precision of its convolutions.

    A batch is split so that no layer's output has more than `max_activation_elements` elements.
    """

    def __init__(self, generator: Any, activation_gain: float, max_activation_elements: int) -> None:
        self.generator, self.activation_gain = generator, activation_gain
        self.blocks: list = list(generator.blocks)
        convs = [conv for block in self.blocks for conv in block.convs]
        to_rgbs = [block.to_rgb for block in self.blocks]
        self.conv_count = len(convs)
        # With every layer padded to one width, all styles take one matrix product, and all demodulations another.
        self.width = max(max(conv.squared_norms.shape) for conv in convs)
        styles = [layer.style for layer in convs + to_rgbs]
        self.style_weights = _stack_padded([style.weight.T for style in styles], (styles[0].in_features, self.width))
        self.style_biases = _stack_padded([style.bias[None] for style in styles], (1, self.width))
        self.squared_norms = _stack_padded([conv.squared_norms for conv in convs], (self.width, self.width))
        # The kernel reads by offset, so a file's tensors must be contiguous and have their full shapes.
        sizes = [4 << level for level, block in enumerate(self.blocks) for _ in block.convs]
        self.noises = [
            conv.noise.expand(1, 1, size, size).contiguous() for conv, size in zip(convs, sizes, strict=True)
        ]
        self.biases = [conv.bias.flatten().expand(conv.squared_norms.shape[1]).contiguous() for conv in convs]
        # A greyscale model's single channel is written three times.
        self.rgb_kernels = [layer.kernel.T.expand(3, -1).contiguous() for layer in to_rgbs]
        self.rgb_biases = [layer.bias.expand(3).contiguous() for layer in to_rgbs]
        self.rgb_blur = self.blocks[0].blur[:1].repeat(3, 1, 1, 1)
        largest_activation = max(block.channel_count * (4 << level) ** 2 for level, block in enumerate(self.blocks))
        self.max_batch_size = max(1, max_activation_elements // largest_activation)

    @torch.no_grad()
    def __call__(self, z: Tensor) -> Tensor:
        with torch.cuda.device_of(self.squared_norms):
            chunks = [self._synthesise_images(w) for w in self.generator.map_latents(z).split(self.max_batch_size)]
        return chunks[0] if len(chunks) == 1 else torch.cat(chunks)

    def _synthesise_images(self, w: Tensor) -> Tensor:
        styles = torch.baddbmm(self.style_biases, w.expand(len(self.style_weights), -1, -1), self.style_weights)
        variances = styles[: self.conv_count].square() @ self.squared_norms
        demodulations = self.activation_gain * torch.rsqrt(variances + 1e-8)
        constant = self.generator.constant
        x = constant * styles[0, :, : constant.shape[1], None, None].to(constant.dtype)
        x, index = x.contiguous(memory_format=torch.channels_last), 0
        for level, block in enumerate(self.blocks):
            size = 4 << level
            rgb = w.new_empty(len(w), size, size, 3).permute(0, 3, 1, 2)
            for conv in block.convs:
                source = conv.convolve(x).contiguous(memory_format=torch.channels_last)
                channel_count = source.shape[1]
                x = (
                    source.new_empty(len(w), size, size, channel_count).permute(0, 3, 1, 2)
                    if conv.upsamples
                    else source
                )
                tile_channels = triton.next_power_of_2(channel_count)
                tile_columns = max(1, TILE_ELEMENTS // tile_channels)
                # Small layers need many programs to saturate the GPU, and large ones reuse the blurred rows.
                row_count = max(1, min(MAX_ROWS_PER_PROGRAM, size // 16))
                _finish_layer[triton.cdiv(size, tile_columns), size // row_count, len(w)](
                    *(source, x, rgb, demodulations[index], self.biases[index], self.noises[index], styles[index + 1]),
                    *(styles[self.conv_count + level], self.rgb_kernels[level], self.rgb_biases[level]),
                    *(self.width, float(conv.clamp or math.inf), size, row_count),
                    *(channel_count, tile_channels, tile_columns, conv.upsamples, index + 1 == self.conv_count),
                )
                index += 1
            if level:
                rgb += F.conv_transpose2d(images, self.rgb_blur, stride=2, padding=1, groups=3)  # noqa: F821
            images: Tensor = rgb
        return images
