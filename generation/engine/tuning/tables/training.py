"""Train the WGAN-GP on a table's rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from generation.engine.training.wasserstein import WassersteinConfig, interpolate_samples
from generation.engine.tuning.tables.columns import compute_rank_scores
from generation.engine.tuning.tables.critic import Critic
from generation.engine.tuning.tables.networks import (
    LOGIT_SCALE,
    NOISE_DIM,
    DenseNetwork,
    Generator,
    RowLayout,
    get_generator_widths,
    initialise_weights,
)
from generation.engine.tuning.tables.splits import TableSplits

# Gives the initial outputs about the variance of real rows. With a smaller gain, they stay too narrow for many updates.
GENERATOR_GAIN = 1.9
# The saved weights are a moving average over about this fraction of the updates.
AVERAGING_FRACTION = 0.1


class TrainingData:
    """The training rows, as choice indices and scores. Only a batch is expanded to the critic's encoding."""

    def __init__(self, splits: TableSplits) -> None:
        self.layout = layout = RowLayout(splits.columns)
        choices = np.stack(
            [column.to_choices(values) for column, values in zip(splits.columns, splits.training.T, strict=True)],
            axis=1,
        )
        scores, rng = np.zeros(choices.shape, np.float32), np.random.default_rng(0)
        for index in layout.continuous_column_indices:
            is_remainder = choices[:, index] == len(splits.columns[index].levels)
            scores[is_remainder, index] = compute_rank_scores(splits.training[is_remainder, index], rng)
        self.choices = (torch.tensor(choices[:, layout.choice_column_indices]) + layout.block_starts).contiguous()
        self.scores = torch.tensor(scores[:, layout.continuous_column_indices]).contiguous()

    def sample_batch(self, row_count: int, rng: torch.Generator) -> Tensor:
        """Sample with replacement, so that `row_count` may exceed the table's length."""
        indices = torch.randint(len(self.choices), (row_count,), generator=rng)
        one_hot = self.layout.to_one_hot(self.choices.index_select(0, indices))
        return self.layout.encode_rows(one_hot, self.scores.index_select(0, indices))


class FlatAdam:
    """Adam for one vector of float32 weights, whose compute copy may have a lower precision."""

    def __init__(self, network: DenseNetwork, config: WassersteinConfig) -> None:
        self.network, self.step_count = network, torch.zeros(())
        self.first_moment, self.second_moment = torch.zeros_like(network.weights), torch.zeros_like(network.weights)
        self.options: dict[str, Any] = {"beta1": config.beta1, "beta2": config.beta2, "eps": 1e-8}
        self.options |= {"fused": True, "amsgrad": False, "weight_decay": 0, "maximize": False}

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        weights, moments = self.network.weights, ([self.first_moment], [self.second_moment])
        adam([weights], [gradient.float()], *moments, [], [self.step_count], lr=learning_rate, **self.options)
        self.network.compute_weights.copy_(weights)

    def get_state_tensors(self) -> list[Tensor]:
        network = self.network
        return [network.weights, network.compute_weights, self.first_moment, self.second_moment, self.step_count]


class TableTrainer:
    def __init__(self, data: TrainingData, config: WassersteinConfig, seed: int, dtype: torch.dtype) -> None:
        self.data, self.layout, self.config, self.step_count = data, data.layout, config, 0
        # Not torch's global generator, since other candidates train in other threads.
        self.rng = torch.Generator().manual_seed(seed)
        widths = get_generator_widths(self.layout)
        self.averaged_weights = initialise_weights(widths, self.rng, GENERATOR_GAIN)
        output_bias = self.averaged_weights[-self.layout.width :]
        output_bias[: self.layout.choice_count] = self.layout.real_probabilities.log() / LOGIT_SCALE
        self.generator = Generator(widths, self.averaged_weights.clone(), dtype)
        for parameter in self.generator.parameters:
            parameter.requires_grad_()
        self.critic = Critic(self.layout, config.batch, self.rng, dtype)
        self.generator_optimiser = FlatAdam(self.generator, config)
        self.critic_optimiser = FlatAdam(self.critic, config)

    def train(self, update_count: int, on_step: Callable[[], None]) -> bool:
        """Train up to `update_count` updates with a linear learning-rate decay. Return False if training diverges."""
        while self.step_count < update_count:
            if not self._update_networks(self.config.learning_rate * (1 - self.step_count / update_count)):
                return False
            self.averaged_weights.lerp_(self.generator.weights, 1 / (1 + AVERAGING_FRACTION * self.step_count))
            self.step_count += 1
            on_step()
        return True

    def calibrate_weights(self, row_count: int) -> Tensor:
        """Return the averaged weights for inference, calibrated on `row_count` generated rows."""
        generator = Generator(self.generator.widths, self.averaged_weights, self.generator.compute_weights.dtype)
        return generator.calibrate_weights(self._sample_noise(row_count), self.layout)

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": self._get_state_tensors(), "step_count": self.step_count, "rng": self.rng.get_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for tensor, saved_tensor in zip(self._get_state_tensors(), state["tensors"], strict=True):
            tensor.copy_(saved_tensor)
        self.step_count = state["step_count"]
        self.rng.set_state(state["rng"])

    def _get_state_tensors(self) -> list[Tensor]:
        optimisers = (self.generator_optimiser, self.critic_optimiser)
        return [
            self.averaged_weights,
            *(tensor for optimiser in optimisers for tensor in optimiser.get_state_tensors()),
        ]

    def _update_networks(self, learning_rate: float) -> bool:
        """Run the critic's steps and one generator step. Return whether the gradients are finite."""
        batch_size, critic_step_count = self.config.batch, self.config.critic_steps
        with torch.no_grad():
            real = self.data.sample_batch(batch_size * critic_step_count, self.rng)
            fake = self._generate_rows(batch_size * critic_step_count)
        interpolated = interpolate_samples(real, fake, self.rng)
        batches = [rows.view(critic_step_count, batch_size, -1) for rows in (real, fake, interpolated)]
        for rows in torch.cat(batches, dim=1).to(self.critic.compute_weights.dtype):
            self.critic_optimiser.step(self.critic.compute_weight_gradient(rows, self.config.penalty), learning_rate)
        generated = self._generate_rows(batch_size)
        # The generator's loss is the negated mean score.
        row_gradient = self.critic.compute_input_gradient(generated) / -batch_size
        gradients = torch.autograd.grad(generated, self.generator.parameters, row_gradient)
        self.generator_optimiser.step(torch.cat([gradient.flatten() for gradient in gradients]), learning_rate)
        return bool(row_gradient.sum().isfinite())

    def _generate_rows(self, row_count: int) -> Tensor:
        return self.layout.sample_rows(self.generator(self._sample_noise(row_count), centre_activations=True), self.rng)

    def _sample_noise(self, row_count: int) -> Tensor:
        return torch.randn(row_count, NOISE_DIM, generator=self.rng)
