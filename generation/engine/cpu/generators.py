"""Copies of FastGAN and StyleGAN2 with Winograd convolutions. They compute the same function, in float32.

In int8, FastGAN would add twice as much noise to the scores as the int8 scorer does.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from generation.engine.cpu.winograd import WinogradConv, is_winograd_faster
from generation.engine.generators.fastgan import FrozenFastGan
from generation.engine.generators.stylegan2 import BLUR_TAPS, ModulatedConv, StyleGan2
from generation.engine.layers import UpConv, copy_sharing_weights

CONVERTIBLE_GENERATORS = (FrozenFastGan, StyleGan2)
NEAREST_TAPS = (1, 1)


class _GatedConv(nn.Module):
    """One of FastGAN's convolutions, with its GLU."""

    def __init__(self, conv: Any, size: int) -> None:
        super().__init__()
        self.conv = WinogradConv(conv.weight, size, NEAREST_TAPS if isinstance(conv, UpConv) else ())
        self.bias = conv.bias

    def forward(self, x: Tensor) -> Tensor:
        size = self.conv.output_size
        output = torch.empty(len(x), size, size, self.conv.channel_count // 2)
        for pixels, output_pixels in zip(x.permute(0, 2, 3, 1), output, strict=True):
            for rows, strip in self.conv.iterate_strips(pixels):
                torch.ops.aten.glu.out(strip.add_(self.bias), out=output_pixels[rows])
        return output.permute(0, 3, 1, 2)


class _WinogradModulatedConv(nn.Module):
    def __init__(self, layer: ModulatedConv) -> None:
        super().__init__()
        self.layer = layer
        # A transposed convolution and a blur equal an upsampling by that blur and a convolution.
        weight, taps = (layer.kernel.transpose(0, 1).flip(2, 3), BLUR_TAPS) if layer.upsamples else (layer.kernel, ())
        self.conv = WinogradConv(weight, layer.noise.shape[-1], taps)

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        """Overwrites `x`."""
        size = self.conv.output_size
        output = torch.empty(len(x), size, size, self.conv.channel_count).permute(0, 3, 1, 2)
        styles, demodulations = self.layer.compute_modulation(w)
        for index, pixels in enumerate(x.permute(0, 2, 3, 1)):
            sample = slice(index, index + 1)
            for rows, strip in self.conv.iterate_strips(pixels.mul_(styles[index])):
                convolved = strip[None].permute(0, 3, 1, 2)
                self.layer.apply_activation(convolved, demodulations[sample], output[sample, :, rows], rows)
        return output


def convert_generator(generator: Any) -> Callable[[Tensor], Tensor]:
    """Return a faster copy of one of CONVERTIBLE_GENERATORS."""
    generator = copy_sharing_weights(generator)
    if isinstance(generator, FrozenFastGan):
        stages: Any = generator.network.stages
        for name, stage in stages.items():
            # Each convolution is followed by its folded batch norm and its GLU.
            for index in range(0, len(stage), 3):
                if is_winograd_faster(stage[index].weight, int(name)):
                    stage[index], stage[index + 2] = _GatedConv(stage[index], int(name)), nn.Identity()
    else:
        for block in generator.blocks:
            for index, layer in enumerate(block.convs):
                if is_winograd_faster(layer.kernel, layer.noise.shape[-1]):
                    block.convs[index] = _WinogradModulatedConv(layer)
    return generator
