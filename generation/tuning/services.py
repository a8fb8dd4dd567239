"""Create, pause, resume and delete searches. This module does not import torch."""

from pathlib import Path
from typing import Any

from django.db import transaction

from evolgan_core.errors import UserError
from evolgan_core.files.tables import open_table
from evolgan_core.storage.files import delete_files_on_commit, store_temporary_file
from generation.jobs.queue import cancel_jobs, retry_jobs, submit_job
from generation.models import Job, JobQuerySet
from generation.models.tuning import Tuning
from generation.training.photos import count_photos
from generation.tuning.config import CONFIG_ADAPTER, TuningConfig, dump_config
from generation.tuning.reading import MAX_TABLE_BYTES, read_splits

# A table up to this unpacked size is parsed during the request, so that the form can show its errors.
MAX_PREVALIDATED_BYTES = 8 * 2**20


def request_search(config: TuningConfig, path: Path) -> Tuning:
    """`path` is a table, or a zip of photographs."""
    config.check_dataset_names()
    if config.is_photo_search:
        count_photos(path)
    else:
        _prevalidate_table(config, path)
    upload_key = store_temporary_file(path)
    with transaction.atomic():
        tuning = Tuning.objects.create(config=dump_config(config), upload_key=upload_key)
        submit_tuning_job(tuning)
    return tuning


def _prevalidate_table(config: TuningConfig, path: Path) -> None:
    try:
        read_splits(path, config.search_config.seed, config.parse_options, max_bytes=MAX_PREVALIDATED_BYTES)
    except UserError as error:
        if error.errors[0].code != "too_large":
            raise
        open_table(path, max_bytes=MAX_TABLE_BYTES)


def get_config(tuning: Tuning) -> TuningConfig:
    return CONFIG_ADAPTER.validate_python(tuning.config)


def submit_tuning_job(tuning: Tuning, **parameters: Any) -> None:
    """Without `parameters`, submit a coordinator job."""
    title = f"the search on {tuning.config['source']}"
    tuning.jobs.add(submit_job(Job.Kind.TUNING, title, Job.LONG_RUNNING_PRIORITY, **parameters))


def lock_tuning(tuning: Tuning) -> Tuning | None:
    """Return the current row, or None if it was deleted. Lock it before adding, stopping or deleting its jobs."""
    return Tuning.objects.select_for_update().filter(pk=tuning.pk).first()


@transaction.atomic
def pause_search(tuning: Tuning) -> None:
    lock_tuning(tuning)
    cancel_jobs(_get_jobs(tuning))


@transaction.atomic
def resume_search(tuning: Tuning) -> None:
    lock_tuning(tuning)
    retry_jobs(_get_jobs(tuning))


@transaction.atomic
def delete_search(tuning: Tuning) -> None:
    """Also delete its upload, model and report, but not the datasets that it created."""
    if locked_tuning := lock_tuning(tuning):
        delete_files_on_commit([*locked_tuning.get_working_keys(), *locked_tuning.files.values()])
        _get_jobs(locked_tuning).delete()
        locked_tuning.delete()


def _get_jobs(tuning: Tuning) -> JobQuerySet:
    return Job.objects.filter(tunings=tuning.pk)
