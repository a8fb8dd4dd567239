"""Differentiable augmentation (Zhao et al. 2020): real and generated images get the same kinds of distortion."""

import torch
from torch import Tensor
from torch.nn import functional as F

from generation.engine.hardware import draw_random

# As fractions of the image size.
MAX_SHIFT = 1 / 8
CUTOUT_SIZE = 1 / 4


def mirror_images(images: Tensor) -> Tensor:
    is_flipped = draw_random(torch.rand, len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(is_flipped, images.flip(3), images)


def augment_images(images: Tensor) -> Tensor:
    """Apply a random brightness, saturation, contrast, translation and square cutout to each image."""
    image_count, _, size, _ = images.shape
    random_values = draw_random(torch.rand, 7, image_count, 1, 1, 1, device=images.device)
    brightness, saturation, contrast, shift_x, shift_y, cutout_x, cutout_y = random_values

    x = images.float() + (brightness - 0.5)
    x = torch.lerp(x.mean(1, keepdim=True), x, 2 * saturation)
    x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, contrast + 0.5)

    centres = (torch.arange(size, device=x.device) + 0.5) / size
    x_centres, y_centres = centres.view(1, 1, 1, size), centres.view(1, 1, size, 1)
    source_coordinates = [
        axis + (2 * shift - 1) * MAX_SHIFT for axis, shift in ((x_centres, shift_x), (y_centres, shift_y))
    ]
    grid = torch.stack(torch.broadcast_tensors(*source_coordinates), dim=-1)[:, 0] * 2 - 1
    x = F.grid_sample(x, grid, mode="nearest", align_corners=False)
    return x * (((x_centres - cutout_x).abs() > CUTOUT_SIZE / 2) | ((y_centres - cutout_y).abs() > CUTOUT_SIZE / 2))
