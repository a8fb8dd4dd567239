import pytest
from django.db import IntegrityError, connection
from django.db.models import ProtectedError

from raters.models import CriterionChoice, Vote
from studies import lifecycle
from tests.raters.helpers import TWO_CRITERIA, get_stored_choices
from tests.support.rater_client import RaterClient


@pytest.fixture
def study(make_study):
    return make_study()


@pytest.fixture
def rater_client(study):
    return RaterClient(study)


def test_post_vote_is_idempotent(rater_client):
    token = rater_client.get_trial_tokens()[0]

    responses = [rater_client.post_vote(token, "left", ms=ms) for ms in (700, 900)]

    assert [response.status_code for response in responses] == [200, 200]
    assert (Vote.objects.get().trial.token, Vote.objects.get().response_ms) == (token, 700)


def test_unknown_foreign_conflicting_and_malformed_votes_are_rejected(study, rater_client):
    token, other_token = rater_client.get_trial_tokens()[:2]
    rater_client.post_vote(token, "left")

    responses = [
        rater_client.post_vote("0" * 32),
        RaterClient(study).post_vote(other_token),
        rater_client.post_vote(token, "right"),
        rater_client.post_vote(other_token, "middle"),
        rater_client.post_vote(other_token, "tie"),
        rater_client.client.post(rater_client.url + "vote", b"\xff{", "application/json"),
    ]

    assert [response.status_code for response in responses] == [404, 403, 409, 400, 400, 400]
    assert all(response.json()["refused"] for response in responses)
    assert Vote.objects.get().choices.get().choice == "left"


def test_vote_with_invalid_measurements_is_stored_without_them(rater_client):
    rater_client.post_vote(rater_client.get_trial_tokens()[0], ms=10**12, width=390, scale="big", layout="round")

    assert list(Vote.objects.values_list("response_ms", "viewport_width", "scale", "layout")) == [(None, 390, None, "")]


@pytest.mark.parametrize("stop_study", [lifecycle.pause_study, lifecycle.close_study])
def test_vote_after_a_pause_or_close_is_stored_and_flagged_late(study, rater_client, stop_study):
    rater_client.answer_trials(3)
    stop_study(study, "test")

    assert rater_client.answer_trials()["done"]
    assert list(Vote.objects.order_by("pk").values_list("late", flat=True)) == [False] * 3 + [True] * 5


def test_vote_cannot_be_updated_duplicated_or_deleted_by_cascade(rater_client):
    rater_client.answer_trials(1)
    vote = Vote.objects.get()

    with pytest.raises(TypeError, match="immutable"):
        vote.save()
    with pytest.raises(TypeError, match="immutable"):
        vote.choices.get().save()
    with pytest.raises(ProtectedError):
        CriterionChoice.objects.get().criterion.delete()
    with pytest.raises(ProtectedError):
        vote.trial.delete()
    with pytest.raises(IntegrityError):
        Vote.objects.create(trial=vote.trial, cast_at=vote.cast_at)


def test_vote_with_eight_choices_takes_one_read_and_two_inserts(make_study, django_assert_num_queries):
    criteria = [{"key": f"key{index}", "text": f"Question {index}?"} for index in range(8)]
    rater_client = RaterClient(make_study(criteria=criteria, rating={"allow_ties": True}))
    token, choices = rater_client.get_trial_tokens()[0], ["left", "right", "tie", "tie", "right", "left", "left", "tie"]

    with django_assert_num_queries(3):
        rater_client.post_vote(token, choices)

    assert get_stored_choices() == [{f"key{index}": choice for index, choice in enumerate(choices)}]


def test_vote_needs_one_choice_per_criterion_and_only_an_equal_replay_succeeds(make_study):
    make_study(slug="other")
    rater_client = RaterClient(make_study(criteria=TWO_CRITERIA))
    token = rater_client.get_trial_tokens()[0]
    attempts = [
        ([], 400),
        (["left"], 400),
        (["left"] * 3, 400),
        (["left", "tie"], 400),
        (["left", "right"], 200),
        (["left", "right"], 200),
        (["right", "left"], 409),
        (["left", "left"], 409),
        (["left"], 400),
    ]

    assert [(choices, rater_client.post_vote(token, choices).status_code) for choices, _ in attempts] == attempts
    assert get_stored_choices() == [{"quality": "left", "alignment": "right"}]


def test_payload_with_a_single_choice_equals_a_list_of_one(rater_client):
    token = rater_client.get_trial_tokens()[0]
    payloads = [
        {"choice": "left", "choices": ["right"]},
        {"choice": "right"},
        {"choices": ["right"]},
        {"choice": "left"},
    ]

    responses = [
        rater_client.client.post(rater_client.url + "vote", {"trial": token, **payload}, "application/json")
        for payload in payloads
    ]

    assert [response.status_code for response in responses] == [400, 200, 200, 409]
    assert get_stored_choices() == [{"preference": "right"}]


@pytest.mark.embedded
def test_sqlite_is_configured_for_durable_commits(db):
    with connection.cursor() as cursor:
        pragma_values = [cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
        version = cursor.execute("SELECT sqlite_version()").fetchone()[0]

    assert pragma_values == ["wal", 2]
    assert tuple(map(int, version.split("."))) >= (3, 51, 3)
