"""A successful request to every operation of the API, through Django's whole stack and without the network."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.sweep.inputs import CRITERIA, EXPERIMENT, FINISHED, LEADERBOARD, METRICS
from benchmarks.sweep.site import MEMBER_NAME, RAISED_PLACE_COUNT, Action, Case, Site, add_setup, resolve_value

from tests.support.api import compute_digest, encode_batch, list_operations

# These need no body, no query and no setup.
PLAIN_OPERATIONS = (
    *("list_studies", "get_status", "get_spec", "pause_study", "close_study", "seal_study", "list_log"),
    *("publish_ranking", "unpublish_ranking", "remove_member", "list_raters", "get_rater", "withdraw_rater"),
    *("download_payments", "download_votes", "get_results", "list_exports", "download_pack", "list_metrics"),
    *("list_scorers", "get_prolific_state", "list_prolific_mismatches", "download_prolific_list"),
    "disconnect_prolific_study",
)


def _send_request(site: Site, method: str, path: str, body: Any) -> None:
    response = site.api.request(method, path, body)
    assert response.status_code < 300, response.json()
    for _ in response:
        pass


def _upload_file(site: Site, name: str) -> str:
    site.api.upload_files([content := (site.input_directory / name).read_bytes()])
    return compute_digest(content)


def _read_renders(site: Site) -> list[bytes]:
    return [path.read_bytes() for path in (site.input_directory / "renders").rglob("*.png")]


def _build_new_study(site: Site) -> dict[str, Any]:
    spec = {"slug": "new", "compare": "all", "images": [{"folder": "renders"}]}
    return {"spec": spec, "directories": {"renders": site.api.upload_directory(site.input_directory / "renders")}}


def _start_seeding(site: Site) -> int:
    return site.api.post("/studies", _build_new_study(site)).json()["id"]


def _build_change(site: Site) -> dict[str, Any]:
    return {"spec": site.api.get(f"/studies/{LEADERBOARD}/spec").json()["spec"] | {"title": "New"}}


def _list_cases(operations: dict[str, tuple[str, str]]) -> Iterator[Case]:
    def create_case(
        operation: str,
        body: Any = None,
        *,
        set_up: Callable[[Site], object] | None = None,
        query: str = "",
        variant: str = "",
        **parameters: Any,
    ) -> Case:
        method, template = operations[operation]

        def prepare(site: Site) -> Action:
            values = {"slug": LEADERBOARD, "pseudonym": site.pseudonym, "username": MEMBER_NAME, "scorer_name": "taste"}
            path = template.format(**values | {name: resolve_value(value, site) for name, value in parameters.items()})
            return partial(_send_request, site, method, f"{path}?{query}", resolve_value(body, site))

        return Case("api", operation, add_setup(set_up, prepare), variant)

    yield from map(create_case, PLAIN_OPERATIONS)
    yield create_case("get_results", query=f"criterion={CRITERIA[1]}&tag=category:category1", variant="by tag")
    yield create_case("get_results", slug=EXPERIMENT, variant=EXPERIMENT)
    yield create_case("download_export", name="metrics.csv")
    yield create_case("open_study", set_up=Site.pause_leaderboard)
    yield create_case("unseal_study", set_up=Site.seal_leaderboard)
    yield create_case("delete_study", query=f"confirmation={LEADERBOARD}", set_up=Site.prepare_deletion)
    yield create_case("exclude_rater", {"reason": "Simulated."})
    yield create_case("include_rater", set_up=Site.exclude_rater)

    for operation in ("add_member", "measure_diversity", "list_invitations", "list_jobs", "retry_jobs"):
        yield create_case(operation, slug=EXPERIMENT)
    yield create_case("create_invitations", lambda site: {"count": 500 * site.size.factor}, slug=EXPERIMENT)
    yield create_case("cancel_jobs", slug=EXPERIMENT, set_up=Site.queue_jobs)
    for operation in ("get_job", "retry_job", "cancel_job"):
        yield create_case(operation, slug=EXPERIMENT, job_id=Site.get_failed_job_id)

    yield create_case("find_missing_files", lambda site: {"digests": list(map(compute_digest, _read_renders(site)))})
    yield create_case("upload_files", lambda site: encode_batch(_read_renders(site)))
    yield create_case("read_prompt_list", lambda site: {"file": _upload_file(site, "prompts.txt"), "name": "a.txt"})
    yield create_case("create_study", _build_new_study)
    yield create_case("change_study", _build_change)
    yield create_case(
        "add_condition",
        lambda site: {"name": "new", "directory": site.api.upload_directory(site.input_directory / "new-model")},
    )
    for operation in ("get_seeding", "cancel_seeding"):
        yield create_case(operation, seeding_id=_start_seeding)

    yield create_case("compute_metrics", {"metrics": ["psnr", "ssim"]})
    yield create_case("remove_metric", name=METRICS[0])
    yield create_case(
        "add_score_table",
        lambda site: {"file": _upload_file(site, "models/scores.csv"), "name": "a.csv", "higher_is_better": METRICS},
    )
    yield create_case("train_scorer", {"name": "taste", "criterion": CRITERIA[0]})
    yield create_case("start_next_round", {}, slug=FINISHED)
    for operation in ("get_scorer", "download_scorer", "delete_scorer"):
        yield create_case(operation, set_up=Site.create_scorer)

    for operation in ("approve_prolific_submissions", "sync_prolific_study", "resume_prolific_recruitment"):
        yield create_case(operation, set_up=Site.connect_prolific)
    yield create_case("reconnect_prolific_study", set_up=Site.disconnect_prolific)
    yield create_case("quote_prolific_cost", {}, set_up=Site.connect_prolific)
    yield create_case("save_prolific_draft", {"places": 100}, set_up=Site.revert_to_prolific_draft)
    yield create_case("discard_prolific_draft", set_up=Site.revert_to_prolific_draft)
    yield create_case(
        "publish_prolific_draft",
        lambda site: {"confirmed_cost_cents": site.quote_cost()},
        set_up=Site.revert_to_prolific_draft,
    )
    yield create_case(
        "raise_prolific_places",
        lambda site: {"places": RAISED_PLACE_COUNT, "confirmed_cost_cents": site.quote_cost(RAISED_PLACE_COUNT)},
    )


def list_api_cases() -> list[Case]:
    return list(_list_cases(list_operations()))
