"""The paper's recipe for small datasets: PokeGAN's networks, with a gradient penalty instead of weight clipping."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from generation.engine.generators.pokegan import LATENT_DIM, FrozenPokeGan, PokeGan
from generation.engine.hardware import draw_random
from generation.engine.layers import cast_network, match_input_format
from generation.engine.pixels import convert_from_pixels
from generation.engine.training.augment import mirror_images
from generation.engine.training.trainer import Trainer, step_optimiser
from generation.engine.training.wasserstein import WassersteinConfig, compute_critic_loss

# PokeGAN's batch size, learning rate and critic steps, with the penalty and Adam's betas of Gulrajani et al.
DEFAULT_POKEGAN_CONFIG = WassersteinConfig(
    batch=64, learning_rate=2e-4, beta1=0.0, beta2=0.9, critic_steps=5, penalty=10.0
)
CRITIC_CHANNELS = (3, 64, 128, 256, 512)
INITIAL_WEIGHT_STD = 0.02


def _create_critic(size: int) -> nn.Module:
    """Omits PokeGAN's batch norm, with which an image's gradient would depend on the rest of its batch."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(CRITIC_CHANNELS):
        layers += [nn.Conv2d(in_channels, out_channels, 5, 2, 2), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(CRITIC_CHANNELS[-1] * (size // 16) ** 2, 1))


def _initialise_weights(network: nn.Module) -> nn.Module:
    for weight in (parameter for parameter in network.parameters() if parameter.ndim > 1):
        nn.init.trunc_normal_(weight, 0, INITIAL_WEIGHT_STD, -2 * INITIAL_WEIGHT_STD, 2 * INITIAL_WEIGHT_STD)
    return network


def _jitter_colours(images: Tensor) -> Tensor:
    """Randomly change the brightness and the contrast, each by up to a tenth of the range."""
    brightness, contrast = 2 * draw_random(torch.rand, 2, len(images), 1, 1, 1, device=images.device) - 1
    contrasted = torch.lerp(images.mean((2, 3), keepdim=True), images, 1 + contrast / 10)
    return (contrasted + brightness / 5).clamp(-1, 1)


class PokeGanTrainer(Trainer):
    frozen_class = FrozenPokeGan

    def __init__(self, photos: np.ndarray, device: torch.device, seed: int, config: WassersteinConfig) -> None:
        torch.manual_seed(seed)
        size, self.config = photos.shape[1], config
        super().__init__(photos, device, _initialise_weights(PokeGan(size)), config.batch)
        self.critic = cast_network(_initialise_weights(_create_critic(size)), torch.float32).to(device)
        self.generator_optimiser, self.critic_optimiser = (
            torch.optim.Adam(network.parameters(), config.learning_rate, (config.beta1, config.beta2), fused=True)
            for network in (self.generator, self.critic)
        )

    def sample_latents(
        self, count: int, rng: torch.Generator | None = None, device: torch.device | None = None
    ) -> Tensor:
        return 2 * draw_random(torch.rand, count, LATENT_DIM, device=device, rng=rng) - 1

    def _train_networks(self) -> None:
        for _ in range(self.config.critic_steps):
            with torch.no_grad():
                real = _jitter_colours(mirror_images(convert_from_pixels(self._sample_photos())))
                fake = self._generate_batch()
            critic_loss = compute_critic_loss(self._score_images, real, fake, self.config.penalty)
            step_optimiser(self.critic_optimiser, critic_loss, self.critic)
        generator_loss = -self._score_images(self._generate_batch()).float().mean()
        step_optimiser(self.generator_optimiser, generator_loss, self.generator)

    def _score_images(self, images: Tensor) -> Tensor:
        with self._use_autocast():
            return self.critic(match_input_format(self.critic, images))

    def _get_components(self) -> dict[str, Any]:
        names = ("generator", "average", "critic", "generator_optimiser", "critic_optimiser")
        return {name: getattr(self, name) for name in names}
