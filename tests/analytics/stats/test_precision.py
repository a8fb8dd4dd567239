import pytest

from analytics.stats.precision import predict_score_margin
from tests.support.sparse_designs import SparseDesign, measure_coverage

# These effects give about the planner's correlations and, once they are averaged out, its spread of scores.
PLANNER_EFFECTS = {"score_sd": 1.15, "rater_sd": 0.6, "scene_sd": 0.75}


@pytest.mark.parametrize(
    ("vote_count", "condition_count", "scene_count", "rater_count", "options"),
    [
        (6000, 28, 197, 150, {}),
        (2000, 10, 20, 100, {}),
        (2000, 10, 20, 100, {"has_fixed_scenes": True}),
        (2000, 10, 100, 50, {"is_against_baseline": True}),
    ],
)
def test_predicted_margin_matches_simulation(vote_count, condition_count, scene_count, rater_count, options):
    counts = {"scene_count": scene_count, "rater_count": rater_count, "condition_count": condition_count}
    design = SparseDesign(
        vote_count, **counts, late_condition_count=0, missing_scene_fraction=0, **PLANNER_EFFECTS, **options
    )

    simulated_margin = measure_coverage(design, run_count=6, resample_count=200)["margin"]

    assert predict_score_margin(vote_count, **counts, **options) == pytest.approx(simulated_margin, rel=0.15)


def test_no_margin_is_predicted_from_too_few_votes():
    assert predict_score_margin(100, 28, 197, 10) is None
    assert predict_score_margin(100, 1, 197, 10) is None
