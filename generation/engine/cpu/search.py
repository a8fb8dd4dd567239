"""The search's objective on an x86 CPU: one image per core, the fastest form of the generator, and an int8 scorer."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from generation.engine.cpu.generators import CONVERTIBLE_GENERATORS, convert_generator
from generation.engine.cpu.int8 import MAX_ACTIVATION, Int8Conv
from generation.engine.cpu.scorers import QUANTISABLE_SCORERS, quantise_scorer
from generation.engine.cpu.threads import map_on_cores
from generation.engine.cpu.winograd import WinogradConv
from generation.engine.model import Generator
from generation.engine.scorers.realism import RealismScorer

# Below about this budget, one chain on two cores saves less time than converting the models takes.
MIN_TOTAL_BUDGET = 160
CALIBRATION_SEED = 0
# The scorers that have been measured to keep at least 95% of the search's gain in int8.
DEFAULT_INT8_SCORERS = (RealismScorer,)
Network = Callable[[Tensor], Tensor]


@cache
def has_onednn_kernels() -> bool:
    """Return whether this CPU and this build of torch compute the int8 and Winograd convolutions correctly."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    ones, weight = torch.ones(32), torch.ones(32, 32, 3, 3)
    # The largest activations and weights would show any saturation.
    pixels = torch.full((3, 3, 32), MAX_ACTIVATION, dtype=torch.uint8)
    try:
        conv = Int8Conv(
            weight, 0 * ones, (1, 1), (0, 0), input_scales=ones, input_means=pixels[0, 0], output_scales=None
        )
        int8_output = conv(pixels[None].permute(0, 3, 1, 2)).flatten()
        ((_, winograd_output),) = WinogradConv(weight, 3).iterate_strips(pixels.float())
    except (AttributeError, RuntimeError):
        return False
    expected = weight[0].sum() * MAX_ACTIVATION
    return all(torch.allclose(output, expected, rtol=1e-4) for output in (int8_output, winograd_output[1, 1]))


def supports_int8(generator: Any, scorer: Any) -> bool:
    # A diffusion pipeline is not thread-safe, and takes far longer than its scorer.
    is_gan = isinstance(generator, Generator) and not generator.sampling.get_values()
    return (
        is_gan
        and isinstance(scorer, QUANTISABLE_SCORERS)
        and generator.device.type == scorer.device.type == "cpu"
        and has_onednn_kernels()
    )


class PerCoreObjective:
    """Scores each latent alone, so that a score depends only on the models and the latent. `dtype` is the generator's.

    The models are converted at the first call.
    """

    def __init__(self, generator: Generator, scorer: Any, dtype: torch.dtype, is_quantised: bool) -> None:
        self.generator, self.scorer, self.dtype, self.is_quantised = generator, scorer, dtype, is_quantised
        int8_precision = "int8" if dtype == torch.float32 else "bfloat16 and int8"
        self.precision = int8_precision if is_quantised else "float32"

    def __call__(self, z: Tensor) -> Tensor:
        generator, scorer = self._converted_models
        return torch.cat(map_on_cores(lambda row: scorer(generator(row)), z.split(1))).double()

    @cached_property
    def _converted_models(self) -> tuple[Network, Network]:
        return map_on_cores(lambda _: self._convert_models(), [None])[0]

    def _convert_models(self) -> tuple[Network, Network]:
        generator: Network = self.generator
        if self.dtype != torch.float32:
            generator = self.generator.copy_with_precision(self.dtype)
        elif isinstance(generator, CONVERTIBLE_GENERATORS):
            generator = convert_generator(generator)

        def generate_images(image_count: int) -> Tensor:
            rng, prior = np.random.default_rng(CALIBRATION_SEED), self.generator.prior
            latents = torch.from_numpy(prior(rng, image_count * self.generator.latent_dim)).view(image_count, -1)
            return torch.cat([generator(row) for row in latents.split(1)])

        return generator, quantise_scorer(self.scorer, generate_images) if self.is_quantised else self.scorer


def create_per_core_objective(
    generator: Any, scorer: Any, dtype: torch.dtype, precision: str | None
) -> PerCoreObjective | None:
    """Return None if the search should run in batches. `precision` is the requested one, or None for the default."""
    if precision not in (None, "int8") or not supports_int8(generator, scorer):
        return None
    is_quantised = precision == "int8" or isinstance(scorer, DEFAULT_INT8_SCORERS)
    return PerCoreObjective(generator, scorer, dtype, is_quantised) if is_quantised or dtype == torch.float32 else None
