import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from analytics.stats.scores import estimate_scores
from tests.support.simulation import COVERAGE_DESIGNS, compute_true_rate, sample_raters_and_scenes
from tests.support.sparse_designs import SparseDesign, measure_coverage, simulate_votes


@pytest.mark.parametrize("design", COVERAGE_DESIGNS)
def test_score_intervals_have_nominal_coverage(design):
    rng, is_covered = np.random.default_rng(3), []
    # Three conditions against a baseline, so that the true scores follow from the true rates.
    logits = np.array([0, 1, 0.5, -0.3])
    true_scores = logit([compute_true_rate(value, 0.5, 1) for value in logits])
    true_scores -= true_scores.mean()
    for run_index in range(150):
        rater, scene = sample_raters_and_scenes(rng, design)
        a = rng.integers(1, 4, design.vote_count)
        rater_effect = rng.normal(0, 0.5, (4, design.rater_count))[a, rater]
        scene_effect = rng.normal(0, 1, (4, design.scene_count))[a, scene]
        y = (rng.random(design.vote_count) < expit(logits[a] + rater_effect + scene_effect)) * 1.0
        scores = estimate_scores(a, np.zeros_like(a), y, rater, scene, resample_count=300, seed=run_index)
        is_covered += [score.bt_low <= true_scores[score.condition_index] <= score.bt_high for score in scores]

    assert np.mean(is_covered) >= 0.93


@pytest.mark.parametrize(
    ("design", "options"),
    [
        (SparseDesign(3000), {}),
        (SparseDesign(3000), {"reference_index": 0}),
        (SparseDesign(3000, has_fixed_scenes=True), {"uses_pwcmp_prior": True}),
    ],
)
def test_intervals_cover_in_a_sparse_design_with_late_arrivals_and_missing_scenes(design, options):
    measures = measure_coverage(design, run_count=15, resample_count=200, **options)

    assert min(measures[name] for name in ("bt", "jod", "rank", "tag_cell", "has_interval")) >= 0.93
    assert measures["rank_width"] < 22


def test_late_arrival_with_few_raters_gets_a_wider_interval_than_with_many():
    votes = simulate_votes(np.random.default_rng(0), SparseDesign(2000, condition_count=6, late_condition_count=1))
    is_late = (votes.a == 5) | (votes.b == 5)

    def compute_width(late_rater_count):
        rater = np.where(is_late, np.arange(2000) % late_rater_count, np.arange(2000) % 60)
        score = estimate_scores(votes.a, votes.b, votes.y, rater, votes.scene, 200, 0)[5]
        return score.bt_high - score.bt_low

    assert compute_width(2) > 2.5 * compute_width(60)


def test_pwcmp_prior_matches_the_reference_scores(reference_directory):
    directory = reference_directory / "votes/pwcmp_tmo"
    expected = pd.read_csv(directory / "expected_jod_with_prior.csv").sort_values("condition")
    for scene, votes in pd.read_csv(directory / "ex3_tmo_cmp_data.csv").groupby("scene"):
        a, b = pd.factorize(pd.concat([votes.condition_A, votes.condition_B]), sort=True)[0].reshape(2, -1)
        arrays = (a, b, votes.is_A_selected.to_numpy(float), pd.factorize(votes.observer)[0], np.zeros_like(a))

        scores, default_scores = (estimate_scores(*arrays, 200, 0, uses_pwcmp_prior=flag) for flag in (True, False))

        jod = [score.jod for score in scores]
        assert jod == pytest.approx(expected[expected.scene == scene].jod.tolist(), abs=0.001)
        assert np.ptp(jod) < np.ptp([score.jod for score in default_scores])
        assert [score.bt for score in scores] == [score.bt for score in default_scores]
        assert all(score.jod_low < score.jod < score.jod_high for score in scores)
