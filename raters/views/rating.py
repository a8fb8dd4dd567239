"""The pages that an enrolled rater sees."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from raters.enrolment import can_start_next_block, find_rater_by_token, find_withdrawal_by_token, start_next_block
from raters.models import Block
from raters.progress import count_votes_by_kind, get_latest_block, get_rater_exit
from raters.views.rendering import get_resume_key, rater_view, render_notice, render_page


@rater_view
@require_safe
def show_rating_page(request: HttpRequest, token: str) -> HttpResponse:
    """Show the rating screen, or the completion page once the rater's block is done."""
    if (rater := find_rater_by_token(token)) is None:
        return _render_missing_rater(token)
    context: dict[str, object] = {"resume_key": get_resume_key(rater.study)}
    if get_latest_block(rater).state != Block.State.DONE:
        return render_page(rater.study, "rate", context)
    rater_exit = get_rater_exit(rater)
    context |= {
        "exit": rater_exit,
        "is_platform_rater": bool(rater.platform_id),
        "has_personal_code": rater_exit.code == rater.completion_code,
        # False if the study closed, or its job failed, while the rater waited for their first pair.
        "has_votes": count_votes_by_kind(rater).total() > 0,
        "can_start_next_block": can_start_next_block(rater),
    }
    return render_page(rater.study, "completed", context)


@rater_view
@require_POST
def request_next_block(request: HttpRequest, token: str) -> HttpResponse:
    if (rater := find_rater_by_token(token)) is None:
        return _render_missing_rater(token)
    start_next_block(rater)
    return redirect(rater)


def _render_missing_rater(token: str) -> HttpResponse:
    if (withdrawal := find_withdrawal_by_token(token)) is None:
        return render_notice(None, "unknown")
    return render_notice(
        withdrawal.study, "withdrawn", receipt=withdrawal.receipt, resume_key=get_resume_key(withdrawal.study)
    )
