"""The baseline for the search: nevergrad's (1+1), one image at a time, in float32, on networks as published.

The generator modulates its weights for each image, as the StyleGAN2 paper describes. The tests also check the engine's
generator against it.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from generation.engine.generators.stylegan2 import DenseWeights, LayerWeights, StyleGan2Weights


def create_random_weights(size: int = 256, width: int = 512, channel_base: int = 32768) -> StyleGan2Weights:
    """Return random StyleGAN2 weights. The defaults are those of config-f."""

    def create_layer(in_channels: int, out_channels: int, kernel_size: int, resolution: int = 0) -> LayerWeights:
        style = DenseWeights.from_equalised(torch.randn(in_channels, width), torch.ones(in_channels))
        noise = 0.1 * torch.randn(resolution, resolution) if resolution else None
        return LayerWeights(
            torch.randn(out_channels, in_channels, kernel_size, kernel_size) * (1 if resolution else 0.1),
            0.1 * torch.randn(out_channels),
            style,
            noise,
        )

    blocks, in_channels = [], width
    for resolution in (2**level for level in range(2, size.bit_length())):
        out_channels = min(channel_base // resolution, width)
        convs = [
            create_layer(in_channels, out_channels, 3, resolution),
            create_layer(out_channels, out_channels, 3, resolution),
        ][resolution == 4 :]
        blocks.append([*convs, create_layer(out_channels, 3, 1)])
        in_channels = out_channels
    mapping = [DenseWeights.from_equalised(100 * torch.randn(width, width), torch.zeros(width), 0.01) for _ in range(8)]
    return StyleGan2Weights(mapping, torch.zeros(width), torch.randn(1, width, 4, 4), blocks)


def run_reference_stylegan2(weights: StyleGan2Weights, z: Tensor) -> Tensor:
    """Generate one image from a 1×d latent."""
    taps = torch.tensor([1.0, 3, 3, 1], device=z.device) / 4
    blur = torch.outer(taps, taps)[None, None]
    w = z * torch.rsqrt(z.square().mean() + 1e-8)
    for dense in weights.mapping:
        w = F.leaky_relu(F.linear(w, dense.weight, dense.bias), 0.2) * math.sqrt(2)

    def modulate_kernel(layer: LayerWeights) -> Tensor:
        style = F.linear(w, layer.style.weight, layer.style.bias) / math.sqrt(layer.kernel[0].numel())
        return layer.kernel * style[:, :, None, None]

    x, image = weights.constant, None
    for *convs, to_rgb in weights.blocks:
        for layer in convs:
            kernel = modulate_kernel(layer)
            kernel = kernel * torch.rsqrt(kernel.square().sum((1, 2, 3), keepdim=True) + 1e-8)
            if layer.noise.shape[-1] > x.shape[-1]:
                x = F.conv_transpose2d(x, kernel.transpose(0, 1), stride=2)
                x = F.conv2d(x, blur.expand(len(kernel), 1, 4, 4), padding=1, groups=len(kernel))
            else:
                x = F.conv2d(x, kernel, padding=1)
            x = F.leaky_relu(x.add_(layer.noise) + layer.bias[:, None, None], 0.2) * math.sqrt(2)
        rgb = F.conv2d(x, modulate_kernel(to_rgb), to_rgb.bias)
        if image is not None:
            rgb = rgb + F.conv_transpose2d(image, blur.expand(3, 1, 4, 4), stride=2, padding=1, groups=3)
        image = rgb
    return image


@torch.no_grad()
def run_baseline_search(
    score_latent: Callable[[Tensor], Tensor], latent_dim: int, budget: int, device: torch.device
) -> None:
    import nevergrad  # noqa: PLC0415  The tests use this module without it.

    optimiser = nevergrad.optimizers.DiscreteOnePlusOne(nevergrad.p.Array(init=torch.randn(latent_dim).numpy()), budget)
    optimiser.minimize(lambda z: -score_latent(torch.tensor(z[None], dtype=torch.float32, device=device)).item())
