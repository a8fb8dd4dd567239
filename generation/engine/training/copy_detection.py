"""Find each sample's nearest training photograph, to detect a generator that memorises its data."""

import numpy as np
import torch
from torch import Tensor

THUMBNAIL_SIZE = 16
BATCH_SIZE = 64
MAX_DISTANCE_SAMPLE_COUNT = 256
# A sample is a copy if its distance to a photograph is below this fraction of the median nearest-neighbour distance.
COPY_DISTANCE_RATIO = 1 / 3


def _create_thumbnails(images: np.ndarray) -> Tensor:
    block_size = images.shape[1] // THUMBNAIL_SIZE
    thumbnails = torch.empty(len(images), THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3)
    for start in range(0, len(images), BATCH_SIZE):
        batch = torch.tensor(images[start : start + BATCH_SIZE])
        blocks = batch.view(-1, THUMBNAIL_SIZE, block_size, THUMBNAIL_SIZE, block_size, 3)
        thumbnails[start : start + BATCH_SIZE] = blocks.float().mean((2, 4))
    return thumbnails


class CopyDetector:
    """Compares 16×16 thumbnails, which is fast enough to cover every photograph and its mirror image."""

    def __init__(self, photos: np.ndarray) -> None:
        self.photos, self.thumbnails = photos, _create_thumbnails(photos).flatten(1)
        subset = self.thumbnails[:: -(-len(photos) // MAX_DISTANCE_SAMPLE_COUNT)]
        # The second-smallest distance, since a photograph's smallest is to itself.
        self.median_distance = float(torch.cdist(subset, self.thumbnails).kthvalue(2).values.median())

    def find_nearest(self, samples: np.ndarray) -> tuple[list[np.ndarray], float]:
        """Return each sample's nearest photograph, mirrored if that is nearer, and the fraction of copies."""
        thumbnails = _create_thumbnails(samples)
        direct, mirrored = (torch.cdist(x.flatten(1), self.thumbnails).min(1) for x in (thumbnails, thumbnails.flip(2)))
        nearest_photos = [
            self.photos[int(mirrored.indices[index])][:, ::-1]
            if is_mirrored
            else self.photos[int(direct.indices[index])]
            for index, is_mirrored in enumerate(mirrored.values < direct.values)
        ]
        is_copy = torch.minimum(direct.values, mirrored.values) < COPY_DISTANCE_RATIO * self.median_distance
        return nearest_photos, float(is_copy.float().mean())
