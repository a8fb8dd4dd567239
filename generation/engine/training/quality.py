"""The distance between generated images and the photographs, in features of a network that the critic does not use."""

from torch import Tensor

# Scales the distance so that typical values lie between 1 and 100.
DISTANCE_SCALE = 1000


def compute_kernel_distance(generated: Tensor, photos: Tensor) -> float:
    """Return the unbiased squared maximum mean discrepancy of two sets of unit vectors, under KID's cubic kernel.

    Lower is better. It rises with both low fidelity and low diversity. Unlike FID, it needs only a few hundred images.
    """

    def compute_kernel(x: Tensor, y: Tensor) -> Tensor:
        return ((x.double() @ y.double().T + 1) / 2) ** 3

    def compute_off_diagonal_mean(x: Tensor) -> Tensor:
        values = compute_kernel(x, x)
        return (values.sum() - values.trace()) / (len(x) * (len(x) - 1))

    cross_mean = compute_kernel(generated, photos).mean()
    return DISTANCE_SCALE * float(
        compute_off_diagonal_mean(generated) + compute_off_diagonal_mean(photos) - 2 * cross_mean
    )
