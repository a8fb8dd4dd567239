"""List the metrics that a worker can compute, add them to a study, and queue their jobs. It needs no torch."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet

from evolgan_core.errors import UserError
from generation.datasets.registry import get_dataset_cards, get_installed_scorer_cards
from generation.engine.catalogue import LPIPS_BACKBONE, ModelCard
from generation.jobs.queue import retry_jobs, wake_worker
from generation.models import Job, JobQuerySet, TrainedScorer
from studies.metrics.names import REFERENCE_METRICS
from studies.metrics.storage import store_metric
from studies.models import Metric, Stimulus, Study

# Its weights belong to a dataset, so its metrics have names such as "realism:flowers".
REALISM_SCORER, DATASET_SEPARATOR = "realism", ":"


@dataclass(frozen=True)
class ComputedMetric:
    name: str
    kind: Metric.Kind
    description: str
    higher_is_better: bool = True
    needs_prompt: bool = False
    # The model that a worker loads for it, if any.
    card: ModelCard | None = None

    @property
    def needs_reference(self) -> bool:
        return self.kind == Metric.Kind.REFERENCE

    def select_stimuli(self, study: Study) -> QuerySet[Stimulus]:
        """Return the stimuli to which it applies, including those that are not generated yet."""
        stimuli = Stimulus.objects.filter(wave__study=study)
        if self.needs_reference:
            return stimuli.filter(~Q(scene__references=[]))
        return stimuli.exclude(scene__caption="") if self.needs_prompt else stimuli


def get_computed_metrics() -> dict[str, ComputedMetric]:
    """Return them by name. A built-in metric hides a scorer of the same name."""
    metrics = {
        name: ComputedMetric(
            name,
            Metric.Kind.REFERENCE,
            metric.settings,
            metric.higher_is_better,
            card=LPIPS_BACKBONE if name == "lpips" else None,
        )
        for name, metric in REFERENCE_METRICS.items()
    }
    for scorer, card in get_installed_scorer_cards().items():
        names = [scorer]
        if scorer == REALISM_SCORER:
            datasets = [name for name, dataset in get_dataset_cards().items() if dataset.default_scorer == scorer]
            names = [f"{scorer}{DATASET_SEPARATOR}{dataset}" for dataset in datasets]
        for name in names:
            metric = ComputedMetric(name, Metric.Kind.SCORER, card.title, needs_prompt=card.takes_prompt, card=card)
            metrics.setdefault(name, metric)
    return metrics


def add_computed_metric(study: Study, name: str) -> bool:
    """Return whether the metric is new. Call this under the study's lock, and `plan_metric_jobs` after it."""
    computed_metrics = get_computed_metrics()
    if (metric := computed_metrics.get(name)) is None:
        message = f"There is no metric or scorer {name!r:.200}. Choose from {', '.join(computed_metrics)}."
        raise UserError(message, path=("metrics",), code="unknown_metric")
    if not metric.select_stimuli(study).exists():
        requirement = "a reference image" if metric.needs_reference else "a prompt"
        message = f"{name} compares each image with {requirement}, and no scene of this study has one."
        raise UserError(message, path=("metrics",), code="required_by_setting")
    scorers = TrainedScorer.objects.filter(name=name)
    return store_metric(
        Metric(
            study=study,
            name=name,
            kind=metric.kind,
            higher_is_better=metric.higher_is_better,
            description=metric.description[:500],
            is_trained_on_study=not metric.needs_reference and any(scorer.is_trained_on(study) for scorer in scorers),
        )
    )


def get_metric_jobs(study: Study) -> JobQuerySet:
    return Job.objects.for_study(study).filter(kind=Job.Kind.METRIC)


def get_incomplete_jobs(study: Study) -> dict[str, Job]:
    """Return the latest job of each metric whose latest job is not done, by the metric's name."""
    latest_jobs = {job.parameters["metric"]: job for job in get_metric_jobs(study).order_by("pk")}
    return {name: job for name, job in latest_jobs.items() if job.state != Job.State.DONE}


def plan_metric_jobs(study: Study) -> list[Job]:
    """Queue a job for each computed metric that lacks values. Call this under the study's lock."""
    names = list(study.metrics.exclude(kind=Metric.Kind.TABLE).order_by("pk").values_list("name", flat=True))
    if not names:
        return []
    computed_metrics, incomplete_jobs, jobs = get_computed_metrics(), get_incomplete_jobs(study), []
    for name in names:
        # A running job may finish without seeing new stimuli, so it is no reason to skip.
        has_job = name in incomplete_jobs and incomplete_jobs[name].state != Job.State.RUNNING
        # An imported study may name a scorer that this installation lacks.
        metric = computed_metrics.get(name)
        if metric and not has_job and metric.select_stimuli(study).exclude(metrics__name=name).exists():
            jobs.append(
                Job.objects.create(
                    kind=Job.Kind.METRIC,
                    wave=study.waves.latest("number"),
                    title=f"the metric {name}",
                    parameters={"metric": name},
                    priority=Job.BACKGROUND_PRIORITY,
                )
            )
    if jobs:
        transaction.on_commit(wake_worker)
    return jobs


def resume_metric_job(study: Study, name: str) -> None:
    retry_jobs(get_metric_jobs(study).filter(parameters__metric=name))
