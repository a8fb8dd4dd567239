"""The Wasserstein loss with a gradient penalty (Gulrajani et al. 2017), for both table rows and images."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from generation.engine.hardware import draw_random


@dataclass(frozen=True)
class WassersteinConfig:
    """The hyperparameters that the genetic search tunes. The field names are also the stored names of its genes."""

    batch: int
    learning_rate: float
    beta1: float
    beta2: float
    critic_steps: int
    penalty: float


def interpolate_samples(real: Tensor, fake: Tensor, rng: torch.Generator | None = None) -> Tensor:
    """Return a random point between each pair of samples, at which the gradient penalty is evaluated."""
    weights = draw_random(torch.rand, len(real), *[1] * (real.ndim - 1), device=real.device, rng=rng)
    return torch.lerp(real.float(), fake.float(), weights)


def compute_score_loss(scores: Tensor) -> Tensor:
    """`scores` has the critic's scores of the real samples, followed by those of equally many fake samples."""
    real_scores, fake_scores = scores.chunk(2)
    return fake_scores.mean() - real_scores.mean()


def compute_gradient_penalty(gradients: Tensor, weight: float) -> Tensor:
    # One norm per sample, not per batch. Unlike sqrt(sum of squares), vector_norm has a finite gradient at zero.
    norms = torch.linalg.vector_norm(gradients.flatten(1), dim=1)
    return weight * (norms - 1).square().mean()


def compute_critic_loss(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, penalty: float) -> Tensor:
    """`critic` returns one score per sample, higher for real. A score must not depend on the rest of the batch."""
    interpolates = interpolate_samples(real, fake).requires_grad_()
    (gradients,) = torch.autograd.grad(critic(interpolates).sum(), interpolates, create_graph=True)
    return compute_score_loss(critic(torch.cat([real, fake])).float()) + compute_gradient_penalty(gradients, penalty)
