"""Import a pack. It is validated in the staging database, and then stored in one transaction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from backups.archive import ArchiveReader, open_archive
from backups.packed_images import PackedImages
from backups.planner_statistics import update_statistics
from backups.progress import ProgressCallback, ignore_progress
from backups.rows import ROW_BATCH_SIZE, ModelClass, Row, get_fields, insert_rows, select_rows
from backups.staging import get_staged_rows, stage_archive, use_staging_database
from backups.study_tables import PACKED_MODELS, get_study_rows
from evolgan_core.errors import UserError
from evolgan_core.formatting import format_count
from generation.jobs.pending_stimuli import hold_failed_scenes
from generation.metrics.planning import plan_metric_jobs
from generation.models import Job
from generation.stimuli.planning import plan_jobs
from raters.models import Rater, Trial, Vote
from raters.scheduling.reservations import update_assignment_counts
from studies.images.storage import prevent_image_deletion
from studies.lifecycle import log_event
from studies.models import Pair, Study, new_link_key, new_token
from studies.seeding.image_encoding import recheck_jpeg_headers
from studies.spec.toml import parse_spec

MAX_ROW_COUNT = 20_000_000
MAX_TABLE_BYTES = 16 * 2**30
# These columns get new values, so that a link for one installation is invalid in the other.
TOKEN_FACTORIES: dict[ModelClass, dict[str, Callable[[], str]]] = {
    Study: {"key": new_link_key},
    Rater: {"token": new_token},
    Trial: {"token": new_token},
}
UNFINISHED_JOB_ERROR = (
    "The study was packed before this job had run. Retry it if this installation has the dataset and a worker."
)


class IdMapping(NamedTuple):
    """One table's primary keys in the staging database and in this installation. Both arrays are sorted."""

    staged_ids: np.ndarray
    new_ids: np.ndarray


@dataclass(frozen=True)
class ImportResult:
    study: Study
    notes: list[str]

    @property
    def summary(self) -> str:
        pair_count, vote_count = (get_study_rows(self.study.pk, model).count() for model in (Pair, Vote))
        counts = f"{format_count(pair_count, 'pair')} and {format_count(vote_count, 'answer')}"
        return f"Imported {self.study.slug}, with {counts}."


@prevent_image_deletion()
def import_study(
    source: Path, actor_name: str, slug: str = "", report_progress: ProgressCallback = ignore_progress
) -> ImportResult:
    """A non-empty `slug` replaces the slug in the pack."""
    with open_archive(source, "study") as reader:
        _check_size(reader)
        report_progress("Checking rows", 0, 1)
        with stage_archive(reader):
            with use_staging_database():
                # Imported on demand: it loads scipy and matplotlib, which would add a second to `backup` and `pack`.
                if error_detail := import_module("backups.validation").find_first_error():
                    raise reader.build_corruption_error(error_detail)
                slug, notes = _prepare_staged_study(slug)
                images = PackedImages(reader)
            _check_slug_available(slug)
            images.verify_files(report_progress)
            images.store_files(report_progress)
            # This reads stored files, so it runs before the transaction, which would block votes meanwhile.
            with use_staging_database():
                recheck_jpeg_headers(staged_study := Study.objects.get())
            images.convert_files(staged_study.image_encoding, report_progress)
            try:
                study = _insert_study(slug, actor_name, reader, report_progress)
            except IntegrityError:
                # A concurrent request may have created a study with this slug.
                _check_slug_available(slug)
                raise
    return ImportResult(study, [*reader.manifest.notes, *notes])


def _check_size(reader: ArchiveReader) -> None:
    if reader.manifest.count_rows() > MAX_ROW_COUNT:
        message = f"{reader.name} has more than {MAX_ROW_COUNT:,} rows. Move this study with backup and restore."
        raise UserError(message, code="too_large")
    if sum(entry.size for entry in reader.list_members("tables").values()) > MAX_TABLE_BYTES:
        message = f"The tables of {reader.name} unpack to more than {MAX_TABLE_BYTES >> 30} GB."
        raise UserError(message, code="too_large")


def _check_slug_available(slug: str) -> None:
    if Study.objects.filter(slug=slug).exists():
        message = f"The name {slug!r} is taken here, and an import never replaces a study. Give another slug."
        raise UserError(message, path=("slug",), code="taken")


def _prepare_staged_study(slug: str) -> tuple[str, list[str]]:
    """Set the staged study's slug, state and assignment counts. Return the slug, and notes about the changes."""
    study, notes = Study.objects.get(), []
    study.definition["slug"] = slug or study.slug
    study.slug = parse_spec(study.definition).slug
    # Only an admin of this installation may publish the ranking here.
    study.leaderboard_key = None
    if study.state == Study.State.OPEN:
        study.state = Study.State.PAUSED
        notes.append("It was open, and is imported as paused, so that it accepts no votes until you resume it.")
    with transaction.atomic():
        study.save()
        update_assignment_counts(list(Pair.objects.values_list("pk", flat=True)))
    return study.slug, notes


@transaction.atomic
def _insert_study(slug: str, actor_name: str, reader: ArchiveReader, report_progress: ProgressCallback) -> Study:
    # Rows are inserted in their original order, on which the interim analyses depend.
    id_mappings: dict[ModelClass, IdMapping] = {}
    for completed_count, model in enumerate(PACKED_MODELS, 1):
        insert_rows(model, get_fields(model)[1:], _remap_rows(model, id_mappings))
        update_statistics(model, reader.manifest)
        study = Study.objects.get(slug=slug)
        id_mappings[model] = IdMapping(_get_ids(get_staged_rows(model)), _get_ids(get_study_rows(study.pk, model)))
        report_progress("Storing rows", completed_count, len(PACKED_MODELS))
    for wave in study.waves.all():
        plan_jobs(wave)
    plan_metric_jobs(study)
    if get_study_rows(study.pk, Job).update(state=Job.State.FAILED, error=UNFINISHED_JOB_ERROR):
        hold_failed_scenes(study)
    version, packed_at = reader.manifest.version, reader.manifest.format_created_at()
    log_event(study, actor_name, f"Imported the study, as release {version} packed it at {packed_at}.")
    return study


def _get_ids(queryset: QuerySet) -> np.ndarray:
    return np.fromiter(queryset.order_by("pk").values_list("pk", flat=True).iterator(), np.int64)


def _remap_rows(model: ModelClass, id_mappings: dict[ModelClass, IdMapping]) -> Iterator[Row]:
    """Yield the staged rows without their primary keys, with this installation's foreign keys and with new tokens."""
    fields = get_fields(model)
    for batch in batched(select_rows(get_staged_rows(model)), ROW_BATCH_SIZE, strict=False):
        columns: list[Any] = list(zip(*batch, strict=True))
        for index, field in enumerate(fields):
            if field.related_model:
                staged_ids, new_ids = id_mappings[field.related_model]
                columns[index] = new_ids[np.searchsorted(staged_ids, columns[index])].tolist()
            elif create_token := TOKEN_FACTORIES.get(model, {}).get(field.name):
                columns[index] = [create_token() for _ in batch]
        yield from zip(*columns[1:], strict=True)
