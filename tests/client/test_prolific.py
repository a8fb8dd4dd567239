"""The client recruits through a real server, whose Prolific is the loopback stand-in."""

from urllib.parse import urlsplit

import pytest

from evolgan_client import ConflictError, ServerError, TransportError
from tests.client.proxy import DROP_RESPONSE, FaultProxy
from tests.client.raters import simulate_rater
from tests.support.processes import Server, find_free_port, wait_until
from tests.support.prolific import PUBLIC_URL, TOKEN, ProlificStandIn, compute_cost

REWARD_CENTS = 100


@pytest.fixture(scope="module")
def stand_in():
    with ProlificStandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def server_url(site, stand_in):
    """A second server of the same installation. Its https address, which Prolific needs, implies a reverse proxy."""
    variables = {"EVOLGAN_PUBLIC_URL": PUBLIC_URL, "PROLIFIC_API_URL": stand_in.url, "PROLIFIC_API_TOKEN": TOKEN}
    with Server(port=(port := find_free_port()), **site.variables, **variables) as server:
        yield f"http://127.0.0.1:{port}"
        assert "Traceback" not in server.output, server.output


@pytest.fixture
def proxy(server_url):
    with FaultProxy(server_url, {"X-Forwarded-Proto": "https"}) as proxy:
        yield proxy


@pytest.fixture
def study(client, spec):
    study = client.create_study(spec | {"recruitment": {"via": "prolific"}})
    study.open()
    return study


def publish_study(study):
    study.prolific.save_draft(minutes=5, reward_cents=REWARD_CENTS)
    return study.prolific.publish_draft(confirmed_cost_cents=study.prolific.get_quote().cost_cents)


def test_a_draft_is_saved_changed_and_discarded(study, stand_in):
    assert study.prolific.get_status() is None

    first = study.prolific.save_draft(name="Compare pictures", minutes=5, reward_cents=REWARD_CENTS)
    second = study.prolific.save_draft(places=7, devices=("desktop", "tablet"))

    assert (first.places, second.places, second.id, second.status) == (2, 7, first.id, "UNPUBLISHED")
    assert stand_in.studies[first.id]["name"] == "Compare pictures"
    assert stand_in.studies[first.id]["device_compatibility"] == ["desktop", "tablet"]
    assert study.prolific.get_quote().cost_cents == compute_cost(REWARD_CENTS, 7)
    study.prolific.discard_draft()
    assert (study.prolific.get_status(), first.id in stand_in.studies) == (None, False)


def test_raters_are_recruited_and_approved(study, stand_in, proxy):
    stand_in.studies.clear()
    start_balance = stand_in.balance
    assert publish_study(study).status == "ACTIVE"
    with pytest.raises(ConflictError, match="Nothing was spent"):
        study.prolific.raise_places(3, confirmed_cost_cents=1)
    assert study.prolific.raise_places(3, confirmed_cost_cents=study.prolific.get_quote(3).cost_cents).places == 3
    assert start_balance - stand_in.balance == compute_cost(REWARD_CENTS, 3)

    simulate_rater(f"{proxy.url}{urlsplit(study.get_status().entry_url).path}?PROLIFIC_PID=ada")
    code = study.get_spec()["recruitment"]["exits"]["completed"]["code"]
    completed, stranger = (stand_in.add_submission(name, "AWAITING REVIEW", code) for name in ("ada", "stranger"))

    assert study.prolific.sync_study().approvable_count == 1
    assert [(item.kind, item.submission_id) for item in study.prolific.list_mismatches()] == [
        ("no_rater", stranger["id"])
    ]
    assert (study.prolific.get_bulk_list(), study.prolific.get_bulk_list(50)) == ("ada\n", "ada,0.50\n")
    assert study.prolific.approve_submissions() == 1
    assert (completed["status"], stranger["status"]) == ("APPROVED", "AWAITING REVIEW")
    study.close()
    wait_until(lambda: study.prolific.get_status().status == "AWAITING REVIEW")


def test_recruitment_is_resumed_disconnected_and_reconnected(study, stand_in):
    remote_study = stand_in.studies[publish_study(study).id]
    remote_study["status"] = "PAUSED"
    assert study.prolific.sync_study().status == "PAUSED"

    assert study.prolific.resume_recruitment().status == "ACTIVE"
    assert not study.prolific.disconnect_study().is_connected
    study.pause()
    assert remote_study["status"] == "ACTIVE"
    assert study.prolific.reconnect_study().status == "PAUSED"


def test_a_lost_response_to_publishing_spends_once(study, stand_in, proxy):
    study.prolific.save_draft(minutes=5, reward_cents=REWARD_CENTS)
    cost_cents, start_balance = study.prolific.get_quote().cost_cents, stand_in.balance
    proxy.faults[route := f"POST studies/{study.slug}/prolific/publish"].append(DROP_RESPONSE)

    with pytest.raises(TransportError):
        study.prolific.publish_draft(confirmed_cost_cents=cost_cents)

    assert len(proxy.request_bodies[route]) == 1
    assert study.prolific.publish_draft(confirmed_cost_cents=cost_cents).status == "ACTIVE"
    assert start_balance - stand_in.balance == cost_cents


def test_a_failure_at_prolific_is_reported_without_a_retry(study, stand_in):
    stand_in.fail_next("POST studies/$", execute=True)

    with pytest.raises(ServerError, match="may have received") as error:
        study.prolific.save_draft()

    assert error.value.code == "prolific_outcome_unknown"
