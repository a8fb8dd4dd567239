"""Name, queue, train and delete scorers. This module does not import torch."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef

from evolgan_core.errors import UserError
from evolgan_core.storage.files import TEMPORARY_PREFIX, delete_files_on_commit
from generation.datasets.registry import get_dataset_cards
from generation.engine.catalogue import get_scorer_cards
from generation.engine.scorers.learned_file import SCORER_NAME_PATTERN, get_installed_path, get_scorer_key
from generation.jobs.queue import submit_job
from generation.models import Job, SearchThroughput, TrainedScorer
from generation.scorer_training.features import PixelReader, ProgressCallback
from generation.scorer_training.training import fit_scorer, save_scorer
from generation.scorer_training.votes import TrainingVotes, VoteSource
from studies.metrics.names import BASELINE_LPIPS, REFERENCE_METRICS
from studies.models import Condition, Metric, Study

# A job with more images may take long enough to delay raters, so the generation of stimuli preempts it.
MAX_SHORT_JOB_IMAGE_COUNT = 2_000
MAX_NAME_STEM_LENGTH = 38


class FollowUp(NamedTuple):
    """A call that the job makes once the scorer is stored: `function(scorer, **parameters)`."""

    # A key of settings.SCORER_FOLLOW_UPS.
    name: str
    parameters: dict[str, Any]


def check_scorer_name(name: str) -> None:
    """Raise UserError if `name` is malformed, or belongs to anything but a trained scorer."""
    if not SCORER_NAME_PATTERN.fullmatch(name):
        message = f"{name!r} cannot name a scorer: use up to 50 letters, digits, - and _."
        raise UserError(message, path=("name",), code="invalid_name")
    if name.lower() in _get_reserved_names():
        message = f"There is already a generator, a scorer or a metric called {name}. Choose another name."
        raise UserError(message, path=("name",), code="duplicate_name")


def find_free_name(study: Study) -> str:
    used_names = _get_reserved_names().union(map(str.lower, TrainedScorer.objects.values_list("name", flat=True)))
    stem = f"{study.slug[:MAX_NAME_STEM_LENGTH]}-scorer"
    candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in candidates if name.lower() not in used_names)


def build_scorer(name: str, votes: TrainingVotes, source: VoteSource, study: Study | None) -> TrainedScorer:
    """Return an unsaved row, or raise UserError if `votes` are too few."""
    decisive_votes = votes.remove_ties()
    decisive_votes.assign_folds()
    provenance: dict[str, Any] = {
        **source,
        "vote_count": len(decisive_votes.y),
        "tie_count": len(votes.y) - len(decisive_votes.y),
        "image_count": len(decisive_votes.digests),
        "rater_count": len(np.unique(decisive_votes.rater)),
        "scene_group_count": len(np.unique(decisive_votes.scene_group)),
        "votes_sha256": votes.compute_digest(),
    }
    rater_pseudonyms = provenance.pop("rater_pseudonyms")
    return TrainedScorer(name=name, study=study, provenance=provenance, rater_pseudonyms=rater_pseudonyms)


def request_training(scorer: TrainedScorer, votes: TrainingVotes, follow_up: FollowUp | None) -> TrainedScorer:
    """Queue the training of the unsaved `scorer`. A repeated request returns the row of the first."""
    if existing_scorer := _find_repeated_request(scorer):
        if follow_up:
            _request_follow_up(existing_scorer, follow_up)
        return existing_scorer
    content = ContentFile(votes.encode_arrays())
    scorer.votes_key = default_storage.save(f"{TEMPORARY_PREFIX}/{secrets.token_hex(16)}", content)
    try:
        with _reserve_name(scorer.name):
            scorer.job = _submit_scorer_job(scorer, follow_up)
            scorer.save()
    except Exception:
        default_storage.delete(scorer.votes_key)
        raise
    return scorer


def train_locally(
    scorer: TrainedScorer, votes: TrainingVotes, read_pixels: PixelReader, on_progress: ProgressCallback
) -> TrainedScorer:
    """Train the unsaved `scorer` in this process. Only features are stored before it succeeds."""
    if existing_scorer := _find_repeated_request(scorer):
        if existing_scorer.is_trained:
            return existing_scorer
        raise _build_in_training_error(scorer.name)
    content = fit_scorer(scorer, votes, read_pixels, on_progress)
    with _reserve_name(scorer.name):
        save_scorer(scorer, content)
    return scorer


def get_scorer_studies(name: str) -> list[Study]:
    """Return the studies that search with the scorer `name` or have it as a metric, newest first."""
    conditions = Condition.objects.filter(study=OuterRef("pk"), scorer=name)
    metrics = Metric.objects.filter(study=OuterRef("pk"), kind=Metric.Kind.SCORER, name=name)
    return list(Study.objects.filter(Exists(conditions) | Exists(metrics)).order_by("-pk"))


@transaction.atomic
def delete_scorer(scorer: TrainedScorer) -> None:
    """A running job loses its lease, and writes nothing more."""
    # The job's row is locked first, as in `guard_with_lease`, so that `scorer` cannot change after it is reloaded.
    Job.objects.filter(trained_scorer=scorer).update(state=Job.State.CANCELLED)
    for row in TrainedScorer.objects.filter(pk=scorer.pk):
        if row.is_trained and (studies := get_scorer_studies(row.name)):
            message = f"The scorer {row.name} cannot be deleted while the study {studies[0].slug} uses it."
            raise UserError(message, code="scorer_in_use")
        SearchThroughput.objects.filter(scorer=row.name).delete()
        _delete_row_and_job(row)
        delete_files_on_commit([row.weights_key, get_scorer_key(row.name)])
        transaction.on_commit(partial(get_installed_path(row.name).unlink, missing_ok=True), robust=True)


def _get_reserved_names() -> set[str]:
    return {name.lower() for name in (*get_scorer_cards(), *get_dataset_cards(), *REFERENCE_METRICS, BASELINE_LPIPS)}


def _find_repeated_request(scorer: TrainedScorer) -> TrainedScorer | None:
    """Return the row that has the name and the votes of `scorer`. Raise UserError if another has the name."""
    other = TrainedScorer.objects.filter(name__iexact=scorer.name).select_related("job").first()
    if other is None or (not other.is_trained and other.job and other.job.is_stopped):
        return None
    if other.name != scorer.name or any(other.provenance[key] != value for key, value in scorer.provenance.items()):
        raise _build_duplicate_error(other.name)
    return other


@contextmanager
def _reserve_name(name: str) -> Iterator[None]:
    """Open the transaction that inserts the scorer `name`. It replaces a failed or cancelled training."""
    try:
        with transaction.atomic():
            stopped_jobs = Job.objects.stopped().filter(trained_scorer__name__iexact=name, trained_scorer__sha256="")
            for job in stopped_jobs.select_for_update():
                _delete_row_and_job(job.trained_scorer)
            yield
    except IntegrityError:
        if not TrainedScorer.objects.filter(name__iexact=name).exists():
            raise UserError("The study was deleted, so no scorer was stored.", code="not_found") from None
        raise _build_duplicate_error(name) from None


@transaction.atomic
def _request_follow_up(scorer: TrainedScorer, follow_up: FollowUp) -> None:
    previous_job = Job.objects.select_for_update().filter(pk=scorer.job_id or 0).first()
    if previous_job and (previous_job.is_unfinished or not scorer.is_trained):
        if previous_job.parameters["follow_up"] != follow_up._asdict():
            raise _build_in_training_error(scorer.name)
        return
    scorer.job = _submit_scorer_job(scorer, follow_up)
    scorer.save(update_fields=["job"])
    if previous_job:
        previous_job.delete()


def _submit_scorer_job(scorer: TrainedScorer, follow_up: FollowUp | None) -> Job:
    is_short = scorer.is_trained or scorer.provenance["image_count"] <= MAX_SHORT_JOB_IMAGE_COUNT
    priority = Job.BACKGROUND_PRIORITY if is_short else Job.LONG_RUNNING_PRIORITY
    parameters = follow_up._asdict() if follow_up else None
    return submit_job(Job.Kind.SCORER, f"the scorer {scorer.name}", priority, follow_up=parameters)


def _delete_row_and_job(scorer: TrainedScorer) -> None:
    delete_files_on_commit([scorer.votes_key])
    scorer.delete()
    if scorer.job:
        scorer.job.delete()


def _build_duplicate_error(name: str) -> UserError:
    message = f"There is already a scorer {name}, trained on other votes. Choose another name, or delete that scorer."
    return UserError(message, path=("name",), code="duplicate_name")


def _build_in_training_error(name: str) -> UserError:
    message = f"A job is already training the scorer {name}. Wait for it to finish, or choose another name."
    return UserError(message, path=("name",), code="duplicate_name")
