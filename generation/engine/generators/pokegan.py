"""The paper's model for small datasets, based on PokeGAN: a dense layer and 5×5 transposed convolutions."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from generation.engine.layers import cast_network, freeze_network, match_input_format
from generation.engine.model import Generator
from generation.engine.priors import sample_uniform

LATENT_DIM = 100
STEM_CHANNELS = 512
MAX_RESOLUTION = 1024


class PokeGan(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        # Each layer doubles the resolution, from 4 px, and halves the channels.
        widths = [STEM_CHANNELS >> level for level in range((size // 8).bit_length())]
        self.project = nn.Linear(LATENT_DIM, 16 * STEM_CHANNELS)
        self.doublings = nn.Sequential(
            *(
                nn.Sequential(
                    nn.BatchNorm2d(in_channels), nn.ReLU(), nn.ConvTranspose2d(in_channels, out_channels, 5, 2, 2, 1)
                )
                for in_channels, out_channels in pairwise([*widths, 3])
            )
        )

    def forward(self, z: Tensor) -> Tensor:
        return (
            self.doublings(match_input_format(self.doublings, self.project(z).view(-1, STEM_CHANNELS, 4, 4)))
            .float()
            .tanh()
        )


class FrozenPokeGan(Generator):
    architecture = "PokeGAN"
    latent_dim = LATENT_DIM
    prior = staticmethod(sample_uniform)

    def __init__(self, state: dict[str, Tensor]) -> None:
        super().__init__()
        self.size = 8 << max(int(name.split(".")[1]) for name in state if name.startswith("doublings."))
        if self.size > MAX_RESOLUTION:
            raise ValueError(f"its resolution is {self.size} px, above the limit of {MAX_RESOLUTION} px")
        self.network = PokeGan(self.size)
        self.network.load_state_dict(state)
        freeze_network(self.network)

    def forward(self, z: Tensor) -> Tensor:
        return self.network(z)

    def lower_precision(self, dtype: torch.dtype) -> None:
        cast_network(self.network.doublings, dtype)
