"""Run a stimuli job through the worker function of its stimulus source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.utils.module_loading import import_string

from generation.jobs.pending_stimuli import get_pending_stimuli
from generation.jobs.queue import JobPreempted, guard_with_lease, renew_lease
from generation.models import Job
from studies.seeding.release import release_scenes
from studies.sources import get_sources


def run_stimuli_job(job: Job, on_step: Callable[[], None]) -> None:
    assert job.wave is not None
    condition = job.wave.study.conditions.filter(dataset=job.parameters["dataset"]).earliest("pk")
    worker_function = get_sources()[condition.source_type].worker_function
    assert worker_function is not None
    # A preemption discards the scenes in progress, so a series of them could starve the job. After one that stored
    # nothing, the job is therefore not preemptible until it has stored a scene.
    job.is_preemptible = not (job.result or {}).get("is_starved")
    initial_pending_count = get_pending_stimuli(job).count()
    try:
        import_string(worker_function)(job, on_step)
    except JobPreempted:
        renew_lease(job, result={"is_starved": get_pending_stimuli(job).count() == initial_pending_count})
        raise


@contextmanager
def commit_scene(job: Job, scene_id: int) -> Iterator[None]:
    """Commit the block's updates to a scene's stimuli, and release the pairs that they complete.

    Hold prevent_image_deletion() from before the images are stored until this returns.
    """
    assert job.wave is not None
    # Two jobs may finish a scene at once. Under the study's lock, the second sees the first's images.
    with guard_with_lease(job):
        yield
        for wave_id in job.wave.study.waves.values_list("pk", flat=True):
            release_scenes(wave_id, [scene_id])
    job.is_preemptible = True
