"""The thesis's generator, and the layout of the rows that it passes to the critic."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from generation.engine.tuning.tables.columns import SCORE_MEAN_ABSOLUTE_DEVIATION, Column

NOISE_DIM = 32
GENERATOR_HIDDEN_WIDTHS = (128, 256, 512)
# The critic's input for a one-hot value of 1, and for a score of 1. At scale 1, every penalty weight in the gene's
# range constrains the critic too much. Unless scores are larger than one-hot values, it ignores their distributions.
ONE_HOT_SCALE = 14.0
SCORE_SCALE = 20.0
# The coefficient of a score's signed square, which makes the few rows in a tail matter to the critic.
TAIL_SCALE = 6.0
# An inverse temperature, so that a choice's probability can approach 1 within a short run.
LOGIT_SCALE = 2.0
CALIBRATION_ITERATIONS = 12
# Beyond this a probability is effectively 0 or 1, and the exponential could overflow.
MAX_LOGIT = 30


class RowLayout:
    """An encoded row has a one-hot block per column with several choices, then a score per continuous column."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.choice_column_indices = [index for index, column in enumerate(columns) if len(column.probabilities) > 1]
        self.continuous_column_indices = [index for index, column in enumerate(columns) if column.is_continuous]
        blocks = [columns[index].probabilities for index in self.choice_column_indices]
        block_sizes = torch.tensor([len(block) for block in blocks], dtype=torch.long)
        # Both bounds are inclusive.
        self.block_ends = block_sizes.cumsum(0) - 1
        self.block_starts = self.block_ends + 1 - block_sizes
        self.real_probabilities = torch.tensor([probability for block in blocks for probability in block])
        self.choice_count = len(self.real_probabilities)
        self.width = self.choice_count + len(self.continuous_column_indices)
        block_indices = torch.arange(len(blocks)).repeat_interleave(block_sizes)
        self.block_membership = (block_indices[:, None] == torch.arange(len(blocks))).float()
        # A score applies only where its column takes its last choice, the remainder. A column without a block always
        # does, and refers to a padding value of 1 at index choice_count.
        end_by_column = dict(zip(self.choice_column_indices, self.block_ends.tolist(), strict=True))
        self.gate_indices = torch.tensor(
            [end_by_column.get(index, self.choice_count) for index in self.continuous_column_indices], dtype=torch.long
        )

    def split_outputs(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the generator's logits and its scores."""
        logits, scores = outputs.float().split([self.choice_count, len(self.continuous_column_indices)], dim=1)
        return logits, scores

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        """Apply a softmax to each block."""
        return self.normalise_blocks((LOGIT_SCALE * logits).clamp(-MAX_LOGIT, MAX_LOGIT).exp())

    def normalise_blocks(self, odds: Tensor) -> Tensor:
        return odds / (odds @ self.block_membership @ self.block_membership.T)

    def fit_odds_factors(self, probabilities: Tensor) -> Tensor:
        """Return the factor for each choice's odds that gives it its real frequency over these rows."""
        factors = torch.ones(self.choice_count)
        for _ in range(CALIBRATION_ITERATIONS):
            block_totals = probabilities @ (factors[:, None] * self.block_membership)
            choice_totals = (probabilities.T @ block_totals.reciprocal() * self.block_membership).sum(1)
            factors = self.real_probabilities * len(probabilities) / choice_totals
        return factors

    def sample_choices(self, probabilities: Tensor, rng: torch.Generator) -> Tensor:
        """Return one row index per block. Block b spans b to b + 1 of the cumulative probabilities."""
        block_count = len(self.block_starts)
        targets = torch.rand(len(probabilities), block_count, generator=rng) + torch.arange(block_count)
        return torch.searchsorted(probabilities.cumsum(1), targets).clamp(self.block_starts, self.block_ends)

    def to_one_hot(self, choices: Tensor) -> Tensor:
        return torch.zeros(len(choices), self.choice_count).scatter_(1, choices, 1)

    def get_score_gates(self, probabilities: Tensor) -> Tensor:
        """Return the probability that each score applies."""
        return torch.nn.functional.pad(probabilities, (0, 1), value=1).index_select(1, self.gate_indices)

    def encode_rows(self, one_hot: Tensor, scores: Tensor) -> Tensor:
        scaled_scores = scores * (SCORE_SCALE + TAIL_SCALE * scores.abs()) * self.get_score_gates(one_hot)
        return torch.cat([ONE_HOT_SCALE * one_hot, scaled_scores], dim=1)

    def sample_rows(self, outputs: Tensor, rng: torch.Generator) -> Tensor:
        """Encode `outputs` with hard one-hot choices, as real rows have, and straight-through gradients."""
        logits, scores = self.split_outputs(outputs)
        probabilities = self.compute_probabilities(logits)
        one_hot = self.to_one_hot(self.sample_choices(probabilities.detach(), rng))
        if probabilities.requires_grad:
            one_hot = one_hot + (probabilities - probabilities.detach())
        return self.encode_rows(one_hot, scores)


class DenseNetwork:
    """Dense layers with ReLU between them. All weights are views of one vector, so one operation updates them."""

    def __init__(self, widths: Sequence[int], weights: Tensor, dtype: torch.dtype = torch.float32) -> None:
        self.widths, self.weights = widths, weights
        # A copy in the compute precision, or `weights` itself if that has the same dtype.
        self.compute_weights = weights.to(dtype)
        shapes = _get_parameter_shapes(widths)
        segments = self.compute_weights.split([shape.numel() for shape in shapes])
        self.parameters = [segment.view(shape) for segment, shape in zip(segments, shapes, strict=True)]
        self.layers = list(zip(self.parameters[::2], self.parameters[1::2], strict=True))


class Generator(DenseNetwork):
    def __call__(self, noise: Tensor, centre_activations: bool = False) -> Tensor:
        """Training sets `centre_activations` to subtract each layer's batch mean.

        ReLU outputs are non-negative, so each Adam step would otherwise shift all rows in the same direction, and the
        generator would oscillate instead of converging.
        """
        x = noise.to(self.compute_weights.dtype)
        for weight, bias in self.layers[:-1]:
            x = torch.addmm(bias, x, weight).relu_()
            if centre_activations:
                mean = x.sum(0) / len(x)
                x = x - mean if x.requires_grad else x.sub_(mean)
        weight, bias = self.layers[-1]
        return torch.addmm(bias, x, weight)

    @torch.no_grad()
    def calibrate_weights(self, noise: Tensor, layout: RowLayout) -> Tensor:
        """Return weights for inference, with the centring folded into the biases.

        Each choice gets its real frequency. Each score gets its real mean and its real dispersion, which weight
        averaging has reduced.
        """
        calibrated, x = DenseNetwork(self.widths, self.weights.clone()), noise.to(self.compute_weights.dtype)
        for (weight, bias), (next_weight, next_bias) in zip(self.layers, calibrated.layers[1:], strict=False):
            x = torch.addmm(bias, x, weight).relu_()
            mean = x.mean(0)
            x -= mean
            next_bias -= mean.float() @ next_weight
        output_weight, output_bias = calibrated.layers[-1]
        logits, scores = layout.split_outputs(torch.addmm(self.layers[-1][1], x, self.layers[-1][0]))
        probabilities = layout.compute_probabilities(logits)
        factors = layout.fit_odds_factors(probabilities)
        output_bias[: layout.choice_count] += factors.log() / LOGIT_SCALE
        gates = layout.get_score_gates(layout.normalise_blocks(probabilities * factors))
        mean = (gates * scores).sum(0) / gates.sum(0)
        # Matching the standard deviation instead would widen the bulk of a column to compensate for a thin tail.
        scale = (gates * (scores - mean).abs()).sum(0) / gates.sum(0) / SCORE_MEAN_ABSOLUTE_DEVIATION
        output_bias[layout.choice_count :].sub_(mean).div_(scale)
        output_weight[:, layout.choice_count :].div_(scale)
        return calibrated.weights


def get_generator_widths(layout: RowLayout) -> tuple[int, ...]:
    return NOISE_DIM, *GENERATOR_HIDDEN_WIDTHS, layout.width


def count_weights(widths: Sequence[int]) -> int:
    return sum(shape.numel() for shape in _get_parameter_shapes(widths))


def initialise_weights(widths: Sequence[int], rng: torch.Generator, gain: float = 1) -> Tensor:
    """Return Glorot uniform weights and zero biases, the Keras defaults."""
    parameters = [torch.zeros(shape) for shape in _get_parameter_shapes(widths)]
    for weight in parameters[::2]:
        torch.nn.init.xavier_uniform_(weight, gain, generator=rng)
    return torch.cat([parameter.flatten() for parameter in parameters])


def _get_parameter_shapes(widths: Sequence[int]) -> list[torch.Size]:
    return [torch.Size(shape) for inputs, outputs in pairwise(widths) for shape in ((inputs, outputs), (outputs,))]
