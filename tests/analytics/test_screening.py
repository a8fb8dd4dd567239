from itertools import combinations

import pytest

from analytics import screening
from analytics.screening import load_rater_metrics, screen_raters
from studies.models import Pair
from tests.support.simulation import store_votes

VOTE_COUNT = 20


def store_left_counts(study, left_counts):
    """Return the raters' ids. store_votes shows `a` on the left at odd positions."""
    pair = Pair.objects.filter(wave__study=study).first()
    votes = [
        (rater_index, pair, (index < left_count) == index % 2)
        for rater_index, left_count in enumerate(left_counts)
        for index in range(VOTE_COUNT)
    ]
    store_votes(study, votes)
    return list(study.raters.order_by("pk").values_list("pk", flat=True))


# Of 20 votes, 15 have p = 0.041 and 16 have p = 0.012, so the other raters decide whether these are flagged.
@pytest.mark.parametrize(
    ("left_counts", "flagged_count"), [((20, 19, 0, 16, 15), 5), ((20, 16, 15, 10, 11), 2), ((16, 4, 15, 10, 11), 0)]
)
def test_any_subset_of_raters_gets_the_metrics_of_the_whole_screening(make_study, left_counts, flagged_count):
    rater_ids = store_left_counts(study := make_study(), left_counts)
    expected = load_rater_metrics(study.pk)

    assert sum(metrics["preference"].has_side_bias for metrics in expected.values()) == flagged_count
    for subset in (*combinations(rater_ids, 1), *combinations(rater_ids, 2), rater_ids):
        metrics = screen_raters(study, subset)
        assert metrics == {pseudonym: expected[pseudonym] for pseudonym in metrics}


def test_clear_cases_are_screened_without_the_other_raters_votes(make_study, monkeypatch):
    rater_ids = store_left_counts(study := make_study(), (20, 10, 15))
    monkeypatch.delattr(screening, "_query_side_bias_p_values")

    metrics = screen_raters(study, rater_ids[:2])

    assert sorted(item["preference"].has_side_bias for item in metrics.values()) == [False, True]
