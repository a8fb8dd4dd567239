"""The JSON and image endpoints that the rating page's scripts call."""

from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_POST, require_safe
from pydantic import ValidationError

from evolgan_core.files.encodings import get_content_type
from raters.enrolment import find_rater_by_token
from raters.models import Trial
from raters.progress import BlockProgress, resume_block
from raters.views.images import load_scene_contexts, load_trial_image
from raters.views.rendering import rater_view
from raters.voting import VotePayload, VoteRejectedError, cast_vote

MAX_VOTE_BYTES = 2048


def _reject_request(status_code: int, message: str) -> JsonResponse:
    """The key "refused" tells the page not to retry."""
    return JsonResponse({"refused": message}, status=status_code)


def render_progress(progress: BlockProgress, scene_contexts: Mapping[str, dict[str, object]]) -> JsonResponse:
    """`scene_contexts` is keyed by trial token. The response must not reveal attention checks or repeats."""
    trials = [
        {"position": position, "token": token, **scene_contexts.get(token, {})}
        | ({"instruction": progress.instructions[token]} if token in progress.instructions else {})
        for position, token in progress.upcoming_trials
    ]
    return JsonResponse(
        {
            "trials": trials,
            "practice": progress.trial_kinds.count(Trial.Kind.PRACTICE),
            "length": len(progress.trial_kinds),
            "done": progress.is_done,
        }
    )


@rater_view
@require_POST
def list_upcoming_trials(request: HttpRequest, token: str) -> HttpResponse:
    if (rater := find_rater_by_token(token)) is None:
        return _reject_request(404, "There is no such rater.")
    return render_progress(resume_block(rater), load_scene_contexts(rater))


@rater_view
@require_POST
def post_vote(request: HttpRequest, token: str) -> HttpResponse:
    try:
        cast_vote(token, VotePayload.model_validate_json(request.read(MAX_VOTE_BYTES)))
    except ValidationError:
        return _reject_request(400, "A vote is JSON with a trial and its choices, each left, right or tie.")
    except VoteRejectedError as error:
        return _reject_request(error.status_code, str(error))
    return HttpResponse(b'{"stored": true}', content_type="application/json")


@rater_view
@require_safe
def serve_trial_image(request: HttpRequest, token: str, trial: str, side: str) -> HttpResponse:
    if (content := load_trial_image(token, trial, side)) is None:
        return _reject_request(404, "There is no such trial.")
    # No ETag or Last-Modified: either would let a rater recognise the same image in another trial.
    return HttpResponse(content, content_type=get_content_type(content))
