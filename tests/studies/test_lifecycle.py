import pytest

from evolgan_core.errors import UserError
from studies import lifecycle
from tests.support.rater_client import RaterClient

LEADERBOARD_KEYS = {"mode": "leaderboard", "compare": "all", "vote_budget": 6, "size": 8}


def get_log(study):
    return list(study.events.order_by("pk").values_list("text", flat=True))


def test_new_condition_reopens_a_closed_leaderboard(make_study):
    lifecycle.close_study(make_study(3, **LEADERBOARD_KEYS), "test")
    assert make_study(3, opened=False, title="Renamed", **LEADERBOARD_KEYS).state == "closed"

    study = make_study(4, opened=False, **LEADERBOARD_KEYS)

    study.refresh_from_db()
    assert (study.state, study.closed_at, lifecycle.get_target_vote_count(study)) == ("open", None, 12)
    assert get_log(study)[-2:] == [
        "Reopened the leaderboard for more votes. It is open.",
        "Added wave 2, with 6 pairs.",
    ]
    assert RaterClient(study).answer_trials()["done"]


def test_closed_experiment_cannot_be_reopened_as_a_leaderboard(make_study):
    lifecycle.close_study(study := make_study(), "test")

    with pytest.raises(UserError, match="mode: This was fixed"):
        make_study(3, opened=False, mode="leaderboard")
    with pytest.raises(UserError, match="is not a leaderboard"):
        lifecycle.reopen_leaderboard(study, "test")


def test_publishing_is_logged_and_idempotent_and_never_reuses_a_key(make_study):
    study, keys = make_study(scenes=1), []

    for change in (lifecycle.publish_leaderboard, lifecycle.unpublish_leaderboard, lifecycle.publish_leaderboard):
        for _ in range(2):
            change(study, "test")
            study.refresh_from_db()
            keys.append(study.leaderboard_key)

    assert keys == [keys[0], keys[0], None, None, keys[4], keys[4]]
    assert len(set(keys)) == 3
    assert get_log(study)[-3:] == ["Published the ranking.", "Unpublished the ranking.", "Published the ranking."]


def test_sealing_unpublishes_and_prevents_publishing(make_study):
    lifecycle.publish_leaderboard(make_study(scenes=1), "test")

    study = make_study(scenes=1, sealed=True)

    with pytest.raises(UserError, match="is sealed"):
        lifecycle.publish_leaderboard(study, "test")
    assert (study.leaderboard_key, get_log(study)[-1]) == (None, "Unpublished the ranking.")
