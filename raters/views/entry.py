"""The pages that a visitor sees before enrolling."""

from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import translation
from django.views.decorators.http import require_safe

from evolgan_core.db.queries import fetch_instance
from raters.duration import estimate_block_duration
from raters.enrolment import EnrolmentDeniedError, check_enrolment_open, enrol_rater, identify_rater
from raters.forms import EntryForm
from raters.models import Trial
from raters.platforms.prolific_waiting import wait_for_next_sync
from raters.progress import get_exit
from raters.scheduling.blocks import plan_block, predict_first_block
from raters.throttle import is_enrolment_throttled
from raters.views.rendering import get_resume_key, rater_view, render_notice, render_page
from studies.models import Study
from studies.spec.recruitment import Outcome

# The outcomes of a visitor who leaves without enrolling.
EARLY_EXIT_OUTCOMES = ("no_consent", "incompatible_device")


def _find_study(key: str) -> Study | None:
    return fetch_instance(Study, '"key" = %s', key)


@rater_view
def enter_study(request: HttpRequest, key: str) -> HttpResponse:
    if (study := _find_study(key)) is None:
        return render_notice(None, "unknown")
    try:
        identity = identify_rater(study, request.GET.dict(), request.POST.get("ticket", ""))
        if rater := identity.find_rater(study):
            return redirect(rater)
        wait_for_next_sync(study)
        with translation.override(study.spec.rating.language):
            form = EntryForm(study.spec, request.POST if request.method == "POST" else None)
            if form.is_valid():
                if is_enrolment_throttled(request, study):
                    return render_notice(study, "too_many")
                return redirect(enrol_rater(study, identity, form.get_answers()))
        check_enrolment_open(study)
    except EnrolmentDeniedError as error:
        return render_notice(study, error.reason, resume_key=get_resume_key(study))
    exit_urls = {
        outcome: f"{reverse('leave', args=[key, outcome])}?{request.GET.urlencode()}" for outcome in EARLY_EXIT_OUTCOMES
    }
    context = {"enrolment_key": identity.enrolment_key, "exit_urls": exit_urls, "resume_key": get_resume_key(study)}
    return render_entry_page(study, form, context, predict_first_block(study))


def render_entry_page(
    study: Study, form: EntryForm, context: Mapping[str, object], trial_kinds: list[str] | None = None
) -> HttpResponse:
    """`trial_kinds` is the block that the page announces. The default is a full block."""
    trial_kinds = trial_kinds or plan_block(study)
    practice_count = trial_kinds.count(Trial.Kind.PRACTICE)
    context = {
        "form": form,
        "image_size": {"width": study.max_image_width, "height": study.max_image_height},
        "trial_count": len(trial_kinds) - practice_count,
        "practice_count": practice_count,
        "minutes": estimate_block_duration(study.spec, len(trial_kinds)).minutes,
        # Other raters may take the rest of the budget before this one enrols.
        "has_vote_budget": bool(study.budgeted_vote_count),
        **context,
    }
    return render_page(study, "enter", context, 400 if form.errors else 200)


@rater_view
@require_safe
def leave_study(request: HttpRequest, key: str, outcome: Outcome) -> HttpResponse:
    if (study := _find_study(key)) is None:
        return render_notice(None, "unknown")
    try:
        identity = identify_rater(study, request.GET.dict())
    except EnrolmentDeniedError as error:
        return render_notice(study, error.reason)
    # An enrolled rater can reach this URL from an old tab, and its notice and its code would be wrong for them.
    if rater := identity.find_rater(study):
        return redirect(rater)
    entry_url = f"{reverse('enter', args=[key])}?{request.GET.urlencode()}"
    return render_notice(study, outcome, exit=get_exit(study, outcome, identity.platform_id), entry_url=entry_url)
