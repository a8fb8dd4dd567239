"""The base classes of the built-in generators and scorers."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from generation.engine.priors import Prior, sample_normal
from generation.engine.sampling import SamplingOptions

PROBE_COUNT, PROBE_IMAGE_SIZE, PROBE_PROMPT = 3, 128, "a photograph of a flower"


def create_probe_images() -> Tensor:
    """Return the fixed images on which a model's results on two devices are compared."""
    noise = torch.rand(PROBE_COUNT, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    return nn.functional.interpolate(2 * noise - 1, PROBE_IMAGE_SIZE, mode="bilinear")


class Model(nn.Module):
    """A frozen network that computes in float32, and can create a reduced-precision copy for the search."""

    # The digest of the weights file.
    sha256: str = ""
    # Whether a CUDA graph can capture the forward pass, which must then never synchronise with the device.
    is_capturable = True
    # Whether a call takes a second argument, with the prompt of each row of the batch.
    takes_prompt = False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def copy_with_precision(self, dtype: torch.dtype) -> Callable[..., Tensor]:
        model = deepcopy(self)
        model.lower_precision(dtype)
        return model

    def lower_precision(self, dtype: torch.dtype) -> None:
        """Cast the expensive layers to `dtype`, in place. The input and output formats do not change."""
        raise NotImplementedError


class Generator(Model):
    """`generator(z)` returns N×3×H×W images, approximately in [-1, 1]."""

    architecture: str
    latent_dim: int
    # The width and height of the images, in pixels.
    size: int
    takes_truncation = False
    class_count = 0
    # A diffusion pipeline's settings, with its defaults filled in.
    sampling = SamplingOptions()
    prior: Prior = staticmethod(sample_normal)

    def __call__(self, z: Tensor, *prompts: Sequence[str]) -> Tensor:
        """`z` may be an array, or a tensor on any device."""
        return super().__call__(torch.as_tensor(z, dtype=torch.float32, device=self.device), *prompts).float()

    def create_probe_latents(self) -> Tensor:
        return torch.randn(PROBE_COUNT, self.latent_dim, generator=torch.Generator().manual_seed(0))

    def compute_probe_output(self) -> Tensor:
        return self(self.create_probe_latents())


class Scorer(Model):
    """`scorer(images)` returns N scores. Higher is better."""

    def __call__(self, images: Tensor, *prompts: Sequence[str]) -> Tensor:
        # Raters never see values outside [-1, 1], so the search must not gain from them.
        return super().__call__(images.to(self.device, torch.float32).clamp(-1, 1), *prompts)

    def compute_probe_output(self) -> Tensor:
        return self(create_probe_images())
