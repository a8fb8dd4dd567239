import random
from datetime import timedelta

import pytest
from django.db.models import Count, F
from django.utils import timezone

from raters import administration
from raters.counting import get_counted_votes
from raters.models import Block, Vote
from raters.scheduling.reservations import get_enrolment_status
from studies.models import Pair
from tests.raters.helpers import count_votes_per_pair
from tests.support.rater_client import RaterClient, post_enrolment

pytestmark = pytest.mark.usefixtures("seeded_random")


def advance_one_hour():
    Block.objects.update(reserved_until=F("reserved_until") - timedelta(hours=1))
    Vote.objects.update(cast_at=F("cast_at") - timedelta(hours=1))


def test_every_pair_reaches_its_target_with_30_percent_dropout(make_study):
    study, finished_count = make_study(4, 30, trials_per_rater=10), 0

    while (status := get_enrolment_status(study)) != "full":
        if status == "reserved":
            advance_one_hour()
            continue
        rater_client = RaterClient(study)
        assert len(rater_client.get_trial_tokens()) == 10
        finished_count += rater_client.answer_trials(random.randrange(10) if random.random() < 0.3 else None)["done"]

    assert min(count_votes_per_pair()) >= 3
    assert finished_count < study.raters.count()
    assert dict(Pair.objects.values_list("pk", "assignment_count")) == dict(
        Pair.objects.values_list("pk").annotate(Count("trials__vote"))
    )


def test_recent_vote_extends_an_overdue_reservation(make_study):
    study = make_study(ratings_per_pair=1)
    rater_client = RaterClient(study)
    advance_one_hour()
    rater_client.answer_trials(1)

    assert get_enrolment_status(study) == "reserved"
    assert Block.objects.get().reserved_until > timezone.now()


def test_vote_after_expiry_is_counted_and_renews_the_reservation(make_study):
    study = make_study(ratings_per_pair=1)
    rater_client = RaterClient(study)
    token = rater_client.get_trial_tokens()[0]
    advance_one_hour()
    assert get_enrolment_status(study) == "open"

    rater_client.post_vote(token)

    assert get_counted_votes().get().late
    assert get_enrolment_status(study) == "reserved"


def test_excluded_raters_pairs_are_available_until_the_exclusion_is_undone(make_study):
    study = make_study(ratings_per_pair=1)
    rater_client = RaterClient(study)
    rater_client.answer_trials()
    assert b"This study is full" in post_enrolment(study).content

    administration.set_exclusion(rater_client.rater, "clicked at random", "test")
    assert (get_enrolment_status(study), sum(count_votes_per_pair())) == ("open", 0)

    administration.set_exclusion(rater_client.rater, "", "test")
    assert (get_enrolment_status(study), sum(count_votes_per_pair())) == ("full", 8)


@pytest.mark.parametrize("practice", [pytest.param(0, marks=pytest.mark.embedded), 4])
def test_enrolment_during_generation_admits_no_surplus_raters(make_study, practice):
    study, rater_clients = make_study(5, 50, trials_per_rater=20, rating={"practice": practice}), []
    Pair.objects.update(state="waiting")

    for scene in study.scenes.all():
        Pair.objects.filter(scene=scene).update(state="ready")
        while get_enrolment_status(study) == "open":
            rater_clients.append(RaterClient(study))
        for rater_client in rater_clients:
            rater_client.get_progress()
    while get_enrolment_status(study) == "open":
        rater_clients.append(RaterClient(study))

    assert {len(rater_client.get_trial_tokens()) for rater_client in rater_clients} == {20 + practice}
    assert min(Pair.objects.values_list("assignment_count", flat=True)) >= 3
    # A scene needs 12 distinct raters, and 50 scenes in blocks of 20 need 3 such groups.
    assert len(rater_clients) <= 38
