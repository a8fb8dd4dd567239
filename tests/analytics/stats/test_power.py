import numpy as np
import pytest

from analytics.stats.power import compute_power, find_min_sample_size
from analytics.stats.preference import estimate_preferences


def simulate_power(rater_count, scene_count, vote_count):
    """Return the fraction of simulated studies that detect a true preference of 60%."""
    rng, run_count = np.random.default_rng(5), 1000
    rater, scene = rng.permutation(vote_count) % rater_count, np.arange(vote_count) % scene_count
    # Effects of plus or minus one standard deviation give exactly the assumed correlations.
    effects = [
        rng.choice([-1, 1], (run_count, cluster_count))[:, cluster] * (0.24 * correlation) ** 0.5
        for cluster_count, cluster, correlation in ((rater_count, rater, 0.07), (scene_count, scene, 0.10))
    ]
    y = (rng.random((run_count, vote_count)) < 0.6 + sum(effects)) * 1.0
    cell = np.arange(run_count).repeat(vote_count)
    estimates = estimate_preferences(y.ravel(), cell, np.tile(rater, run_count), np.tile(scene, run_count))
    return np.mean([estimate.p_value < 0.05 for estimate in estimates.values()])


@pytest.mark.parametrize("counts", [(11, 100, 400), (40, 400, 400), (11, 100, 2000)])
def test_power_is_close_to_its_simulated_value(counts):
    assert compute_power(0.6, *counts) == pytest.approx(simulate_power(*counts), abs=0.06)


def test_min_sample_size_reaches_the_target_power_in_simulation():
    size = find_min_sample_size(0.6, 0.8, ratings_per_pair=3, comparison_count=1, trials_per_rater=40, level=0.05)

    assert simulate_power(size.rater_count, size.scene_count, size.vote_count) == pytest.approx(0.8, abs=0.04)
