from collections import Counter

import pytest

from raters.enrolment import can_start_next_block
from raters.models import Block, Trial
from raters.scheduling.blocks import assign_preview_trials
from raters.scheduling.reservations import get_enrolment_status
from studies.models import Pair
from tests.support.rater_client import RaterClient

pytestmark = pytest.mark.usefixtures("seeded_random")


def enrol_until_reserved(study):
    while get_enrolment_status(study) == "open":
        RaterClient(study)


def count_counted_trials_per_pair():
    counts = Counter(Trial.objects.filter(kind="counted").values_list("pair", flat=True))
    return Counter(counts[pair_id] for pair_id in Pair.objects.values_list("pk", flat=True))


@pytest.mark.parametrize(("vote_budget", "expected_counts"), [(53, {1: 53}), (131, {1: 109, 2: 11})])
def test_vote_budget_is_filled_exactly(make_study, vote_budget, expected_counts):
    rating = {"practice": 1, "checks": 1, "repeats": 1}
    study = make_study(5, 12, compare="all", vote_budget=vote_budget, trials_per_rater=8, rating=rating)

    enrol_until_reserved(study)

    assert count_counted_trials_per_pair() == expected_counts
    blocks = Block.objects.order_by("pk")
    assert len(blocks) <= vote_budget // 8 + 2
    assert blocks.last().trial_kinds.count("counted") < 8
    for block in blocks:
        assert list(block.trials.order_by("position").values_list("kind", flat=True)) == block.trial_kinds
        assert {"practice", "check", "repeat"} < set(block.trial_kinds)
    assert len(assign_preview_trials(study)) == 11


def test_rater_is_offered_no_block_if_the_rest_of_the_budget_is_in_scenes_that_they_saw(make_study):
    study = make_study(3, 6, compare="all", vote_budget=12, trials_per_rater=3)
    rater_client = RaterClient(study)
    rater_client.answer_trials()
    assert can_start_next_block(rater_client.rater)

    Pair.objects.exclude(scene__in=Trial.objects.values("pair__scene")).update(assignment_count=1)

    assert get_enrolment_status(study) == "open"
    assert not can_start_next_block(rater_client.rater)


@pytest.mark.parametrize("keys", [{"ratings_per_pair": 2}, {"vote_budget": 240}])
def test_new_leaderboard_condition_gets_votes_first_until_it_has_caught_up(make_study, keys):
    keys = {"compare": "all", "mode": "leaderboard", "trials_per_rater": 10, **keys}
    study = make_study(4, 50, **keys)
    for _ in range(12):
        RaterClient(study)
    study = make_study(5, 50, **keys)

    def enrol_and_count_new_trials(rater_count):
        raters = [RaterClient(study).rater for _ in range(rater_count)]
        return Trial.objects.filter(block__rater__in=raters, pair__wave__number=2).count()

    # The new condition is in 4 of the 10 comparisons, so it has caught up at 80 trials against the earlier 120.
    assert enrol_and_count_new_trials(4) >= 36
    enrol_and_count_new_trials(6)
    assert 15 <= enrol_and_count_new_trials(8) <= 50
