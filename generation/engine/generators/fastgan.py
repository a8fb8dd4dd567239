"""The generator that `train` builds, based on FastGAN (Liu et al. 2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from generation.engine.layers import UpConv, cast_network, freeze_network, match_input_format
from generation.engine.model import Generator

LATENT_DIM = 256
# Resolution: (channels, convolutions). At 256 px the network has 2.8 million parameters.
STAGES = {8: (128, 2), 16: (128, 2), 32: (128, 2), 64: (64, 2), 128: (32, 1), 256: (16, 1)}
STEM_CHANNELS = 128
# A coarse stage gates the channels of the stage this many times its size.
SKIP_SCALE_FACTOR = 16


class Glu(nn.Module):
    """A GLU over the channels. nn.GLU's gradient is not channels-last, which doubles the time of a step."""

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _create_gated_layers(conv_class: type[nn.Conv2d], in_channels: int, out_channels: int) -> list[nn.Module]:
    return [
        conv_class(in_channels, 2 * out_channels, 3, padding=1, bias=False),
        nn.BatchNorm2d(2 * out_channels),
        Glu(),
    ]


def _create_excitation(in_channels: int, out_channels: int, resolution: int) -> nn.Module:
    return nn.Sequential(
        nn.AvgPool2d(resolution // 4),
        nn.Conv2d(in_channels, out_channels, 4, bias=False),
        nn.SiLU(),
        nn.Conv2d(out_channels, out_channels, 1, bias=False),
        nn.Sigmoid(),
    )


class FastGan(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.dense = nn.Linear(LATENT_DIM, 16 * STEM_CHANNELS, bias=False)
        self.stem = nn.Sequential(nn.BatchNorm2d(STEM_CHANNELS), nn.LeakyReLU(0.2))
        self.stages, self.gates = nn.ModuleDict(), nn.ModuleDict()
        widths = {4: STEM_CHANNELS}
        for resolution, (width, depth) in STAGES.items():
            if resolution > size:
                break
            layers = _create_gated_layers(UpConv, widths[resolution // 2], width)
            for _ in range(depth - 1):
                layers += _create_gated_layers(nn.Conv2d, width, width)
            self.stages[str(resolution)] = nn.Sequential(*layers)
            if (coarse_resolution := resolution // SKIP_SCALE_FACTOR) in widths:
                self.gates[str(resolution)] = _create_excitation(widths[coarse_resolution], width, coarse_resolution)
            widths[resolution] = width
        self.to_rgb = nn.Conv2d(widths[size], 3, 3, padding=1)

    def forward(self, z: Tensor) -> Tensor:
        z = z * torch.rsqrt(z.square().mean(1, keepdim=True) + 1e-8)
        x = match_input_format(self.to_rgb, self.stem(self.dense(z).view(-1, STEM_CHANNELS, 4, 4)))
        feature_maps = {4: x}
        for name, stage in self.stages.items():
            x = stage(x)
            if name in self.gates:
                x = x * self.gates[name](feature_maps[int(name) // SKIP_SCALE_FACTOR])
            feature_maps[int(name)] = x
        return self.to_rgb(x)


class FrozenFastGan(Generator):
    architecture = "FastGAN"
    latent_dim = LATENT_DIM

    def __init__(self, state: dict[str, Tensor]) -> None:
        super().__init__()
        self.size = max(int(name.split(".")[1]) for name in state if name.startswith("stages."))
        self.network = FastGan(self.size)
        self.network.load_state_dict(state)
        freeze_network(self.network)

    def forward(self, z: Tensor) -> Tensor:
        return self.network(z)

    def lower_precision(self, dtype: torch.dtype) -> None:
        for module in (self.network.stages, self.network.gates, self.network.to_rgb):
            cast_network(module, dtype)
