"""Differences between comparisons, such as α = 0 against α = 1."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from analytics.formatting import format_factor_level
from analytics.stats.clusters import choose_clusters
from analytics.stats.difference import DifferenceEstimate, estimate_difference
from analytics.stats.significance import apply_holm_correction
from analytics.votes.arrays import Votes

FACTORS = ("alpha", "budget", "scorer", "dataset")
# If a factor has more levels than this, only adjacent levels are contrasted.
MAX_LEVELS_FOR_ALL_PAIRS = 6


@dataclass(frozen=True)
class Contrast:
    first_name: str
    second_name: str
    difference: DifferenceEstimate
    adjusted_p_value: float
    # Different waves were rated at different times, possibly by different populations of raters.
    is_across_waves: bool
    has_fixed_scenes: bool


def compute_contrast(
    votes: Votes, first_indices: list[int], second_indices: list[int], names: tuple[str, str]
) -> Contrast | None:
    """Estimate the rate of the comparisons at `first_indices` minus the rate of those at `second_indices`.

    Entries at the same position of the two lists form one stratum. Return None if either list has no votes.
    """
    mask = np.isin(votes.comparison, first_indices + second_indices)
    is_second = np.isin(votes.comparison[mask], second_indices)
    if is_second.all() or not is_second.any():
        return None
    stratum_by_comparison = np.zeros(len(votes.comparisons), np.int32)
    stratum_by_comparison[first_indices] = stratum_by_comparison[second_indices] = np.arange(len(first_indices))
    stratum = stratum_by_comparison[votes.comparison[mask]]
    scene_group = None if votes.scene_group is None else votes.scene_group[mask]
    clusters = choose_clusters(votes.scene[mask], scene_group, has_fixed_scenes=votes.options.has_fixed_scenes)
    difference = estimate_difference(votes.y[mask], is_second, votes.rater[mask], clusters, stratum)
    waves = None if votes.wave is None else votes.wave[mask]
    is_across_waves = waves is not None and not np.array_equal(
        np.unique(waves[is_second]), np.unique(waves[~is_second])
    )
    return Contrast(*names, difference, difference.p_value, is_across_waves, votes.options.has_fixed_scenes)


def compute_planned_contrasts(votes: Votes) -> list[Contrast]:
    """Contrast the levels of each factor, with Holm's correction over all these contrasts."""
    contrasts = [contrast for plan in _plan_contrasts(votes) if (contrast := compute_contrast(votes, *plan))]
    p_values = apply_holm_correction([contrast.difference.p_value for contrast in contrasts]).tolist()
    return [replace(contrast, adjusted_p_value=value) for contrast, value in zip(contrasts, p_values, strict=True)]


def _plan_contrasts(votes: Votes) -> Iterator[tuple[list[int], list[int], tuple[str, str]]]:
    """Yield the arguments of compute_contrast for each planned contrast."""
    vote_counts = np.bincount(votes.comparison, minlength=len(votes.comparisons))
    conditions = {
        index: comparison.a
        for index, comparison in enumerate(votes.comparisons)
        if comparison.is_against_baseline and vote_counts[index]
    }
    evolved_factors = [(factor, [other for other in FACTORS if other != factor], True) for factor in FACTORS]
    # Uploaded conditions have no factors, so they are contrasted by label.
    for factor, other_factors, is_evolved in [*evolved_factors, ("label", ["dataset"], False)]:
        # Level of `factor` -> setting of the other factors -> comparison index.
        indices: dict[Any, dict[tuple, int]] = defaultdict(dict)
        for index, condition in conditions.items():
            if bool(condition.scorer) == is_evolved:
                indices[getattr(condition, factor)][tuple(getattr(condition, name) for name in other_factors)] = index
        levels = sorted(indices)
        for first, second in combinations(levels, 2) if len(levels) <= MAX_LEVELS_FOR_ALL_PAIRS else pairwise(levels):
            # A setting that only one level has would confound the contrast.
            if shared_settings := [setting for setting in indices[first] if setting in indices[second]]:
                yield (
                    [indices[first][setting] for setting in shared_settings],
                    [indices[second][setting] for setting in shared_settings],
                    (format_factor_level(factor, first), format_factor_level(factor, second)),
                )
