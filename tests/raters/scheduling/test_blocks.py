import re
from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from raters.counting import get_counted_votes
from raters.models import Trial, Vote
from raters.scheduling.reservations import get_enrolment_status
from studies.models import Pair
from tests.raters.helpers import count_votes_per_pair
from tests.support.rater_client import RaterClient

pytestmark = pytest.mark.usefixtures("seeded_random")


def get_count_range(counter, keys):
    return max(counter[key] for key in keys) - min(counter[key] for key in keys)


@pytest.mark.parametrize(
    ("conditions", "scenes", "trial_count"),
    [(2, 12, 12), *(pytest.param(*row, marks=pytest.mark.embedded) for row in [(4, 30, 12), (5, 25, 11), (4, 18, 18)])],
)
def test_sides_and_conditions_are_balanced_and_no_image_recurs(make_study, conditions, scenes, trial_count):
    study = make_study(conditions, scenes, trials_per_rater=trial_count, ratings_per_pair=4)

    while get_enrolment_status(study) == "open":
        rater_client = RaterClient(study)
        image_pairs = [rater_client.get_trial_images(token) for token in rater_client.get_trial_tokens()]
        rater_client.answer_trials()

        assert len({image for pair in image_pairs for image in pair}) == 2 * trial_count
        assert get_count_range(Counter(left[0] == "original" for left, _ in image_pairs), [True, False]) <= 1
        condition_counts = Counter(name for pair in image_pairs for name, _ in pair if name != "original")
        assert len(condition_counts) == conditions - 1
        assert get_count_range(condition_counts, condition_counts) <= 1

    assert min(count_votes_per_pair()) >= 4
    assert Vote.objects.count() <= 4 * Pair.objects.count() + 3 * trial_count
    assert {abs(imbalance) for imbalance in Pair.objects.values_list("side_imbalance", flat=True)} <= {0, 1}


def test_least_rated_pairs_are_assigned_first_in_random_order(make_study):
    study = make_study(scenes=20, trials_per_rater=10)

    orders = [
        list(Trial.objects.filter(block__rater=RaterClient(study).rater).values_list("pair", flat=True))
        for _ in range(4)
    ]

    assert len({*orders[0], *orders[1]}) == len({*orders[2], *orders[3]}) == 20
    assert len(set(map(tuple, orders))) == 4


def test_raters_of_a_new_wave_also_rate_the_earlier_conditions(make_study):
    study = make_study(3, 16, ratings_per_pair=1)
    while get_enrolment_status(study) == "open":
        RaterClient(study).answer_trials()

    rater_client = RaterClient(make_study(4, 16, ratings_per_pair=1))

    condition_counts = Counter(
        name for token in rater_client.get_trial_tokens() for name, _ in rater_client.get_trial_images(token)
    )
    assert condition_counts == {"original": 16, "numbat": 12, "quokka": 2, "wombat": 2}


def test_control_trials_look_like_other_trials_and_are_not_counted(make_study):
    study = make_study(3, 20, trials_per_rater=12, rating={"practice": 2, "checks": 3, "repeats": 3})
    rater_client = RaterClient(study)
    progress = rater_client.get_progress()
    image_pairs = [rater_client.get_trial_images(trial["token"]) for trial in progress["trials"]]
    rater_client.answer_trials()

    assert (progress["practice"], progress["length"]) == (2, 20)
    assert {tuple(trial) for trial in progress["trials"]} == {("position", "token")}
    assert sum(None in pair for pair in image_pairs) == 3
    assert sum(pair[::-1] in image_pairs[:index] for index, pair in enumerate(image_pairs)) == 3
    assert len({image[1] for pair in image_pairs for image in pair if image}) == 17
    assert get_counted_votes().count() == sum(Pair.objects.values_list("assignment_count", flat=True)) == 12


def test_block_fills_as_scenes_become_ready_and_stays_balanced(make_study):
    study = make_study(4, 15, trials_per_rater=12, rating={"practice": 1, "checks": 2, "repeats": 2})
    scenes = list(study.scenes.all())
    Pair.objects.exclude(scene=scenes[0]).update(state="waiting")
    rater_client = RaterClient(study)

    for scene in scenes[1:]:
        assert not rater_client.answer_trials()["done"]
        Pair.objects.filter(scene=scene).update(state="ready")

    assert rater_client.answer_trials()["done"]
    counted_trials = Trial.objects.filter(kind="counted")
    assert sorted(Counter(counted_trials.values_list("pair__comparison", flat=True)).values()) == [4, 4, 4]
    assert (Vote.objects.count(), counted_trials.filter(a_on_left=True).count()) == (17, 6)


def test_wave_without_images_does_not_delay_a_block(make_study):
    make_study(2, 12)
    study = make_study(3, 12)
    Pair.objects.filter(wave__number=2).update(state="waiting")

    assert RaterClient(study).answer_trials()["done"]


def test_block_started_after_a_job_failed_still_has_counted_trials(make_study):
    study = make_study(rating={"practice": 4})
    Pair.objects.exclude(scene__key__in=["scene0", "scene1"]).update(state="held")

    assert RaterClient(study).answer_trials()["done"]
    assert get_counted_votes().count() == 1


def test_block_ends_when_its_remaining_pairs_are_held(make_study):
    study = make_study()
    Pair.objects.filter(scene__key__in=["scene0", "scene1"]).update(state="waiting")
    rater_client = RaterClient(study)
    assert not rater_client.answer_trials()["done"]

    Pair.objects.filter(state="waiting").update(state="held")

    assert rater_client.get_progress()["done"]


def test_block_with_held_pairs_is_completed_after_a_retry(make_study):
    study = make_study()
    delayed_pairs = Pair.objects.filter(scene__key__in=["scene0", "scene1"])
    delayed_pairs.update(state="waiting")
    rater_client = RaterClient(study)
    delayed_pairs.update(state="held")
    assert len(rater_client.answer_trials(2)["trials"]) == 4

    delayed_pairs.update(state="ready")

    assert rater_client.answer_trials()["done"]
    assert Vote.objects.count() == 8


def test_allow_repeated_pictures_lets_an_image_recur(make_study):
    rater_client = RaterClient(
        make_study(4, 3, trials_per_rater=6, compare="all", rating={"allow_repeated_pictures": True})
    )

    assert len({frozenset(rater_client.get_trial_images(token)) for token in rater_client.get_trial_tokens()}) == 6


@pytest.mark.embedded
def test_enrolment_and_voting_scan_no_large_table(make_study):
    study = make_study(3, 20, trials_per_rater=4)

    with CaptureQueriesContext(connection) as captured:
        RaterClient(study).answer_trials()

    with connection.cursor() as cursor:
        statements = [query["sql"] for query in captured if query["sql"].split()[0] in ("SELECT", "UPDATE")]
        steps = [row[3] for sql in statements for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()]
    assert any("least_rated_pairs" in step for step in steps)
    # `head` is the subquery that holds the first rows of the index.
    assert {step for step in steps if step.startswith("SCAN")} <= {"SCAN head"}


@pytest.mark.embedded
def test_every_query_on_image_missing_uses_a_partial_index(make_study):
    study = make_study(ratings_per_pair=1)

    with CaptureQueriesContext(connection) as captured:
        RaterClient(study)
        assert get_enrolment_status(study) == "reserved"

    with connection.cursor() as cursor:
        statements = {query["sql"] for query in captured if "image_missing" in query["sql"]}
        plans = [str(cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()) for sql in statements]
    # The pool heads, one pool's candidates, the free slots, and the pairs with a missing image.
    indexes = Counter(name for plan in plans for name in re.findall("least_rated_pairs|pairs_with_missing_image", plan))
    assert (len(plans), indexes) == (4, {"least_rated_pairs": 3, "pairs_with_missing_image": 1})
    assert not [plan for plan in plans if "TEMP B-TREE" in plan]
