"""Images that an admin uploads for studies. The archive is listed in the request, and imported by a job."""

import re
import time
import unicodedata
from collections.abc import Callable
from itertools import count
from pathlib import Path

from django.db import IntegrityError, transaction

from evolgan_core.errors import UserError, raise_if_errors
from evolgan_core.files.archives import Entry, list_entries
from evolgan_core.storage.files import (
    create_temporary_directory,
    delete_files_on_commit,
    download_file,
    store_temporary_file,
)
from generation.jobs.image_deletion import request_image_deletion
from generation.jobs.queue import guard_with_lease, renew_lease, submit_job
from generation.models import Job, Upload
from generation.stimuli.upload_summary import summarise_image_set
from studies.images.directory_roles import (
    TEXT_FILES,
    has_text_files,
    infer_samples,
    infer_tags,
    is_metadata_without_prompts,
    list_tables,
    suggest_import_options,
)
from studies.images.image_set import IMAGE_SET_ADAPTER, MAX_LISTED_FILES, can_infer_samples
from studies.images.layout import FilesBySubdirectory, group_by_subdirectory, has_subdirectories, select_subdirectories
from studies.images.reader import find_size_mismatches, read_image_set
from studies.images.storage import prevent_image_deletion
from studies.models import Study
from studies.spec.schema import IMAGES_SOURCE, ImageImportOptions, ImagesBlock

MAX_DIRECTORY_COUNT, MAX_LISTED_TABLES = 200, 20
MAX_NAME_LENGTH = 50
DEFAULT_NAME = "images"
PROGRESS_INTERVAL_SECONDS = 2


def add_upload(
    name: str, archive: Path, is_single_condition: bool = False, options: ImageImportOptions | None = None
) -> Upload:
    """Store `archive` and queue its import. A failed or cancelled upload called `name` is replaced.

    An empty `name` is derived from the archive's, and `options` default to those that its file names suggest. With
    `is_single_condition`, or if there are no subdirectories, all the images belong to one condition called `name`.
    """
    name = name or _suggest_name(archive)
    _check_name_available(name)
    with list_entries(archive) as entries:
        is_single_condition = is_single_condition or not has_subdirectories(entries)
        subdirectories = group_by_subdirectory(entries, archive, name if is_single_condition else "")
        if len(subdirectories) > MAX_DIRECTORY_COUNT:
            raise UserError(
                f"{archive} has {len(subdirectories):,} subdirectories, and the limit is {MAX_DIRECTORY_COUNT} "
                "conditions. If they are the prompts of one method, upload them as one condition.",
                code="too_many_directories",
            )
        tables = _list_prompt_sources(entries, subdirectories)
        if options is None:
            # The study that a single condition is added to determines its prompts.
            candidates = [] if is_single_condition else tables.items()
            prompt_sources = [key for key, entry in candidates if not (entry and is_metadata_without_prompts(entry))]
            options = suggest_import_options(subdirectories, prompt_sources)
    select_subdirectories(subdirectories, options)
    # A list of pairs, because PostgreSQL does not keep the order of a JSON object's keys.
    directories = [(label, len(files)) for label, files in subdirectories.items()]
    upload = Upload(name=name, archive_key=store_temporary_file(archive), directories=directories, tables=list(tables))
    try:
        with transaction.atomic():
            for failed_upload in Upload.objects.filter(name=name, job__in=Job.objects.stopped()):
                delete_upload(failed_upload)
            request_image_import(upload, options)
    except IntegrityError:
        # A concurrent request took the name while the archive was being stored.
        delete_files_on_commit([upload.archive_key])
        raise _create_duplicate_name_error(name) from None
    return upload


def get_single_condition(upload: Upload) -> str:
    """Return the name of the upload's condition if it was uploaded as a single one, otherwise ""."""
    return upload.directories[0][0] if len(upload.directories) == 1 else ""


def get_import_options(upload: Upload) -> ImageImportOptions:
    """Return the options of the latest import, or the suggested ones if there has been none."""
    if upload.job_id is None:
        return suggest_import_options([name for name, _ in upload.directories], upload.tables)
    return ImageImportOptions(**upload.import_options)


def get_extensible_studies() -> list[Study]:
    """Return the studies that an upload of one condition can be added to."""
    study_ids = Study.objects.filter(conditions__source_type=IMAGES_SOURCE).values("pk")
    studies = Study.objects.filter(pk__in=study_ids).order_by("-pk")
    return [study for study in studies if study.state != Study.State.CLOSED or study.spec.is_leaderboard]


def get_upload_conditions(upload: Upload) -> list[str]:
    """Return the subdirectories that the upload's import options select as conditions."""
    names = [name for name, _ in upload.directories]
    return select_subdirectories(names, get_import_options(upload))[0]


@transaction.atomic
def request_image_import(upload: Upload, options: ImageImportOptions) -> None:
    """Queue an import that replaces any previous one. Studies made from the previous one keep their images."""
    select_subdirectories([name for name, _ in upload.directories], options)
    _delete_imported_images(upload)
    previous_job = upload.job
    upload.job = submit_job(
        Job.Kind.UPLOAD, f"the images {upload.name}", Job.INTERACTIVE_PRIORITY, samples=options.samples
    )
    upload.import_options, upload.image_set = options.model_dump(exclude_defaults=True), None
    upload.save()
    if previous_job:
        previous_job.delete()


@transaction.atomic
def delete_upload(upload: Upload) -> None:
    _delete_imported_images(upload)
    upload.delete()
    if upload.job:
        upload.job.delete()
    delete_files_on_commit([upload.archive_key])


def get_requested_samples(upload: Upload) -> bool | None:
    """Return `samples` as the admin chose it. `import_options` also has the value that the job inferred."""
    return upload.job.parameters.get("samples") if upload.job else None


def resolve_upload_samples(upload: Upload, study: Study | None, stored_block: ImagesBlock) -> bool | None:
    """Return `samples` for `stored_block` of `study` when `upload` replaces its images.

    Only the admin's choice changes the existing scene groups. The job's inference did not consider the study.
    """
    for samples in (get_requested_samples(upload), stored_block.samples):
        if samples is not None:
            return samples
    return upload.import_options.get("samples") if can_infer_samples(study, stored_block) else None


@prevent_image_deletion()
def run_upload_job(job: Job, on_step: Callable[[], None]) -> None:
    upload = job.upload
    # The stored images that no row refers to yet.
    unused_digests: set[str] = set()
    try:
        with create_temporary_directory() as directory:
            archive = download_file(upload.archive_key, directory / f"{upload.name}.zip")
            options, single_condition = ImageImportOptions(**upload.import_options), get_single_condition(upload)
            if not single_condition:
                options = infer_tags(infer_samples(options, archive), archive)
            on_read = _create_progress_callback(job, options, on_step)
            image_set = read_image_set(archive, options, on_read, unused_digests, single_condition, on_check=on_step)
        raise_if_errors(find_size_mismatches(image_set), MAX_LISTED_FILES)
        summary = summarise_image_set(image_set, options)
        with guard_with_lease(job):
            Upload.objects.filter(job=job).update(
                image_set=IMAGE_SET_ADAPTER.dump_python(image_set, mode="json"),
                import_options=options.model_dump(exclude_defaults=True),
            )
            renew_lease(job, result=summary)
        unused_digests -= image_set.digests
    except UserError as error:
        # Job.error has only the messages. The paths and codes identify the options that would avoid the errors.
        causes = {str(cause) for detail in error.errors for cause in (detail.code, *detail.path[:1])}
        renew_lease(job, result={"error_causes": sorted(causes)})
        raise
    finally:
        request_image_deletion(unused_digests, upload.name)


def _create_progress_callback(job: Job, options: ImageImportOptions, on_step: Callable[[], None]) -> Callable[[], None]:
    """Wrap `on_step` to store the approximate fraction that was read. A step is one scene or one reference image."""
    image_counts = dict(job.upload.directories)
    conditions, references = select_subdirectories(image_counts, options)
    total_count = max(image_counts[name] for name in conditions) + sum(image_counts[name] for name in references)
    step_count, reported_at = 0, time.monotonic()

    def report_progress() -> None:
        nonlocal step_count, reported_at
        on_step()
        step_count += 1
        if time.monotonic() - reported_at >= PROGRESS_INTERVAL_SECONDS:
            renew_lease(job, result={"progress": min(1, step_count / total_count)})
            reported_at = time.monotonic()

    return report_progress


def _suggest_name(archive: Path) -> str:
    """Return the archive's name as a slug, with a number appended if that is taken."""
    text = unicodedata.normalize("NFD", re.sub(r"(?i)\.zip$", "", archive.name))
    unaccented_text = "".join(character for character in text if not unicodedata.combining(character))
    stem = "-".join(re.findall(r"\w+", unaccented_text, re.ASCII)) or DEFAULT_NAME
    taken_names = _get_taken_names()
    suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
    names = (stem[: MAX_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(name for name in names if name not in taken_names)


def _get_taken_names() -> set[str]:
    return set(Upload.objects.exclude(job__state__in=Job.STOPPED_STATES).values_list("name", flat=True))


def _check_name_available(name: str) -> None:
    if not re.fullmatch(rf"[\w-]{{1,{MAX_NAME_LENGTH}}}", name, re.ASCII):
        message = f"{name!r} cannot name an upload: use up to {MAX_NAME_LENGTH} letters, digits, - and _."
        raise UserError(message, path=("name",), code="invalid_name")
    if name in _get_taken_names():
        raise _create_duplicate_name_error(name)


def _create_duplicate_name_error(name: str) -> UserError:
    message = f"There is already an upload called {name}. Choose another name, or delete that one first."
    return UserError(message, path=("name",), code="duplicate_name")


def _list_prompt_sources(entries: list[Entry], subdirectories: FilesBySubdirectory) -> dict[str, Entry | None]:
    """Map each possible value of `prompts` to its table, or to None for the text files."""
    tables = list_tables(entries, subdirectories)[:MAX_LISTED_TABLES]
    # Use the bare file name if it is unique, so that a study file also finds the table in the unpacked directory.
    names = [entry.path.name.casefold() for entry in tables]
    sources: dict[str, Entry | None] = {
        entry.path.name if names.count(entry.path.name.casefold()) == 1 else str(entry.path): entry for entry in tables
    }
    return sources | {TEXT_FILES: None} if has_text_files(entries, subdirectories) else sources


def _delete_imported_images(upload: Upload) -> None:
    if upload.image_set:
        request_image_deletion(IMAGE_SET_ADAPTER.validate_python(upload.image_set).digests, upload.name)
