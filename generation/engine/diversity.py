"""LPIPS (Zhang et al. 2018) on VGG-16, and the diversity of a set of images as in the EvolGAN paper's Table 4."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from generation.engine.backbones import Backbone
from generation.engine.catalogue import BUNDLED_DIRECTORY, LPIPS_BACKBONE
from generation.engine.hardware import use_exact_float32
from generation.engine.model import create_probe_images
from generation.engine.pixels import convert_from_pixels

BACKBONE = LPIPS_BACKBONE.name
# The last activation at each of the backbone's five scales.
FEATURE_INDICES = (0, 1, 2, 3, 4)
# Images are resized so that the longer side is at most the first, and the shorter side at least the second.
MAX_IMAGE_SIZE, MIN_IMAGE_SIZE = 256, 16


class Lpips(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(BACKBONE, features_only=True, out_indices=FEATURE_INDICES)
        weights = load_file(BUNDLED_DIRECTORY / "lpips" / "vgg.safetensors")
        self.weights = nn.ParameterList(weights[str(index)].sqrt().view(1, -1, 1, 1) for index in FEATURE_INDICES)
        self.requires_grad_(False)

    def embed_images(self, images: Tensor) -> Tensor:
        """Return vectors whose squared Euclidean distance is LPIPS, so that each image needs one forward pass."""
        with use_exact_float32():
            feature_maps = self.backbone(images)
        weighted_maps = [
            weight * x / (x.norm(dim=1, keepdim=True) + 1e-10) / math.sqrt(x[0, 0].numel())
            for x, weight in zip(feature_maps, self.weights, strict=True)
        ]
        return torch.cat([x.permute(0, 2, 3, 1).flatten(1) for x in weighted_maps], dim=1)

    def embed_pixels(
        self, pixels: np.ndarray, reference_shape: tuple[int, ...], max_size: int = MAX_IMAGE_SIZE
    ) -> Tensor:
        """Embed one H×W×3 image, resized to the size at which an image of `reference_shape` is measured."""
        scale = min(1, max_size / max(reference_shape[:2]))
        size = [max(MIN_IMAGE_SIZE, round(length * scale)) for length in reference_shape[:2]]
        image = convert_from_pixels(torch.tensor(pixels[None], device=self.backbone.gain.device))
        return self.embed_images(F.interpolate(image, size, mode="bilinear", antialias=True))

    def compute_probe_output(self) -> Tensor:
        return self.embed_images(create_probe_images().to(self.backbone.gain.device))

    def compare_images(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return the LPIPS distance between two H×W×3 images."""
        return compute_distance(self.embed_pixels(first, first.shape), self.embed_pixels(second, first.shape))


def compute_distance(first: Tensor, second: Tensor) -> float:
    return float((first - second).square().sum())


@dataclass(frozen=True)
class DiversityEstimate:
    image_count: int
    # The mean LPIPS between random pairs. None with fewer than two images.
    mean: float | None
    # None with fewer than four images.
    standard_error: float | None


def estimate_diversity(lpips: Lpips, images: Iterable[np.ndarray]) -> DiversityEstimate:
    """`images` must be in random order. Each is compared with the previous one, so at most two are in memory."""
    distances, image_count, previous_embedding, reference_shape = [], 0, None, None
    for pixels in images:
        reference_shape = reference_shape or pixels.shape
        embedding = lpips.embed_pixels(pixels, reference_shape)
        if previous_embedding is not None:
            distances.append(compute_distance(previous_embedding, embedding))
        previous_embedding, image_count = embedding, image_count + 1
    if len(distances) < 3:
        return DiversityEstimate(image_count, float(np.mean(distances)) if distances else None, None)
    deviations = np.array(distances) - np.mean(distances)
    # Consecutive distances share an image, so the variance includes their covariance.
    variance = (deviations @ deviations + 2 * max(0, deviations[1:] @ deviations[:-1])) / (len(distances) - 1)
    return DiversityEstimate(image_count, float(np.mean(distances)), math.sqrt(variance / len(distances)))
