"""The buttons that retry, cancel or remove a job."""

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from console.permissions import Actor
from console.services.jobs import DELETABLE_KINDS, cancel_job, delete_dataset_job, retry_job
from console.views.decorators import admin_view, get_referrer_path
from generation.models import Job


@admin_view
@require_POST
def handle_job_action(request: HttpRequest, pk: int) -> HttpResponse:
    job, actor = get_object_or_404(Job, pk=pk), Actor.from_user(request.user)
    match request.POST.get("action"):
        case "retry":
            retry_job(actor, job)
        case "cancel":
            cancel_job(actor, job)
        case "remove" if job.kind in DELETABLE_KINDS:
            delete_dataset_job(actor, job)
            return redirect("datasets")
        case _:
            return HttpResponseBadRequest()
    return redirect(job.study or get_referrer_path(request))
