"""Draw a balanced, connected subset of the possible pairs. The same arguments always give the same subset.

Conditions and scenes are indices. `comparisons` has one row of two conditions per comparison, and
`has_scene[condition, scene]` is True if that image exists. The draw has two steps: the number of pairs of each
comparison, and then their scenes.
"""

from collections.abc import Sequence

import numpy as np

RANDOM_SEED = 0
# Pairs are allocated in steps that shrink to 1, so that the number of steps is logarithmic in the number of pairs.
STEPS_PER_COMPARISON = 4
MAX_SCENE_PASSES = 8
# Up to this many comparisons × scenes, the few pairs that the passes leave uneven are corrected one by one.
MAX_EXACT_CELLS = 2_000_000


def count_common_scenes(comparisons: np.ndarray, has_scene: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(has_scene[a] & has_scene[b]) for a, b in comparisons], np.int64)


def connect_conditions(comparisons: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    """Return `pair_counts` plus the fewest pairs that connect every two conditions that `comparisons` connects."""
    pair_counts, condition_totals = pair_counts.copy(), _sum_by_condition(comparisons, pair_counts)
    components = np.arange(len(condition_totals))
    for a, b in comparisons[pair_counts > 0]:
        components[components == components[a]] = components[b]
    while len(bridges := np.flatnonzero(np.ptp(components[comparisons], axis=1))):
        totals = condition_totals[comparisons[bridges]]
        index = _find_minimum(bridges, totals.max(axis=1), totals.min(axis=1))
        a, b = comparisons[index]
        pair_counts[index] += 1
        condition_totals[[a, b]] += 1
        components[components == components[a]] = components[b]
    return pair_counts


def allocate_pairs(
    comparisons: np.ndarray, min_counts: np.ndarray, max_counts: np.ndarray, pair_count: int, conditions_first: bool
) -> np.ndarray:
    """Divide `pair_count` among the comparisons, each within its bounds.

    Conditions and comparisons both get equal shares if they can. Otherwise `conditions_first` selects which do.
    """
    pair_counts, condition_totals = min_counts.copy(), _sum_by_condition(comparisons, min_counts)
    # Ties are broken at random, so that the comparisons that get one more pair do not follow the labels' order.
    order = np.random.default_rng(RANDOM_SEED).permutation(len(comparisons))
    remaining_count = pair_count - int(pair_counts.sum())
    candidates = None
    while remaining_count > 0:
        if candidates is None:
            candidates = order[(pair_counts < max_counts)[order]]
            a, b = np.ascontiguousarray(comparisons[candidates].T)
        a_totals, b_totals = condition_totals[a], condition_totals[b]
        lower_totals, counts = np.minimum(a_totals, b_totals), pair_counts[candidates]
        keys = (lower_totals, counts) if conditions_first else (counts, lower_totals)
        index = _find_minimum(candidates, *keys, a_totals + b_totals)
        step = max(1, remaining_count // (STEPS_PER_COMPARISON * len(candidates)))
        step = min(step, int(max_counts[index] - pair_counts[index]))
        pair_counts[index] += step
        condition_totals[comparisons[index]] += step
        remaining_count -= step
        if pair_counts[index] == max_counts[index]:
            candidates = None
    _balance_conditions(comparisons, pair_counts, min_counts, max_counts)
    return pair_counts


def draw_scenes(
    comparisons: np.ndarray, has_scene: np.ndarray, stored_scenes: Sequence[np.ndarray], pair_counts: np.ndarray
) -> list[np.ndarray]:
    """Return the sorted scenes of each comparison: its `stored_scenes`, and more up to its pair count.

    Each comparison takes the scenes with the fewest pairs, and among those, the two images with the fewest pairs.
    """
    generator = np.random.default_rng(RANDOM_SEED)
    scene_totals, image_totals = np.zeros(has_scene.shape[1], np.int64), np.zeros(has_scene.shape, np.int16)

    def add_to_totals(index: int, scenes: np.ndarray, change: int) -> None:
        scene_totals[scenes] += change
        image_totals[comparisons[index, :, None], scenes] += change

    def get_candidates(index: int) -> np.ndarray:
        is_candidate = has_scene[comparisons[index, 0]] & has_scene[comparisons[index, 1]]
        is_candidate[stored_scenes[index]] = False
        return is_candidate

    def select_scenes(index: int) -> np.ndarray:
        (a, b), new_count = comparisons[index], pair_counts[index] - len(stored_scenes[index])
        scenes = np.flatnonzero(get_candidates(index))
        # An image is in at most one pair per comparison, so the later terms only break ties.
        costs = scene_totals[scenes] * (2 * len(comparisons) + 1) + generator.random(len(scenes))
        costs += image_totals[a, scenes] + image_totals[b, scenes]
        return scenes[np.argpartition(costs, new_count - 1)[:new_count]]

    for index, scenes in enumerate(stored_scenes):
        add_to_totals(index, scenes, 1)
    new_scenes = [np.empty(0, np.int64)] * len(comparisons)
    growing_indices = [index for index, scenes in enumerate(stored_scenes) if pair_counts[index] > len(scenes)]
    # Missing scenes and stored pairs can leave a pass uneven. Each further pass redraws one comparison at a time.
    previous_cost = None
    for _ in range(MAX_SCENE_PASSES):
        for index in generator.permutation(growing_indices).tolist():
            add_to_totals(index, new_scenes[index], -1)
            new_scenes[index] = select_scenes(index)
            add_to_totals(index, new_scenes[index], 1)
        cost = int(scene_totals @ scene_totals)
        if np.ptp(scene_totals) <= 1 or cost == previous_cost:
            break
        previous_cost = cost
    if np.ptp(scene_totals) > 1 and len(growing_indices) * len(scene_totals) <= MAX_EXACT_CELLS:
        is_candidate, is_drawn = np.zeros((2, len(growing_indices), len(scene_totals)), bool)
        for row, index in enumerate(growing_indices):
            is_candidate[row], is_drawn[row, new_scenes[index]] = get_candidates(index), True
        while _move_pair_between_scenes(is_candidate, is_drawn, scene_totals):
            pass
        for row, index in enumerate(growing_indices):
            new_scenes[index] = np.flatnonzero(is_drawn[row])
    return [np.union1d(stored, new) for stored, new in zip(stored_scenes, new_scenes, strict=True)]


def _move_pair_between_scenes(is_candidate: np.ndarray, is_drawn: np.ndarray, scene_totals: np.ndarray) -> bool:
    """Move one pair from a scene to one that has at least two fewer. Return False if the totals are optimal.

    The matrices are comparisons × scenes. This is a breadth-first search for an augmenting path, along which each
    comparison exchanges one drawn scene for another.
    """
    is_free = is_candidate & ~is_drawn
    # The scene that each comparison would drop, and the comparison that would take each scene. -1 if not reached.
    dropped_scenes, taking_rows = np.full(len(is_drawn), -1), np.full(len(scene_totals), -1)
    is_reached = np.zeros(len(scene_totals), bool)
    for total in np.unique(scene_totals)[::-1]:
        frontier = np.flatnonzero((scene_totals == total) & ~is_reached)
        while len(frontier):
            is_reached[frontier] = True
            if scene_totals[scene := frontier[scene_totals[frontier].argmin()]] < total - 1:
                scene_totals[scene] += 1
                while (row := taking_rows[scene]) >= 0:
                    is_drawn[row, scene], is_drawn[row, dropped_scenes[row]] = True, False
                    scene = dropped_scenes[row]
                scene_totals[scene] -= 1
                return True
            rows = np.flatnonzero(is_drawn[:, frontier].any(axis=1) & (dropped_scenes < 0))
            if not len(rows):
                break
            dropped_scenes[rows] = frontier[is_drawn[np.ix_(rows, frontier)].argmax(axis=1)]
            frontier = np.flatnonzero(is_free[rows].any(axis=0) & ~is_reached)
            taking_rows[frontier] = rows[is_free[np.ix_(rows, frontier)].argmax(axis=0)]
    return False


def _balance_conditions(
    comparisons: np.ndarray, pair_counts: np.ndarray, min_counts: np.ndarray, max_counts: np.ndarray
) -> None:
    """Move single pairs between two comparisons that share a condition, while that makes the conditions more equal.

    A pair moves only to a comparison with fewer pairs, so the comparisons never become less equal.
    """
    condition_totals = _sum_by_condition(comparisons, pair_counts)
    has_moved = True
    while has_moved:
        has_moved = False
        for condition in range(len(condition_totals)):
            indices, sides = np.nonzero(comparisons == condition)
            opponents, counts = comparisons[indices, 1 - sides], pair_counts[indices]
            is_allowed = np.outer(counts > min_counts[indices], counts < max_counts[indices])
            is_allowed &= np.greater.outer(counts, counts)
            differences = np.subtract.outer(condition_totals[opponents], condition_totals[opponents]) * is_allowed
            if differences.max(initial=0) > 1:
                source_and_target = list(np.unravel_index(differences.argmax(), differences.shape))
                pair_counts[indices[source_and_target]] += (-1, 1)
                condition_totals[opponents[source_and_target]] += (-1, 1)
                has_moved = True


def _sum_by_condition(comparisons: np.ndarray, pair_counts: np.ndarray) -> np.ndarray:
    return np.bincount(comparisons.ravel(), np.repeat(pair_counts, 2)).astype(np.int64)


def _find_minimum(candidates: np.ndarray, *keys: np.ndarray) -> int:
    """Return the first of `candidates` whose `keys` are lexicographically least."""
    indices = np.flatnonzero(keys[0] == keys[0].min())
    for key in keys[1:]:
        values = key[indices]
        indices = indices[values == values.min()]
    return int(candidates[indices[0]])
