"""Choose the clusters of intervals and resamples: scene groups, or scenes if there is only one group."""

import numpy as np


def count_distinct(values: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Return the number of distinct `values` in each cell. Both arrays hold non-negative integers."""
    stride = int(values.max(initial=0)) + 1
    return np.bincount(np.unique(cell.astype(np.int64) * stride + values) // stride)


def compact_indices(indices: np.ndarray) -> np.ndarray:
    """Renumber the distinct values consecutively from 0, in ascending order."""
    return (np.cumsum(np.bincount(indices) > 0, dtype=np.int32) - 1)[indices]


def choose_clusters(
    scene: np.ndarray, scene_group: np.ndarray | None, cell: np.ndarray | None = None, has_fixed_scenes: bool = False
) -> np.ndarray:
    """Return each vote's cluster. A cell with one group has no between-group variance, so it clusters by scene."""
    if has_fixed_scenes:
        # Fixed scenes have no sampling variance, and every estimator drops a clustering that has one cluster.
        return np.zeros_like(scene)
    if scene_group is None:
        return scene
    cell = np.zeros_like(scene) if cell is None else cell
    return np.where((count_distinct(scene_group, cell) > 1)[cell], scene_group, scene)
