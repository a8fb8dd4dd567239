"""The Projected GAN critic (Sauer et al. 2021): small heads on randomly mixed features of a frozen network."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from generation.engine.backbones import Backbone
from generation.engine.layers import match_input_format

BACKBONE = "resnet18.a1_in1k"
STAGE_CHANNELS = (64, 128, 256, 512)
MIXED_CHANNELS = (64, 128, 256, 256)
# Below this size the backbone's last stage has too few spatial positions.
MIN_INPUT_SIZE = 128


def _create_random_mixer(in_channels: int, out_channels: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 1, bias=False)
    nn.init.orthogonal_(conv.weight)
    return conv


class FeatureProjection(nn.Module):
    """Features at four scales, mixed across channels and from coarse to fine. No parameter is trained."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(BACKBONE, features_only=True, out_indices=(1, 2, 3, 4))
        self.channel_mixers = nn.ModuleList(map(_create_random_mixer, STAGE_CHANNELS, MIXED_CHANNELS))
        self.scale_mixers = nn.ModuleList(
            _create_random_mixer(coarse, fine) for fine, coarse in pairwise(MIXED_CHANNELS)
        )
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        if images.shape[-1] < MIN_INPUT_SIZE:
            images = F.interpolate(images, MIN_INPUT_SIZE, mode="bilinear")
        mixed = [
            mixer(match_input_format(mixer, stage))
            for mixer, stage in zip(self.channel_mixers, self.backbone(images), strict=True)
        ]
        for level in reversed(range(len(self.scale_mixers))):
            coarser = self.scale_mixers[level](mixed[level + 1])
            mixed[level] = mixed[level] + F.interpolate(coarser, scale_factor=2, mode="bilinear")
        return mixed


def _create_head(channels: int, resolution: int) -> nn.Module:
    layers: list[nn.Module] = []
    while resolution > 4 or not layers:
        width = min(2 * channels, 256)
        kernel_size, stride = (4, 2) if resolution > 4 else (3, 1)
        conv = spectral_norm(nn.Conv2d(channels, width, kernel_size, stride, padding=1, bias=False))
        layers += [conv, nn.BatchNorm2d(width, track_running_stats=False), nn.LeakyReLU(0.2)]
        channels, resolution = width, resolution // stride
    return nn.Sequential(*layers, spectral_norm(nn.Conv2d(channels, 1, 3, padding=1)), nn.Flatten())


class CriticHeads(nn.Module):
    """Returns one logit per scale and region. Higher means real."""

    def __init__(self, size: int) -> None:
        super().__init__()
        max_resolution = max(size, MIN_INPUT_SIZE) // 4
        self.heads = nn.ModuleList(
            _create_head(width, max_resolution >> level) for level, width in enumerate(MIXED_CHANNELS)
        )

    def forward(self, features: list[Tensor]) -> Tensor:
        return torch.cat([head(x) for head, x in zip(self.heads, features, strict=True)], dim=1).float()
