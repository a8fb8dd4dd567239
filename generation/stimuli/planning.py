"""Split a study's generation and diversity work into jobs, and report its progress."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count

from generation.jobs.queue import wake_worker
from generation.models import Diversity, Job, Worker
from studies.lifecycle import lock_study
from studies.models import Pair, Study, Wave
from studies.sources import get_sources
from studies.spec.schema import EVOLGAN_SOURCE

# Jobs start small, so that every dataset's first scenes reach raters early, and grow fast to fill a GPU's batches.
FIRST_JOB_SCENE_COUNT, MAX_JOB_SCENE_COUNT = 4, 512


def plan_jobs(wave: Wave) -> list[Job]:
    """Create the stimuli jobs of `wave`. A dataset's nth job has priority n, so datasets and studies interleave."""
    keys_by_dataset = defaultdict(set)
    rows = wave.stimuli.filter(digest="").values_list("condition__source_type", "condition__dataset", "scene__key")
    for source_type, dataset, scene_key in rows.iterator():
        keys_by_dataset[source_type, dataset].add(scene_key)
    jobs, worker_count = [], Worker.objects.alive().count() or 1
    for (source_type, dataset), scene_keys in keys_by_dataset.items():
        scene_noun = get_sources()[source_type].scene_noun or "scene"
        # Sorting by length first puts numbers in numerical order.
        remaining_keys, priority = sorted(scene_keys, key=lambda key: (len(key), key)), 0
        while remaining_keys:
            # Towards the end, jobs shrink again, so that the workers finish together.
            scenes_per_worker = max(FIRST_JOB_SCENE_COUNT, math.ceil(len(remaining_keys) / worker_count))
            scene_count = min(FIRST_JOB_SCENE_COUNT * 8**priority, MAX_JOB_SCENE_COUNT, scenes_per_worker)
            job_keys, remaining_keys = remaining_keys[:scene_count], remaining_keys[scene_count:]
            title = f"{dataset}, {scene_noun}s {job_keys[0]}–{job_keys[-1]}"[:300]
            # "seeds" is the stored key for the scenes of every source.
            parameters = {"dataset": dataset, "seeds": job_keys}
            jobs.append(Job(kind=Job.Kind.STIMULI, wave=wave, title=title, parameters=parameters, priority=priority))
            priority += 1
    return Job.objects.bulk_create(jobs)


def split_first_job(study: Study) -> None:
    """Replace the first job of `study` with one job per seed, so that its first scene is ready sooner on a CPU.

    The seeds of one job share batches and so finish together. Call this in the transaction that planned the job.
    """
    job = Job.objects.for_study(study).filter(kind=Job.Kind.STIMULI).earliest("priority", "pk")
    dataset = job.parameters["dataset"]
    Job.objects.bulk_create(
        Job(
            kind=job.kind,
            wave=job.wave,
            title=f"{dataset}, seed {seed}",
            parameters={"dataset": dataset, "seeds": [seed]},
            priority=job.priority,
        )
        for seed in job.parameters["seeds"]
    )
    job.delete()


@transaction.atomic
def request_diversity(study: Study) -> None:
    lock_study(study)
    if plan_diversity_jobs(study):
        transaction.on_commit(wake_worker)


def plan_diversity_jobs(study: Study) -> list[Job]:
    """Create a job for each condition that has neither a measurement of all its images nor a job for one."""
    sample_size = study.spec.diversity.sample if study.spec.diversity else 0
    wave = study.waves.latest("number")
    planned_jobs = wave.jobs.filter(kind=Job.Kind.DIVERSITY).exclude(state__in=[Job.State.DONE, Job.State.CANCELLED])
    planned_parameters = [job.parameters for job in planned_jobs]
    measurements = {row.condition_id: row for row in Diversity.objects.filter(condition__study=study)}
    jobs = []
    for condition in study.conditions.annotate(stimulus_count=Count("stimuli")).order_by("pk"):
        parameters = {
            "condition": condition.pk,
            "sample": sample_size if condition.source_type == EVOLGAN_SOURCE else 0,
        }
        measurement = measurements.get(condition.pk)
        is_measured = (
            measurement
            and measurement.study_image_count == condition.stimulus_count
            and measurement.image_count >= parameters["sample"]
        )
        if not is_measured and parameters not in planned_parameters:
            jobs.append(
                Job(
                    kind=Job.Kind.DIVERSITY,
                    wave=wave,
                    title=f"the diversity of {condition.label}"[:300],
                    parameters=parameters,
                    priority=Job.BACKGROUND_PRIORITY,
                )
            )
    return Job.objects.bulk_create(jobs)


@dataclass(frozen=True)
class GenerationProgress:
    """The number of a study's pairs in each state."""

    ready: int = 0
    waiting: int = 0
    held: int = 0

    @property
    def total(self) -> int:
        return self.ready + self.waiting + self.held


def get_generation_progress(studies: Sequence[Study]) -> dict[int, GenerationProgress]:
    """Return the progress of each study by its id. A study without pairs maps to zeros."""
    state_counts: dict[int, dict[str, int]] = defaultdict(dict)
    rows = Pair.objects.filter(wave__study__in=studies).values_list("wave__study_id", "state").annotate(Count("pk"))
    for study_id, state, pair_count in rows:
        state_counts[study_id][state] = pair_count
    progress = {study_id: GenerationProgress(**counts) for study_id, counts in state_counts.items()}
    return defaultdict(GenerationProgress, progress)
