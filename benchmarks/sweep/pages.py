"""A GET of every page for both kinds of study, and the POST of each action that the console offers."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.contrib.messages import ERROR, get_messages
from django.urls import reverse

from benchmarks.sweep.inputs import CRITERIA, EXPERIMENT, FINISHED, LEADERBOARD, METRICS
from benchmarks.sweep.site import ADMIN_NAME, MEMBER_NAME, Action, Case, Site, add_setup, resolve_value

from console.permissions import COMMAND_LINE_ACTOR
from console.services import uploads
from generation.models import Dataset
from tests.support.forms import StudyFormClient
from tests.support.routes import get_named_routes
from tests.sweep.pages import ACTION_ROUTES, DOWNLOAD_NAMES, PageRequest, enrol_rater

PASSWORD = "a simulated password"
TAG_QUERY = f"criterion={CRITERIA[1]}&tag=category:category1"
QUERY_VARIANTS = (
    *((route, "by tag", TAG_QUERY) for route in ("results", "gallery", "leaderboard")),
    ("results", "contrast", "first=0&second=1"),
    ("raters", "flagged", "flagged"),
    ("raters", "search", "q=r1"),
    ("planner", "vote budget", "votes=20000&conditions=20&scenes=500"),
)


def _prepare_get(slug: str, name: str, query: str, site: Site) -> Action:
    request = site.pages[slug][name]
    if name == "prolific-draft" and slug == LEADERBOARD:
        site.revert_to_prolific_draft()
    return partial(PageRequest(f"{request.url}?{query}").fetch if query else request.fetch, site.browser)


def _list_get_cases() -> Iterator[Case]:
    for route, parameters in get_named_routes():
        if route not in {*ACTION_ROUTES, "download"}:
            is_about_study = route != "sample" and {"slug", "key", "token"}.intersection(parameters)
            for slug in (LEADERBOARD, EXPERIMENT) if is_about_study else (EXPERIMENT,):
                yield Case("page", route, partial(_prepare_get, slug, route, ""), slug if is_about_study else "")
    for route, variant, query in QUERY_VARIANTS:
        yield Case("page", route, partial(_prepare_get, LEADERBOARD, route, query), variant)
    yield Case("page", "new-study", partial(_prepare_get, EXPERIMENT, "study form", ""), "generator")
    for slug in (LEADERBOARD, EXPERIMENT):
        yield Case("page", "new-study", partial(_prepare_get, slug, "clone", ""), f"clone of {slug}")
        for name in DOWNLOAD_NAMES:
            yield Case("page", "download", partial(_prepare_get, slug, name, ""), f"{name} of {slug}")
    url = reverse("next-round", args=[FINISHED])
    yield Case("page", "next-round", lambda site: partial(PageRequest(url).fetch, site.browser), FINISHED)


def _submit_form(site: Site, url: str, data: dict[str, Any], expected_status: int) -> None:
    """A refusal is a form with errors, or a redirect with an error message. Neither may pass for a fast success."""
    response = site.browser.post(url, data)
    errors = [str(message) for message in get_messages(response.wsgi_request) if message.level == ERROR]
    assert (response.status_code, errors) == (expected_status, []), (url, response.status_code, errors)
    for _ in response:
        pass


def _create_post_case(
    route: str,
    arguments: Any = (),
    data: Any = None,
    *,
    set_up: Callable[[Site], object] | None = None,
    file: str | Callable[[Site], Path] | None = None,
    expected_status: int = 302,
) -> Case:
    def prepare(site: Site) -> Action:
        fields = dict(resolve_value(data, site) or {})
        if file:
            fields["file"] = (site.input_directory / resolve_value(file, site)).open("rb")
        return partial(_submit_form, site, reverse(route, args=resolve_value(arguments, site)), fields, expected_status)

    action_name = data.get("action", "") if isinstance(data, dict) else ""
    return Case("page", route, add_setup(set_up, prepare), f"POST {action_name}".strip())


def _prepare_study_form(url: str, changes: dict[str, str], site: Site) -> Action:
    form = StudyFormClient(site.browser, url)

    def save_form() -> None:
        assert form.save(changes).status_code == 302

    return save_form


def _set_password(site: Site) -> None:
    site.admin.set_password(PASSWORD)
    site.admin.save()
    site.browser.force_login(site.admin)


def _create_dataset(_: Site) -> None:
    Dataset.objects.create(name="unused", title="Unused", generator_source="weights/none", size=64, provenance={})


def _create_upload(site: Site) -> None:
    archive = shutil.copy(site.input_directory / "renders.zip", site.output_directory)
    uploads.upload_images(COMMAND_LINE_ACTOR, "renders", Path(archive))


def _finish_block(site: Site) -> list[str]:
    (rater_client := enrol_rater(site.experiment)).answer_trials()
    return [rater_client.rater.token]


def _write_pack(site: Site) -> Path:
    site.prepare_command("pack", LEADERBOARD, path := site.output_directory / "study.zip")()
    return path


def _list_post_cases() -> Iterator[Case]:
    post, ranked = _create_post_case, [LEADERBOARD]
    for action in ("pause", "close", "seal", "publish", "unpublish"):
        yield post("act", ranked, {"action": action})
    yield post("act", ranked, {"action": "open"}, set_up=Site.pause_leaderboard)
    yield post("act", ranked, {"action": "unseal"}, set_up=Site.seal_leaderboard)
    for action in ("retry", "diversity", "invite"):
        yield post("act", [EXPERIMENT], {"action": action, "count": 500})
    yield post("act-on-job", lambda site: [site.get_failed_job_id()], {"action": "retry"})
    yield post("act-on-metric", ranked, {"action": "compute", "names": ["psnr", "ssim"]})
    yield post("act-on-metric", ranked, {"action": "remove", "names": METRICS[0]})
    for action in ("exclude", "withdraw"):
        yield post("act-on-rater", lambda site: [LEADERBOARD, site.pseudonym], {"action": action, "reason": "Test."})
    columns = {"direction": "higher", "columns": ",".join(METRICS)}
    yield post("add-score-table", ranked, columns, file="models/scores.csv")
    yield post("delete-study", ranked, {"name": LEADERBOARD}, set_up=Site.prepare_deletion)
    yield post("delete-dataset", ["unused"], set_up=_create_dataset)
    yield post("delete-scorer", ["taste"], set_up=Site.create_scorer)
    yield post("delete-upload", ["renders"], set_up=_create_upload)
    yield post("train-scorer", [FINISHED], {"name": "taste"})
    yield post("next-round", [FINISHED], {"name": "taste", "slug": "round-2"})
    for action in ("sync", "approve"):
        yield post("prolific", ranked, {"action": action}, set_up=Site.connect_prolific)

    yield post("pictures", data={"name": "renders"}, file="renders.zip")
    yield post("checkpoint", data={"name": "tiny"}, file="checkpoint.pth")
    yield post("train", data={"name": "mine", "size": 64, "minutes": 1, "recipe": "fastgan"}, file="photos.zip")
    yield post("tune-photos", data={"name": "mine", "size": 64, "preset": "quick"}, file="photos.zip")
    yield post("tune-table", data={"preset": "quick"}, file="table.csv")
    yield post("import", data={"slug": "imported"}, file=_write_pack)
    yield post("backups", expected_status=200)

    passwords = {"new_password1": PASSWORD * 2, "new_password2": PASSWORD * 2}
    account = {"username": "new", "role": "researcher", "password1": PASSWORD, "password2": PASSWORD}
    yield post("accounts", data=account)
    yield post("account", lambda _: [User.objects.get(username=MEMBER_NAME).pk], passwords)
    yield post("password", data=passwords | {"old_password": PASSWORD}, set_up=_set_password)
    yield post("tokens", data=lambda site: {"name": "new", "account": site.admin.pk}, expected_status=200)
    yield post("login", data={"username": ADMIN_NAME, "password": PASSWORD}, set_up=_set_password)
    yield post("logout")
    yield post("more", _finish_block)

    for slug in (LEADERBOARD, EXPERIMENT):
        change_url, clone_url = reverse("change-study", args=[slug]), reverse("new-study", query={"clone": slug})
        yield Case("page", "change-study", partial(_prepare_study_form, change_url, {"title": "New"}), f"POST {slug}")
        yield Case("page", "new-study", partial(_prepare_study_form, clone_url, {}), f"POST clone of {slug}")
        yield Case("page", "enter", lambda site, slug=slug: partial(enrol_rater, getattr(site, slug)), f"POST {slug}")


def list_page_cases() -> list[Case]:
    return [*_list_get_cases(), *_list_post_cases()]
