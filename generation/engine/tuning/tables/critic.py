"""The thesis's critic, with a hand-written backward pass.

With autograd (`compute_critic_loss`), a training on Adult takes about 1.25 times the CPU time in float32. The critic is
piecewise linear, so the penalty's gradient needs only one extra forward pass instead of a double backward pass. Real,
generated and interpolated rows then share each matrix product, and every step reuses the same buffers. A test compares
the gradients with autograd's.
"""

import torch
from torch import Tensor

from generation.engine.training.wasserstein import compute_gradient_penalty, compute_score_loss
from generation.engine.tuning.tables.networks import DenseNetwork, RowLayout, initialise_weights

HIDDEN_WIDTHS = (512, 256, 128)
# Applied after each hidden layer but the last. The critic has no inference mode, so activations are not rescaled.
DROPOUT_PROBABILITY = 0.1
# Each dropout mask is a random slice of one long mask, since sampling a new one takes longer than the layer itself.
MASK_OFFSET_COUNT = 2**16
# A float is positive exactly when its bit pattern is a positive integer. Integer views need no conversion.
INTEGER_DTYPES = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


class Critic(DenseNetwork):
    def __init__(self, layout: RowLayout, batch_size: int, rng: torch.Generator, dtype: torch.dtype) -> None:
        widths = (layout.width, *HIDDEN_WIDTHS, 1)
        super().__init__(widths, initialise_weights(widths, rng), dtype)
        self.batch_size, self.rng = batch_size, rng
        mask_length = MASK_OFFSET_COUNT + 3 * batch_size * max(HIDDEN_WIDTHS)
        self.dropout_mask = (torch.rand(mask_length, generator=rng) >= DROPOUT_PROBABILITY).to(INTEGER_DTYPES[dtype])
        self.transposed_weights = [weight.T for weight, _ in self.layers]
        # The loss is linear in the scores, so its gradient is constant. Interpolated rows backpropagate 1.
        scores = torch.zeros(2 * batch_size, 1, requires_grad=True)
        (score_gradient,) = torch.autograd.grad(compute_score_loss(scores), scores)
        self.score_gradient = torch.cat([score_gradient, torch.ones(batch_size, 1)]).to(dtype)
        # For each hidden layer, buffers for its activations and their gradients. Interpolated rows come last.
        self.activations = [torch.empty(3 * batch_size, width, dtype=dtype) for width in HIDDEN_WIDTHS]
        self.deltas = [torch.empty_like(buffer) for buffer in self.activations]
        self.interpolated_activations = [buffer[-batch_size:] for buffer in self.activations]
        self.interpolated_deltas = [buffer[-batch_size:] for buffer in self.deltas]
        # Has the layout of the weights. The last bias shifts all scores equally, so its gradient stays zero.
        self.gradient = DenseNetwork(widths, torch.zeros_like(self.compute_weights), dtype)

    def compute_input_gradient(self, rows: Tensor) -> Tensor:
        """Return the gradient of each row's score with respect to that row, for one batch."""
        rows = rows.detach().to(self.compute_weights.dtype)
        return self._backpropagate(rows, self.interpolated_activations, self.interpolated_deltas)

    def compute_weight_gradient(self, rows: Tensor, penalty_weight: float) -> Tensor:
        """Return the loss's gradient. `rows` has a real, a generated and an interpolated batch, and is overwritten."""
        input_gradient = self._backpropagate(rows, self.activations, self.deltas).requires_grad_()
        penalty = compute_gradient_penalty(input_gradient, penalty_weight)
        (penalty_gradient,) = torch.autograd.grad(penalty, input_gradient)
        # Propagate that gradient forward in place of the interpolated rows, through the units that they activated.
        tangent = rows[-self.batch_size :].copy_(penalty_gradient)
        for (weight, _), activations in zip(self.layers, self.interpolated_activations, strict=False):
            tangent = _zero_inactive_units(tangent @ weight, activations, out=activations)
        layers = zip(self.gradient.layers, (rows, *self.activations), self.deltas, strict=False)
        for (weight_gradient, bias_gradient), inputs, deltas in layers:
            torch.mm(inputs.T, deltas, out=weight_gradient)
            # The input gradient, and so the penalty, does not depend on the biases.
            torch.sum(deltas[: -self.batch_size], 0, out=bias_gradient)
        torch.mm(self.score_gradient.T, self.activations[-1], out=self.gradient.layers[-1][0].view(1, -1))
        return self.gradient.compute_weights

    def _backpropagate(self, rows: Tensor, activations: list[Tensor], deltas: list[Tensor]) -> Tensor:
        """Fill `activations` and `deltas`, and return the input gradient of the last batch in `rows`."""
        mask_offsets = torch.randint(MASK_OFFSET_COUNT, (len(HIDDEN_WIDTHS) - 1,), generator=self.rng).tolist()
        for (weight, bias), inputs, outputs in zip(self.layers, (rows, *activations), activations, strict=False):
            bits = torch.addmm(bias, inputs, weight, out=outputs).view(self.dropout_mask.dtype).relu_()
            if mask_offsets:
                bits.mul_(self.dropout_mask.as_strided(outputs.shape, outputs.stride(), mask_offsets.pop()))
        last_delta = self.score_gradient[-len(rows) :] * self.transposed_weights[-1]
        _zero_inactive_units(last_delta, activations[-1], out=deltas[-1])
        for index in range(len(HIDDEN_WIDTHS) - 1, 0, -1):
            delta = torch.mm(deltas[index], self.transposed_weights[index], out=deltas[index - 1])
            _zero_inactive_units(delta, activations[index - 1], out=delta)
        return (self.interpolated_deltas[0] @ self.transposed_weights[0]).float()


def _zero_inactive_units(values: Tensor, activations: Tensor, out: Tensor) -> Tensor:
    """Equivalent to torch.where(activations > 0, values, 0), and several times as fast."""
    dtype = INTEGER_DTYPES[out.dtype]
    torch.ops.aten.threshold_backward.grad_input(
        values.view(dtype), activations.view(dtype), 0, grad_input=out.view(dtype)
    )
    return out
