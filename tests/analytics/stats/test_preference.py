import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

from analytics.stats.preference import CellMoments, estimate_preference, estimate_preferences
from tests.support.simulation import COVERAGE_DESIGNS, SimulatedDesign, compute_true_rate, sample_raters_and_scenes


def test_interval_matches_the_published_test_vector(reference_directory):
    votes = pd.read_csv(reference_directory / "votes/dynavect_gan_edits/votes_long.csv")
    votes = votes[(votes.method_A == "styleclip_o") | (votes.method_B == "styleclip_o")]
    is_win = np.where(votes.choice == "A", votes.method_A, votes.method_B) == "ours"

    estimate = estimate_preference(is_win.astype(float), pd.factorize(votes.worker)[0], pd.factorize(votes["item"])[0])

    assert (estimate.win_count, estimate.vote_count, estimate.rater_count, estimate.scene_count) == (925, 1571, 58, 29)
    assert (estimate.low, estimate.high) == pytest.approx((0.527825, 0.647160), abs=1e-6)


@pytest.mark.parametrize("design", COVERAGE_DESIGNS)
def test_clustered_interval_has_nominal_coverage_and_binomial_interval_does_not(design):
    rng, run_count = np.random.default_rng(1), 2000
    rater, scene = sample_raters_and_scenes(rng, design)
    rater_effect = rng.normal(0, 0.5, (run_count, design.rater_count))[:, rater]
    scene_effect = rng.normal(0, 1, (run_count, design.scene_count))[:, scene]
    y = (rng.random((run_count, design.vote_count)) < expit(1 + rater_effect + scene_effect)).astype(float)
    true_rate = compute_true_rate(1, 0.5, 1)
    cell = np.arange(run_count).repeat(design.vote_count)

    estimates = estimate_preferences(y.ravel(), cell, np.tile(rater, run_count), np.tile(scene, run_count)).values()

    assert 0.93 <= np.mean([estimate.low <= true_rate <= estimate.high for estimate in estimates]) <= 0.98
    is_covered = [abs(estimate.frequency - true_rate) <= 1.96 * estimate.standard_error for estimate in estimates]
    assert np.mean(is_covered) < 0.85


def test_p_value_is_the_level_at_which_the_interval_touches_one_half():
    rng = np.random.default_rng(4)
    rater, scene = sample_raters_and_scenes(rng, SimulatedDesign(11, 40, 300))
    y = (rng.random(300) < 0.62) * 1.0
    z = -ndtri(estimate_preference(y, rater, scene).p_value / 2)

    low, _ = CellMoments(y, np.zeros(300, int), rater, scene).compute_interval(z)

    assert low[0] == pytest.approx(0.5, abs=1e-5)


def test_unanimous_votes_of_two_raters_are_not_significant():
    two_raters, twelve_raters = (
        estimate_preference(np.zeros(24), np.arange(24) % rater_count, np.arange(24)) for rater_count in (2, 12)
    )

    assert (two_raters.low, two_raters.high > 0.5, two_raters.p_value > 0.05) == (0, True, True)
    assert (twelve_raters.low, twelve_raters.high < 0.3, twelve_raters.p_value < 0.01) == (0, True, True)
