"""A scorer that was trained on votes: a linear Bradley-Terry head on frozen DINOv2 features."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from generation.engine.backbones import Backbone
from generation.engine.catalogue import LEARNED_SCORER_BACKBONE
from generation.engine.checkpoints import read_checkpoint, translate_structure_errors
from generation.engine.hardware import move_to_device, use_exact_float32
from generation.engine.layers import cast_network, match_input_format, resize_bilinear
from generation.engine.model import Scorer, create_probe_images
from generation.engine.pixels import convert_from_pixels
from generation.engine.scorers.learned_file import FEATURE_COUNT, FEATURE_VERSION

INPUT_SIZE = 224
# Early blocks respond to texture and artefacts, and late ones to content.
BLOCK_INDICES = [3, 7, 11]


class FeatureExtractor(nn.Module):
    """The class token, and the mean and standard deviation of the patch tokens after three blocks."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(LEARNED_SCORER_BACKBONE.name, num_classes=0, img_size=INPUT_SIZE)

    def forward(self, images: Tensor) -> Tensor:
        network: Any = self.backbone.network
        pixels = self.backbone.normalise_images(resize_bilinear(images, (INPUT_SIZE, INPUT_SIZE)))
        tokens, patch_tokens = network.forward_intermediates(
            match_input_format(network, pixels), BLOCK_INDICES, norm=True, output_fmt="NLC"
        )
        statistics = [value for block in patch_tokens for value in torch.std_mean(block.float(), dim=1)]
        return torch.cat([tokens[:, 0].float(), *statistics], dim=1)

    def compute_probe_output(self) -> Tensor:
        return self(create_probe_images().to(self.backbone.gain.device))

    @torch.no_grad()
    def extract_features(self, pixels: np.ndarray) -> np.ndarray:
        """Return the float32 features of one H×W×3 image."""
        with use_exact_float32():
            images = convert_from_pixels(torch.tensor(pixels[None], device=self.backbone.gain.device))
            return self(images)[0].cpu().numpy()


def load_feature_extractor() -> FeatureExtractor:
    return move_to_device(FeatureExtractor(), None)


class LearnedScorer(Scorer):
    """The difference between two images' scores is the log odds that a rater prefers the first."""

    weight: Tensor
    centre: Tensor

    def __init__(self, path: Path) -> None:
        super().__init__()
        content = read_checkpoint(path)
        with translate_structure_errors(path, "a scorer that was trained on votes"):
            for name in ("weight", "centre"):
                self.register_buffer(name, content[f"{FEATURE_VERSION}.{name}"].float().view(FEATURE_COUNT))
        self.extractor = FeatureExtractor()

    def forward(self, images: Tensor) -> Tensor:
        return (self.extractor(images) - self.centre) @ self.weight

    def lower_precision(self, dtype: torch.dtype) -> None:
        cast_network(self.extractor.backbone.network, dtype)
