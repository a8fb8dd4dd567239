"""A successful call of every public method of the Python client, over loopback HTTP."""

import threading
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from benchmarks.sweep.inputs import CRITERIA, EXPERIMENT, FINISHED, LEADERBOARD, METRICS
from benchmarks.sweep.site import MEMBER_NAME, RAISED_PLACE_COUNT, Action, Case, Site, add_setup, resolve_value

from evolgan_client import Client, Study

WORKER_POLL_SECONDS = 0.05
PLAIN_METHODS = (
    *("Client.close", "Client.list_studies", "Scorers.list_scorers", "Metrics.list_metrics"),
    *("Study.get_spec", "Study.get_status", "Study.pause", "Study.close", "Study.seal", "Study.list_log_entries"),
    *("Study.publish_leaderboard", "Study.unpublish_leaderboard", "Study.list_raters", "Study.get_raters"),
    *("Study.get_votes", "Study.get_results", "Study.list_export_files"),
    *("Prolific.get_status", "Prolific.list_mismatches", "Prolific.get_bulk_list", "Prolific.disconnect_study"),
)


def _get_receiver(client: Client, class_name: str, slug: str) -> object:
    study = client.get_study(slug)
    receivers = (client, client.scorers, study, study.metrics, study.prolific)
    return next(receiver for receiver in receivers if type(receiver).__name__ == class_name)


def _create_case(
    target: str,
    *arguments: Any,
    set_up: Callable[[Site], object] | None = None,
    study_slug: str = LEADERBOARD,
    needs_worker: bool = False,
    **options: Any,
) -> Case:
    class_name, method_name = target.split(".")

    def prepare(site: Site) -> Action:
        method = getattr(_get_receiver(site.client, class_name, study_slug), method_name)
        values = [resolve_value(value, site) for value in arguments]
        named_values = {name: resolve_value(value, site) for name, value in options.items()}
        # The import takes seconds, and a worker has done it long before a call.
        runner = import_module("generation.runner").Runner() if needs_worker else None

        def call_method() -> None:
            if runner:
                threading.Thread(target=_run_jobs, args=[runner], daemon=True).start()
            if isinstance(result := method(*values, **named_values), Iterator):
                list(result)

        return call_method

    return Case("client", target, add_setup(set_up, prepare))


def _run_jobs(runner: Any) -> None:
    threading.Thread(target=runner.run_maintenance, daemon=True).start()
    while True:
        runner.run_due_jobs()
        time.sleep(WORKER_POLL_SECONDS)


def _get_leaderboard(site: Site) -> Study:
    return site.client.get_study(LEADERBOARD)


def _start_seeding(site: Site) -> object:
    return _get_leaderboard(site).add_condition("new", site.input_directory / "new-model", wait=False)


def _queue_metric(site: Site) -> None:
    _get_leaderboard(site).metrics.compute_metrics("psnr")


def _list_cases() -> Iterator[Case]:
    case = _create_case
    yield from map(case, PLAIN_METHODS)
    yield case("Client.get_study", LEADERBOARD)
    yield case(
        "Client.create_study",
        lambda site: {"slug": "new", "compare": "all", "images": [{"folder": site.input_directory / "renders"}]},
        needs_worker=True,
    )
    yield case("Client.wait_for_seeding", _start_seeding, needs_worker=True)
    yield case("Client.cancel_seeding", _start_seeding)
    yield case("Study.add_condition", "new", lambda site: site.input_directory / "new-model", needs_worker=True)
    yield case("Study.update", lambda site: _get_leaderboard(site).get_spec() | {"title": "New"}, needs_worker=True)
    yield case("Study.delete", confirmation=LEADERBOARD, set_up=Site.prepare_deletion)
    yield case("Study.open", set_up=Site.pause_leaderboard)
    yield case("Study.unseal", set_up=Site.seal_leaderboard)
    yield case("Study.remove_member", MEMBER_NAME)
    yield case("Study.wait_until_complete", study_slug=FINISHED)
    yield case("Study.wait_for_jobs", set_up=_queue_metric, needs_worker=True)

    for method in ("measure_diversity", "list_jobs", "retry_jobs", "list_invitation_urls"):
        yield case(f"Study.{method}", study_slug=EXPERIMENT)
    yield case("Study.add_member", MEMBER_NAME, study_slug=EXPERIMENT)
    yield case("Study.cancel_jobs", study_slug=EXPERIMENT, set_up=Site.queue_jobs)
    yield case("Study.create_invitations", lambda site: 500 * site.size.factor, study_slug=EXPERIMENT)
    yield case("Study.exclude_rater", lambda site: site.pseudonym, "Simulated.")
    yield case("Study.include_rater", lambda site: site.pseudonym, set_up=Site.exclude_rater)
    yield case("Study.withdraw_rater", lambda site: site.pseudonym)

    for method in ("download_payments", "download_export", "download_pack"):
        yield case(f"Study.{method}", lambda site: site.output_directory / "output")
    yield case("Study.download_export_file", "scores.csv", lambda site: site.output_directory / "output")

    yield case("Metrics.compute_metrics", "psnr", "ssim")
    yield case("Metrics.add_table", lambda site: site.input_directory / "models/scores.csv", higher_is_better=METRICS)
    yield case("Metrics.remove_metric", METRICS[0])
    yield case("Study.train_scorer", "taste", criterion=CRITERIA[0])
    yield case("Study.start_next_round", study_slug=FINISHED)
    yield case("Scorers.wait_until_trained", "taste", set_up=Site.queue_scorer, needs_worker=True)
    yield case("Scorers.download_scorer", "taste", lambda site: site.output_directory / "a", set_up=Site.create_scorer)
    for method in ("get_scorer", "delete_scorer"):
        yield case(f"Scorers.{method}", "taste", set_up=Site.create_scorer)

    for method in ("get_quote", "approve_submissions", "sync_study", "resume_recruitment"):
        yield case(f"Prolific.{method}", set_up=Site.connect_prolific)
    yield case("Prolific.reconnect_study", set_up=Site.disconnect_prolific)
    yield case("Prolific.save_draft", places=100, set_up=Site.revert_to_prolific_draft)
    yield case("Prolific.discard_draft", set_up=Site.revert_to_prolific_draft)
    yield case("Prolific.publish_draft", confirmed_cost_cents=Site.quote_cost, set_up=Site.revert_to_prolific_draft)
    yield case(
        "Prolific.raise_places",
        RAISED_PLACE_COUNT,
        confirmed_cost_cents=lambda site: site.quote_cost(RAISED_PLACE_COUNT),
    )


def list_client_cases() -> list[Case]:
    return list(_list_cases())
