"""An admin's actions on a single job."""

from console.permissions import Actor, require_admin
from evolgan_core.errors import UserError
from generation.datasets.services import delete_stopped_job
from generation.jobs.queue import cancel_jobs, retry_jobs
from generation.models import Job
from studies.lifecycle import log_event

# A job of any other kind is deleted together with its study, upload or search.
DELETABLE_KINDS = (Job.Kind.DATASET, Job.Kind.TRAINING)


def retry_job(actor: Actor, job: Job) -> None:
    """Requeue `job` if it failed or was cancelled."""
    require_admin(actor)
    if retry_jobs(Job.objects.filter(pk=job.pk)):
        log_event(job.study, actor.name, f"Retried the job for {job.title}.")


def cancel_job(actor: Actor, job: Job) -> None:
    """Cancel `job` if it is queued or running."""
    require_admin(actor)
    if cancel_jobs(Job.objects.filter(pk=job.pk)):
        log_event(job.study, actor.name, f"Cancelled the job for {job.title}.")


def delete_dataset_job(actor: Actor, job: Job) -> None:
    """Delete a stopped job that was adding or training a dataset, with its uploaded files."""
    require_admin(actor)
    if job.kind not in DELETABLE_KINDS:
        raise UserError(f"The job for {job.title} does not add a dataset, so it cannot be removed.", code="job_kind")
    delete_stopped_job(job)
    log_event(None, actor.name, f"Removed {job.title}.")
