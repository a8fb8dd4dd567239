"""The base class of the image trainers: batch sampling, the moving average of the generator, and resumable state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from generation.engine import mps
from generation.engine.generators.fastgan import FrozenFastGan
from generation.engine.generators.pokegan import FrozenPokeGan
from generation.engine.hardware import get_default_device, get_fastest_dtype
from generation.engine.layers import cast_network

# The saved weights are a moving average over approximately this fraction of the steps so far.
AVERAGING_FRACTION = 0.04
# A set of photographs up to this size is copied to the GPU once. A larger one is copied batch by batch.
MAX_DEVICE_PHOTO_BYTES = 2**30
BATCH_NORM_SAMPLE_COUNT = 256


class Trainer(ABC):
    # The Generator class that loads the trained network's weights.
    frozen_class: type[FrozenFastGan | FrozenPokeGan]

    def __init__(self, photos: np.ndarray, device: torch.device, generator: nn.Module, batch_size: int) -> None:
        """`photos` is N×S×S×3 uint8, and may be a memory map."""
        self.photos, self.device, self.dtype, self.batch_size = photos, device, get_fastest_dtype(device), batch_size
        fits_on_device = device.type == "cuda" and photos.nbytes <= MAX_DEVICE_PHOTO_BYTES
        self.device_photos = torch.tensor(photos, device=device) if fits_on_device else None
        self.generator = cast_network(generator, torch.float32).to(device)
        self.average = deepcopy(self.generator).requires_grad_(False)
        self.step_count = 0

    @abstractmethod
    def sample_latents(
        self, count: int, rng: torch.Generator | None = None, device: torch.device | None = None
    ) -> Tensor:
        """Sample the generator's prior, by default on the CPU."""

    @abstractmethod
    def _train_networks(self) -> None:
        """Update the critic, and then the generator once."""

    @abstractmethod
    def _get_components(self) -> dict[str, Any]:
        """Return every module and optimiser that has state, by its key in checkpoint.pt."""

    def step(self) -> None:
        self._train_networks()
        self.step_count += 1
        with torch.no_grad():
            weight = 1 / (1 + AVERAGING_FRACTION * self.step_count)
            torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), weight)
        # The caller times the step.
        torch.get_device_module(self.device).synchronize()

    def build_averaged_generator(self) -> nn.Module:
        """Return a copy of the moving average, with recomputed batch-norm statistics."""
        network = deepcopy(self.average)
        with self._use_autocast():
            update_bn(self.sample_latents(BATCH_NORM_SAMPLE_COUNT).to(self.device).split(16), network)
        return network.eval()

    def state_dict(self) -> dict[str, Any]:
        states = {key: component.state_dict() for key, component in self._get_components().items()}
        return {**states, "steps": self.step_count, "random": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, component in self._get_components().items():
            component.load_state_dict(state[key])
        self.step_count = state["steps"]
        torch.manual_seed(self.step_count)  # Reseeds the GPU, which would otherwise repeat the first batches.
        torch.set_rng_state(state["random"])

    def _use_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def _generate_batch(self) -> Tensor:
        with self._use_autocast():
            return self.generator(self.sample_latents(self.batch_size, device=self.device))

    def _sample_photos(self) -> Tensor:
        """Return a random uint8 batch, on the device."""
        if self.device_photos is not None:
            return self.device_photos[torch.randint(len(self.photos), (self.batch_size,), device=self.device)]
        indices = torch.randint(len(self.photos), (self.batch_size,)).numpy()
        return torch.from_numpy(self.photos[indices]).to(self.device)


def select_training_device(create_trainer: Callable[[torch.device], Trainer]) -> torch.device:
    """Return the fastest device. MPS is used only if the first step there updates the generator as the CPU does."""

    def compute_update(device: torch.device) -> Tensor:
        trainer = create_trainer(device)
        initial_weights = _flatten_weights(trainer.generator)
        trainer.step()
        return _flatten_weights(trainer.generator) - initial_weights

    if mps.is_mps_available():
        return mps.select_matching_device("Training", compute_update, mps.MAX_UPDATE_ERROR)
    return get_default_device()


def _flatten_weights(network: nn.Module) -> Tensor:
    return torch.cat([weights.detach().flatten() for weights in network.parameters()])


def step_optimiser(optimiser: torch.optim.Optimizer, loss: Tensor, network: nn.Module) -> None:
    """Take one step on `loss`, with gradients for the parameters of `network` only."""
    optimiser.zero_grad()
    loss.backward(inputs=list(network.parameters()))
    optimiser.step()
