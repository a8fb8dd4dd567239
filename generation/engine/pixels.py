"""Convert between a network's images (N×3×H×W floats in [-1, 1]) and pixels (N×H×W×3 uint8)."""

import numpy as np
import torch
from torch import Tensor


def convert_to_pixels(images: Tensor) -> np.ndarray:
    return (images.float() * 127.5 + 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()


def convert_from_pixels(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1
