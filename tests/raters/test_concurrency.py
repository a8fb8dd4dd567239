"""Concurrent requests. On PostgreSQL, only the application's own locks serialise them."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from django.db import OperationalError, connection, connections
from django.db.models import F

from evolgan_core.db import write_queue
from raters import administration, voting
from raters.models import Block, Rater, Trial, Vote, Withdrawal
from raters.scheduling.reservations import get_enrolment_status
from studies.models import Pair, Study
from tests.raters.helpers import TWO_CRITERIA, get_stored_choices
from tests.support.processes import wait_until
from tests.support.rater_client import RaterClient, post_enrolment
from tests.support.services import has_lock_waiter

pytestmark = pytest.mark.django_db(transaction=True)


def run_concurrently(*actions):
    barrier = threading.Barrier(len(actions))

    def run_action(action):
        connection.ensure_connection()
        barrier.wait()
        try:
            return action()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run_action, actions))


def post_votes_in_one_commit(rater_clients, before_commit):
    """Queue one vote per client, call `before_commit`, and return the votes' status codes."""
    actions = [partial(rater_client.post_vote, rater_client.get_trial_tokens()[0]) for rater_client in rater_clients]
    with ThreadPoolExecutor() as pool:
        with write_queue.acquire_write_lock():
            future = pool.submit(run_concurrently, *actions)
            wait_until(lambda: len(write_queue._pending_writes) == len(actions))
            before_commit()
        return [response.status_code for response in future.result()]


def test_concurrent_enrolments_fill_each_quota_exactly(make_study):
    study = make_study(scenes=6, trials_per_rater=3, ratings_per_pair=2)

    responses = run_concurrently(*[partial(post_enrolment, study)] * 12)

    assert Counter(response.status_code for response in responses) == {302: 4, 200: 8}
    assert set(Counter(Trial.objects.values_list("pair", flat=True)).values()) == {2}


def test_concurrent_enrolments_with_one_platform_id_create_one_rater(make_study):
    study = make_study(
        recruitment={"via": "prolific", "exits": {"completed": {"code": "DONE"}}}, rating={"consent": "May we?"}
    )

    responses = run_concurrently(
        *[partial(post_enrolment, study, "?PROLIFIC_PID=abc", consent=study.spec.rating.consent_version)] * 8
    )

    assert {response.url for response in responses} == {Rater.objects.get().get_absolute_url()}
    assert Trial.objects.count() == 8


def test_enrolment_rate_limit_holds_under_concurrency(make_study):
    study = make_study(ratings_per_pair=20, recruitment={"enrolments_per_address": 3})

    responses = run_concurrently(*[partial(post_enrolment, study)] * 10)

    assert Counter(response.status_code for response in responses) == {302: 3, 429: 7}


def test_only_the_stored_one_of_conflicting_votes_is_acknowledged(make_study):
    rater_client, choices = (
        RaterClient(make_study(scenes=4, criteria=TWO_CRITERIA)),
        [["left", "right"], ["right", "left"], ["left", "left"]] * 2,
    )

    for token in rater_client.get_trial_tokens():
        responses = run_concurrently(*(partial(rater_client.post_vote, token, choice) for choice in choices))

        stored_choice = [get_stored_choices()[-1][key] for key in ("quality", "alignment")]
        assert [response.status_code for response in responses] == [
            200 if choice == stored_choice else 409 for choice in choices
        ]


@pytest.mark.embedded
def test_withdrawn_raters_vote_does_not_fail_the_rest_of_its_group_commit(make_study):
    study = make_study()
    rater_clients = [RaterClient(study) for _ in range(3)]

    assert post_votes_in_one_commit(
        rater_clients, lambda: administration.withdraw_rater(rater_clients[1].rater, "test")
    ) == [200, 404, 200]
    assert Vote.objects.count() == 2


@pytest.mark.embedded
def test_no_vote_is_acknowledged_if_its_group_commit_fails(make_study, monkeypatch):
    study = make_study()
    rater_clients = [RaterClient(study) for _ in range(3)]

    def raise_disk_full(_):
        raise OperationalError("database or disk is full")

    status_codes = post_votes_in_one_commit(
        rater_clients, lambda: monkeypatch.setattr(type(connections["default"]), "_commit", raise_disk_full)
    )

    monkeypatch.undo()
    assert (status_codes, Vote.objects.count()) == ([503] * 3, 0)


def test_vote_is_not_stored_without_its_choices(make_study, monkeypatch):
    rater_client = RaterClient(make_study(criteria=TWO_CRITERIA))
    token = rater_client.get_trial_tokens()[0]
    monkeypatch.setattr(voting, "INSERT_CHOICES_SQL", voting.INSERT_CHOICES_SQL.replace("v.id, c.id", "v.id, NULL"))

    assert rater_client.post_vote(token).status_code != 200
    assert not Vote.objects.exists()


def test_concurrent_requests_fill_a_block_once(make_study):
    study = make_study()
    Pair.objects.exclude(scene__key="scene0").update(state="waiting")
    rater_client = RaterClient(study)
    Pair.objects.update(state="ready")

    token_lists = run_concurrently(*[rater_client.get_trial_tokens] * 6)

    assert {tuple(tokens) for tokens in token_lists} == {tuple(rater_client.get_trial_tokens())}
    assert Trial.objects.count() == 8


def test_assignment_counts_stay_correct_under_concurrent_expiries_votes_and_exclusions(make_study):
    study = make_study(ratings_per_pair=6)
    rater_clients = [RaterClient(study) for _ in range(6)]
    Block.objects.update(reserved_until=F("reserved_until") - timedelta(hours=1))

    run_concurrently(
        *(partial(rater_client.answer_trials, 3) for rater_client in rater_clients[:4]),
        *(
            partial(administration.set_exclusion, rater_client.rater, "careless", "test")
            for rater_client in rater_clients[3:5]
        ),
        *[lambda: get_enrolment_status(Study.objects.get())] * 3,
    )

    # A block may have expired just as its rater returned. Their next request renews its reservation.
    run_concurrently(*(rater_client.get_progress for rater_client in rater_clients[:4]))
    assert set(Pair.objects.values_list("assignment_count", flat=True)) == {3}


@pytest.mark.scaled_out
def test_vote_during_a_withdrawal_is_rejected(make_study, monkeypatch):
    rater_client, create_withdrawal, responses = RaterClient(make_study()), Withdrawal.objects.create, []
    token = rater_client.answer_trials(2)["trials"][0]["token"]
    vote_thread = threading.Thread(
        target=lambda: responses.extend(run_concurrently(partial(rater_client.post_vote, token)))
    )

    def vote_then_create_withdrawal(**fields):
        vote_thread.start()
        wait_until(lambda: responses or has_lock_waiter())
        return create_withdrawal(**fields)

    monkeypatch.setattr(Withdrawal.objects, "create", vote_then_create_withdrawal)
    withdrawal = administration.withdraw_rater(rater_client.rater, "test")
    vote_thread.join()

    assert (withdrawal.vote_count, responses[0].status_code, Vote.objects.count()) == (2, 404, 0)
