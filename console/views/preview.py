"""A rater's pages, for staff who preview a study."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.csrf import csrf_exempt

from console.permissions import Actor
from console.services.preview import load_preview_image, plan_preview_block
from console.views.decorators import study_view
from evolgan_core.files.encodings import get_content_type
from raters.forms import EntryForm
from raters.views.api import render_progress
from raters.views.entry import EARLY_EXIT_OUTCOMES, render_entry_page
from raters.views.rendering import render_page
from studies.models import Study

# csrf_exempt: these views change nothing, and the rater's pages that they reuse send no CSRF token.


@csrf_exempt
@study_view()
def show_entry_page(request: HttpRequest, study: Study) -> HttpResponse:
    if request.method == "POST":
        return redirect("preview-rate", study.slug)
    study_url = study.get_absolute_url()
    exit_urls = dict.fromkeys(EARLY_EXIT_OUTCOMES, study_url)
    context = {"preview_exit_url": study_url, "exit_urls": exit_urls, "enrolment_key": ""}
    return render_entry_page(study, EntryForm(study.spec), context)


@study_view()
def show_rating_page(request: HttpRequest, study: Study) -> HttpResponse:
    return render_page(study, "rate", {"preview_exit_url": study.get_absolute_url()})


@csrf_exempt
@study_view()
def list_upcoming_trials(request: HttpRequest, study: Study) -> HttpResponse:
    return render_progress(*plan_preview_block(Actor.from_user(request.user), study))


@study_view()
def serve_trial_image(request: HttpRequest, study: Study, trial: str, side: str) -> HttpResponse:
    if (content := load_preview_image(Actor.from_user(request.user), study, trial, side)) is None:
        raise Http404
    return HttpResponse(content, content_type=get_content_type(content))
