"""3×3 convolutions by Winograd's algorithm (Lavin and Gray 2016), in float32.

A tile of m×m outputs takes (m + 2)² products per pair of channels, instead of 9m². The transforms are sparse matrix
products, and the products at each point of a tile are one group of a 1×1 convolution.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

INTERPOLATION_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
# An image is split into strips of about this many tiles: enough to reuse the weights, and few enough to stay in cache.
STRIP_TILE_COUNT = 128
# Below these sizes, the transforms and the larger weights cost more than the saved products.
MIN_OUTPUT_SIZE, MIN_CHANNEL_COUNT = 16, 32


def is_winograd_faster(weight: Tensor, output_size: int) -> bool:
    return output_size >= MIN_OUTPUT_SIZE and min(weight.shape[:2]) >= MIN_CHANNEL_COUNT


def _create_vandermonde(point_count: int, power_count: int) -> Tensor:
    """The last point is infinity."""
    points = torch.tensor(INTERPOLATION_POINTS[: point_count - 1], dtype=torch.float64)
    return torch.cat([points[:, None] ** torch.arange(power_count), torch.eye(power_count)[-1:]])


def _create_upsampling_matrix(tile_size: int, taps: Sequence[float]) -> Tensor:
    """Map a tile's window of the input to its window of the upsampled input. Both start at index -1."""
    matrix = torch.zeros(tile_size + 2, tile_size // 2 + 2, dtype=torch.float64)
    for column in range(matrix.shape[1]):
        for row, tap in enumerate(taps, start=2 * column - len(taps) // 2):
            if 0 <= row < len(matrix):
                matrix[row, column] = tap
    return matrix


class _SparseTransform:
    """Multiplies `matrix` by windows of its input's rows, as an embedding bag.

    The last axis of `row_indices` has each window's rows, with negative values for zero padding. The output has a row
    for each element of the broadcast of the two arguments' other axes. This is twice as fast as `torch.bmm`.
    """

    def __init__(self, matrix: Tensor, row_indices: Tensor, row_count: int) -> None:
        matrix, row_indices = torch.broadcast_tensors(matrix, row_indices)
        is_used = (matrix != 0) & (row_indices >= 0)
        self.weights, self.indices, self.row_count = matrix[is_used], row_indices[is_used].int(), row_count
        self.offsets = F.pad(is_used.sum(-1).flatten().cumsum(0), (1, 0)).int()

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.reshape(self.row_count, -1)
        return F.embedding_bag(
            self.indices, rows, self.offsets, mode="sum", per_sample_weights=self.weights, include_last_offset=True
        )


@dataclass(frozen=True)
class _Strip:
    input_rows: slice
    output_rows: slice
    input_transforms: tuple[_SparseTransform, _SparseTransform]
    output_transforms: tuple[_SparseTransform, _SparseTransform]


class WinogradConv:
    """A zero-padded 3×3 convolution of a square image, after an optional 2× upsampling with the filter `taps`."""

    def __init__(self, weight: Tensor, output_size: int, taps: Sequence[float] = ()) -> None:
        self.output_size, self.channel_count = output_size, len(weight)
        self.tile_size = 6 if output_size >= 64 else 4
        self.tiles_per_row = math.ceil(output_size / self.tile_size)
        self.scale_factor = 2 if taps else 1
        point_count = self.tile_size + 2
        input_matrix = _create_vandermonde(point_count, point_count).inverse().T
        if taps:
            input_matrix = input_matrix @ _create_upsampling_matrix(self.tile_size, taps)
        input_matrix = input_matrix.where(input_matrix.abs() > 1e-9, 0)
        # After nearest-neighbour upsampling, the input is always 0 at one of the points.
        is_used = input_matrix.any(1)
        self.input_matrix = input_matrix[is_used].float()
        self.output_matrix = _create_vandermonde(point_count, self.tile_size)[is_used].T.float()

        strip_count = min(self.tiles_per_row, math.ceil(self.tiles_per_row**2 / STRIP_TILE_COUNT))
        strip_rows = torch.arange(self.tiles_per_row).tensor_split(strip_count)
        self._strips = [self._plan_strip(tile_rows) for tile_rows in strip_rows]

        weight_matrix = _create_vandermonde(point_count, 3)[is_used].float()
        weights = torch.kron(weight_matrix, weight_matrix) @ weight.permute(2, 3, 0, 1).reshape(9, -1)
        self._tile_width = len(weights) * weight.shape[1]
        self._geometry = ([0, 0], [1, 1], [1, 1], len(weights))
        input_shape = [1, self._tile_width, 1, len(strip_rows[0]) * self.tiles_per_row]
        self._packed_weight = torch.ops.mkldnn._reorder_convolution_weight(
            weights.view(-1, weight.shape[1], 1, 1), *self._geometry, input_shape
        )

    def _get_windows(self, tile_indices: Tensor) -> Tensor:
        """Return each tile's input indices along one axis, with -1 outside the image."""
        stride = self.tile_size // self.scale_factor
        indices = tile_indices[:, None] * stride + torch.arange(-1, stride + 1)
        return indices.where(indices < self.output_size // self.scale_factor, -1)

    def _plan_strip(self, tile_rows: Tensor) -> _Strip:
        size, tile_size, point_count = self.output_size, self.tile_size, len(self.input_matrix)
        input_size = size // self.scale_factor
        row_windows, column_windows = map(self._get_windows, (tile_rows, torch.arange(self.tiles_per_row)))
        start, stop = max(int(row_windows[0, 0]), 0), int(row_windows.max()) + 1
        row_windows = row_windows.where(row_windows < 0, row_windows - start)
        first_row = int(tile_rows[0]) * tile_size
        output_rows = slice(first_row, min(first_row + len(tile_rows) * tile_size, size))

        # From (row, column) to (row, tile column, horizontal point), and then to (tile, vertical point, the same).
        pixel_indices = torch.arange((stop - start) * input_size).view(-1, input_size)
        windows = pixel_indices[:, column_windows].where(column_windows >= 0, -1)
        horizontal_input = _SparseTransform(self.input_matrix, windows[:, :, None], pixel_indices.numel())
        windows = row_windows[:, None] * self.tiles_per_row + torch.arange(self.tiles_per_row)[:, None]
        vertical_input = _SparseTransform(self.input_matrix, windows[:, :, None], (stop - start) * self.tiles_per_row)

        # From (tile, vertical point, horizontal point) to (row, tile column, the same), and then to (row, column).
        points = torch.arange(len(tile_rows) * self.tiles_per_row * point_count).view(len(tile_rows), -1, point_count)
        rows, columns = torch.arange(output_rows.stop - first_row), torch.arange(size)
        vertical_output = _SparseTransform(
            self.output_matrix[rows % tile_size, None], points[rows // tile_size], points.numel()
        )
        points = torch.arange(len(rows) * self.tiles_per_row * point_count).view(len(rows), -1, point_count)
        horizontal_output = _SparseTransform(
            self.output_matrix[columns % tile_size], points[:, columns // tile_size], points.numel()
        )
        return _Strip(
            slice(start, stop), output_rows, (horizontal_input, vertical_input), (vertical_output, horizontal_output)
        )

    def iterate_strips(self, pixels: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Convolve the H×W×C `pixels`. Yield the rows of each strip of the output, and their values."""
        for strip in self._strips:
            x = pixels[strip.input_rows]
            for transform in strip.input_transforms:
                x = transform(x)
            x = x.view(1, 1, -1, self._tile_width).permute(0, 3, 1, 2)
            x = torch.ops.mkldnn._convolution_pointwise.default(
                x, self._packed_weight, None, *self._geometry, "none", [], ""
            ).permute(0, 2, 3, 1)
            for transform in strip.output_transforms:
                x = transform(x)
            yield strip.output_rows, x.view(-1, self.output_size, self.channel_count)
