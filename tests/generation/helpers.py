"""Helpers for tests of jobs."""

from datetime import timedelta

from django.utils import timezone

from generation.jobs import queue
from generation.models import Job
from studies.models import Pair


def get_scene_states():
    """Return the distinct (seed, pair state) tuples."""
    return sorted((int(key), state) for key, state in Pair.objects.values_list("scene__key", "state").distinct())


def expire_leases():
    Job.objects.update(renewed_at=timezone.now() - timedelta(hours=1))
    queue.requeue_expired_jobs()


def submit_interactive_job(runner):
    """Queue a preview of no pairs, and let `runner` notice it as its maintenance thread would."""
    job = queue.submit_job(Job.Kind.PREVIEW, "an empty preview", Job.INTERACTIVE_PRIORITY, groups=[])
    runner.run_maintenance_cycle()
    return job
