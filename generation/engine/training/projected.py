"""The default recipe: a FastGAN generator against a Projected GAN critic, with differentiable augmentation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils import parametrize

from generation.engine.cuda.graphs import GraphedFunction
from generation.engine.generators.fastgan import LATENT_DIM, FastGan, FrozenFastGan
from generation.engine.hardware import draw_random
from generation.engine.layers import cast_network
from generation.engine.pixels import convert_from_pixels
from generation.engine.training.augment import augment_images, mirror_images
from generation.engine.training.critic import CriticHeads, FeatureProjection
from generation.engine.training.trainer import Trainer, step_optimiser

LEARNING_RATE = 6e-4


class ProjectedTrainer(Trainer):
    frozen_class = FrozenFastGan

    def __init__(self, photos: np.ndarray, device: torch.device, seed: int = 0) -> None:
        torch.manual_seed(seed)
        size = photos.shape[1]
        super().__init__(photos, device, FastGan(size), batch_size=48 if device.type == "cuda" else 16)
        self.projection = cast_network(FeatureProjection(), self.dtype).to(device)
        self.heads = CriticHeads(size).to(device)
        self.generator_optimiser, self.critic_optimiser = (
            torch.optim.Adam(network.parameters(), LEARNING_RATE, betas=(0.0, 0.99), fused=True)
            for network in (self.generator, self.heads)
        )
        self._update_networks = (
            GraphedFunction(self._run_update, device, 2) if device.type == "cuda" else self._run_update
        )

    def sample_latents(
        self, count: int, rng: torch.Generator | None = None, device: torch.device | None = None
    ) -> Tensor:
        return draw_random(torch.randn, count, LATENT_DIM, device=device, rng=rng)

    def _train_networks(self) -> None:
        self._update_networks(self._sample_photos())

    def _run_update(self, photos: Tensor) -> None:
        for optimiser in (self.generator_optimiser, self.critic_optimiser):
            # Set here, since a checkpoint restores the value of the device that saved it.
            optimiser.param_groups[0]["capturable"] = photos.is_cuda
        # One pass of the frozen network over the generated batch serves both updates.
        fake_features = self._extract_features(self._generate_batch())
        with torch.no_grad():
            real_features = self._extract_features(mirror_images(convert_from_pixels(photos)))

        with self._use_autocast(), parametrize.cached():
            real_loss = F.relu(1 - self.heads(real_features)).mean()
            loss = real_loss + F.relu(1 + self.heads([x.detach() for x in fake_features])).mean()
        step_optimiser(self.critic_optimiser, loss, self.heads)
        with self._use_autocast():
            loss = -self.heads(fake_features).mean()
        step_optimiser(self.generator_optimiser, loss, self.generator)

    def _extract_features(self, images: Tensor) -> list[Tensor]:
        return self.projection(augment_images(images))

    def _get_components(self) -> dict[str, Any]:
        names = ("generator", "average", "heads", "generator_optimiser", "critic_optimiser")
        mixers = {"across": self.projection.channel_mixers, "down": self.projection.scale_mixers}
        return {name: getattr(self, name) for name in names} | mixers
