import numpy as np
import pytest
from scipy.special import expit

from analytics.stats.difference import estimate_difference
from tests.support.simulation import COVERAGE_DESIGNS, SimulatedDesign, compute_true_rate, sample_raters_and_scenes


@pytest.mark.parametrize("design", COVERAGE_DESIGNS)
def test_difference_interval_has_nominal_coverage(design):
    rng, is_covered = np.random.default_rng(2), []
    true_difference = compute_true_rate(1, 0.5, 1) - compute_true_rate(0.3, 0.5, 1)
    for _ in range(600):
        rater, scene = sample_raters_and_scenes(rng, design)
        is_second = rng.random(design.vote_count) < 0.5
        effect = 0
        for cluster, cluster_count, sd in ((rater, design.rater_count, 0.5), (scene, design.scene_count, 1)):
            # Half of the variance is specific to the cell (rows 0 and 1), and half is shared (row 2).
            effects = rng.normal(0, sd / 2**0.5, (3, cluster_count))
            effect += effects[2, cluster] + effects[is_second.astype(int), cluster]
        y = (rng.random(design.vote_count) < expit(np.where(is_second, 0.3, 1) + effect)) * 1.0
        difference = estimate_difference(y, is_second, rater, scene)
        is_covered.append(difference.low <= true_difference <= difference.high)
        assert (difference.p_value < 0.05) == (difference.low > 0 or difference.high < 0)

    assert 0.93 <= np.mean(is_covered) <= 0.99


def test_unbalanced_strata_cause_no_spurious_difference():
    # Both cells win 85% in stratum 0 and 50% in stratum 1, but most of their votes are in opposite strata.
    counts = [(0, 0, 510, 600), (1, 0, 51, 60), (0, 1, 30, 60), (1, 1, 300, 600)]
    votes = [
        (cell, stratum, index < win_count)
        for cell, stratum, win_count, vote_count in counts
        for index in range(vote_count)
    ]
    cell, stratum, y = np.array(votes).T
    rater, scene = sample_raters_and_scenes(np.random.default_rng(0), SimulatedDesign(60, 200, len(y)))

    difference = estimate_difference(y * 1.0, cell, rater, scene, stratum)

    assert difference.value == pytest.approx(0, abs=1e-9)
    assert 0.07 < difference.high < 0.12
