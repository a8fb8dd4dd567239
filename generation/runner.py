"""The worker's job loop, and the maintenance loop that runs beside it in another thread."""

import gc
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from django.conf import settings
from django.db import close_old_connections, connections
from django.db.models.functions import Now
from django.utils.module_loading import import_string

from evolgan_core.errors import UserError
from evolgan_core.outages import describe_outage, is_outage
from generation.datasets.loading import clear_model_caches
from generation.datasets.samples import run_dataset_job
from generation.engine.mps import is_mps_available
from generation.jobs import queue
from generation.jobs.image_deletion import run_image_deletion_job
from generation.metrics.job import run_metric_job
from generation.models import Job, Worker, get_lease_cutoff
from generation.scorer_training.job import run_scorer_job
from generation.stimuli.diversity import load_lpips, run_diversity_job
from generation.stimuli.job import run_stimuli_job
from generation.stimuli.preview_job import run_preview_job
from generation.stimuli.staging import delete_expired_uploads
from generation.stimuli.uploads import run_upload_job
from generation.training.job import run_training_job
from generation.tuning.job import run_tuning_job

logger = logging.getLogger(__name__)

CLEANUP_INTERVAL_SECONDS = 600

# A handler calls its second argument, `on_step`, between steps. That call raises when the job has to stop.
JOB_HANDLERS: dict[str, Callable[[Job, Callable[[], None]], None]] = {
    Job.Kind.STIMULI: run_stimuli_job,
    Job.Kind.DIVERSITY: run_diversity_job,
    Job.Kind.METRIC: run_metric_job,
    Job.Kind.IMAGE_DELETION: run_image_deletion_job,
    Job.Kind.PREVIEW: run_preview_job,
    Job.Kind.UPLOAD: run_upload_job,
    Job.Kind.SEEDING: lambda job, on_step: import_string(settings.SEEDING_JOB_HANDLER)(job, on_step),
    Job.Kind.DATASET: run_dataset_job,
    Job.Kind.TRAINING: run_training_job,
    Job.Kind.TUNING: run_tuning_job,
    Job.Kind.SCORER: run_scorer_job,
}


class WorkerStopping(Exception):
    """The worker was asked to shut down."""


class Runner:
    def __init__(self) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        # The running job and, while it is being preempted, the job that runs next.
        self.leased_jobs: list[Job] = []
        # Those of leased_jobs whose lease could not be renewed.
        self.lost_jobs: list[Job] = []
        self.preemption_requested = threading.Event()
        self.stop_requested = threading.Event()
        self.cleanup_due_at = time.monotonic()

    def run_due_jobs(self) -> None:
        """Run jobs until none is due or the worker is asked to stop."""
        try:
            with _suppress_outages():
                while self.leased_jobs or self._claim_job():
                    with suppress(queue.LeaseLostError):
                        self._run_job(self.leased_jobs[0])
                    del self.leased_jobs[0]
                    if self.leased_jobs:
                        # Only now: until its exception is handled, a preempted job's frames keep their tensors alive.
                        _release_memory()
        finally:
            self.leased_jobs.clear()

    def _claim_job(self, running_job: Job | None = None) -> bool:
        if self.stop_requested.is_set() or not (job := queue.claim_next_job(running_job)):
            return False
        self.leased_jobs.append(job)
        return True

    def _run_job(self, job: Job) -> None:
        try:
            JOB_HANDLERS[job.kind](job, partial(self._check_interruptions, job))
        except queue.JobPreempted, WorkerStopping:
            queue.requeue_job(job)
        except queue.LeaseLostError:
            raise
        except Exception as error:
            _record_failure(job, error)
        else:
            queue.complete_job(job)

    def _check_interruptions(self, job: Job) -> None:
        if self.stop_requested.is_set():
            raise WorkerStopping
        if any(job is lost_job for lost_job in self.lost_jobs):
            raise queue.LeaseLostError
        if job.is_preemptible and self.preemption_requested.is_set():
            self.preemption_requested.clear()
            # Every busy worker sees the urgent job. Claiming it first means that only one of them stops its own.
            with _suppress_outages():
                if self._claim_job(running_job=job):
                    raise queue.JobPreempted

    def run_maintenance(self) -> None:
        """Renew this worker's leases, requeue jobs whose lease expired, and compensate for lost messages."""
        while not self.stop_requested.is_set():
            try:
                with _suppress_outages():
                    self.run_maintenance_cycle()
            except Exception:
                logger.exception("A maintenance cycle failed. The worker continues.")
            self.stop_requested.wait(min(2, settings.JOB_LEASE_SECONDS / 4))
        Worker.objects.filter(name=self.name).delete()
        connections.close_all()

    def run_maintenance_cycle(self) -> None:
        leased_jobs, lost_jobs = self.leased_jobs.copy(), []
        for job in leased_jobs:
            try:
                queue.renew_lease(job)
            except queue.LeaseLostError:
                lost_jobs.append(job)
        self.lost_jobs = lost_jobs
        if not Worker.objects.filter(name=self.name).update(seen_at=Now()):
            Worker.objects.filter(seen_at__lt=get_lease_cutoff()).delete()
            Worker.objects.create(name=self.name, seen_at=Now())
        queue.requeue_expired_jobs()
        if not leased_jobs and queue.get_due_jobs().exists():
            queue.wake_worker()
        elif leased_jobs and queue.get_due_jobs(running_job=leased_jobs[-1]).exists():
            self.preemption_requested.set()
        # Deleting many files takes time, so it waits until there is no lease to renew.
        if not leased_jobs and time.monotonic() >= self.cleanup_due_at:
            self.cleanup_due_at = time.monotonic() + CLEANUP_INTERVAL_SECONDS
            delete_expired_uploads()


@contextmanager
def _suppress_outages() -> Iterator[None]:
    """Log and ignore a database or storage outage. If it aborts a job, the lease expires and the job is requeued."""
    try:
        close_old_connections()
        yield
    except Exception as error:
        if not is_outage(error):
            raise
        logger.warning("%s The worker keeps trying.", describe_outage(error))


def _record_failure(job: Job, error: Exception) -> None:
    if is_outage(error):
        logger.warning("The job for %s is postponed. %s", job.title, describe_outage(error))
        close_old_connections()
        queue.postpone_job(job, describe_outage(error))
    elif isinstance(error, UserError):
        logger.error("The job for %s failed: %s", job.title, error)
        # Staff pages show the reason, and they omit error paths.
        queue.fail_job(job, "\n".join(detail.message for detail in error.errors), retryable=error.retryable)
    else:
        logger.error("The job for %s failed: %s", job.title, error, exc_info=error)
        queue.fail_job(job, f"{type(error).__name__}: {error}")


def _release_memory() -> None:
    """Free the cached models and the GPU memory of a preempted job."""
    clear_model_caches()
    load_lpips.cache_clear()
    gc.collect()
    torch.cuda.empty_cache()
    if is_mps_available():
        torch.mps.empty_cache()
