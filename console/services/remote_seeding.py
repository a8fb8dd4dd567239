"""Create or extend a study from staged files. A request that has already been applied succeeds and changes nothing.

A request that names files is run by a job, because decoding them may take longer than any HTTP timeout.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from django.db.models import QuerySet

from console.permissions import Actor, require_admin
from console.remote_requests import ConditionRequest, SeedingParameters, StudyRequest
from console.services.process_pool import run_in_process_pool
from console.services.seeding import SeedingResult, create_study, seed_from_sources, update_study
from console.study_design import (
    compute_spec_digest,
    create_duplicate_slug_error,
    describe_image_blocks,
    describe_missing_instruction_checks,
    get_scene_shortage_warning,
)
from evolgan_core.db.locks import acquire_exclusive_lock
from evolgan_core.errors import ErrorPath, UserError, prefix_error_paths
from evolgan_core.formatting import format_list
from evolgan_core.storage.files import create_temporary_directory
from generation.jobs.image_deletion import delete_unused_images
from generation.jobs.queue import submit_job
from generation.models import Job
from generation.stimuli.manifests import assemble_directory, create_missing_manifest_error
from generation.stimuli.staging import find_missing_digests
from raters.platforms.prolific_codes import add_completion_codes
from studies.images.directory_roles import ROLE_KEYS
from studies.images.image_set import ImageSet, load_image_set, normalise_scene_keys
from studies.images.import_notes import describe_unknown_scenes
from studies.images.merging import merge_image_sets
from studies.images.reader import read_image_set
from studies.images.storage import get_image_digests, prevent_image_deletion
from studies.models import Study
from studies.seeding.design import Design
from studies.seeding.image_encoding import convert_design_images, get_import_encoding
from studies.seeding.validation import adds_pairs
from studies.sources import build_design
from studies.spec.schema import ImageImportOptions, StudySpec
from studies.spec.toml import parse_spec

# Held from reading a study's conditions until a design is stored. Unlike the study's lock, it delays no vote.
SEEDING_LOCK = "remote-seeding"
SUBMISSION_LOCK = "seeding-submission"
# A stored spec may differ from its request in these keys, which seeding infers or restores.
RESOLVED_KEYS: dict[str, Any] = {"images": {"__all__": {*ROLE_KEYS, "samples"}}, "recruitment": {"blocklist", "exits"}}

type WriteGuard = Callable[[], AbstractContextManager[object]]


class SeedingSummary(NamedTuple):
    new_pair_count: int
    notes: list[str]


def request_seeding(actor: Actor, request: StudyRequest | ConditionRequest) -> Job | SeedingSummary:
    """Apply `request` now if it names no files. Otherwise return its job, which identical requests share."""
    require_admin(actor)
    study = _find_study(request)
    if isinstance(request, ConditionRequest):
        assert study is not None
        _find_block_index(study, request.dataset)
        manifest_digests: dict[ErrorPath, str] = {("directory",): request.directory}
    else:
        spec = parse_spec(request.spec)
        _check_study_request(request, spec, study)
        # JSON has no infinity, which the client's spec may contain.
        request = request.model_copy(update={"spec": spec.model_dump(mode="json", exclude_unset=True)})
        manifest_digests = {("directories", folder): digest for folder, digest in request.directories.items()}
    if not manifest_digests:
        return run_in_process_pool(apply_request, actor, request)
    for path, digest in manifest_digests.items():
        if find_missing_digests([digest]):
            with prefix_error_paths(*path):
                raise create_missing_manifest_error(digest)
    user_id = actor.user.pk if actor.user else None
    parameters = SeedingParameters(request=request, actor_name=actor.name, user_id=user_id).model_dump(mode="json")
    with acquire_exclusive_lock(SUBMISSION_LOCK):
        jobs = get_seeding_jobs(actor).filter(state__in=Job.UNFINISHED_STATES, parameters__request__slug=request.slug)
        return next((job for job in jobs if job.parameters == parameters), None) or submit_job(
            Job.Kind.SEEDING, f"the images of {request.slug}", Job.INTERACTIVE_PRIORITY, **parameters
        )


def get_seeding_jobs(actor: Actor) -> QuerySet[Job]:
    require_admin(actor)
    return Job.objects.filter(kind=Job.Kind.SEEDING)


def apply_request(
    actor: Actor,
    request: StudyRequest | ConditionRequest,
    report_progress: Callable[[float], None] = lambda fraction: None,
    guard_write: WriteGuard = nullcontext,
) -> SeedingSummary:
    """Store all of `request` or nothing. The rows are written inside `guard_write()`."""
    require_admin(actor)
    progress = _ImportProgress(report_progress)
    if isinstance(request, ConditionRequest):
        result, notes = _add_condition(actor, request, progress, guard_write)
    else:
        result = _apply_spec(actor, request, progress, guard_write)
        notes = list(describe_image_blocks(result.study, result.image_sets))
    study = result.study
    notes += [get_scene_shortage_warning(study), describe_missing_instruction_checks(study.spec)]
    if result.new_pair_count and study.extended and not study.spec.is_leaderboard:
        notes.append("The study was already open, so its results will be labelled exploratory.")
    return SeedingSummary(result.new_pair_count, list(filter(None, notes)))


@dataclass
class _ImportProgress:
    report_fraction: Callable[[float], None]
    file_count: int = 0

    def report_images(self, stored_count: int) -> None:
        self.report_fraction(min(1, stored_count / max(1, self.file_count)))


@contextmanager
def _assemble_directories(
    slug: str, manifests: list[tuple[str, str, ErrorPath]], progress: _ImportProgress
) -> Iterator[dict[str, Path]]:
    """Yield a source for each (name, digest, error path), by name. Errors show the name in place of its path."""
    with create_temporary_directory() as directory:
        paths: dict[str, Path] = {}
        try:
            for name, digest, error_path in manifests:
                if name not in paths:
                    paths[name] = directory / f"{len(paths)}.zip"
                    with prefix_error_paths(*error_path):
                        paths[name], file_count = assemble_directory(
                            digest, slug, paths[name], lambda: progress.report_images(0)
                        )
                    progress.file_count += file_count
            yield paths
        except UserError as error:
            for name, path in paths.items():
                error.replace_in_messages(str(path), name)
            raise


def _find_study(request: StudyRequest | ConditionRequest) -> Study | None:
    """Return None only if `request` creates the study."""
    study = Study.objects.filter(slug=request.slug).first()
    if study is None and request.kind != "create":
        raise UserError(f"The study {request.slug} has been deleted.", code="not_found")
    return study


def _check_study_request(request: StudyRequest, spec: StudySpec, study: Study | None) -> None:
    if spec.slug != request.slug:
        raise UserError(f"The slug of {request.slug} cannot be changed.", path=("slug",), code="frozen")
    for folder in sorted(request.directories.keys() - {block.folder for block in spec.images}):
        message = f"No [[images]] block of the spec has the folder {folder!r:.200}."
        raise UserError(message, path=("directories", folder), code="unknown_key")
    if study and request.kind == "create":
        requested_keys, stored_keys = (item.model_dump(exclude=RESOLVED_KEYS) for item in (spec, study.spec))
        if requested_keys != stored_keys:
            raise create_duplicate_slug_error(spec.slug)


def _apply_spec(
    actor: Actor, request: StudyRequest, progress: _ImportProgress, guard_write: WriteGuard
) -> SeedingResult:
    def store_design(design: Design) -> SeedingResult:
        with acquire_exclusive_lock(SEEDING_LOCK), guard_write():
            if (study := _find_study(request)) is None:
                return create_study(actor, design)
            is_repeat = add_completion_codes(design.spec, study.spec) == study.spec and not adds_pairs(study, design)
            if request.kind == "create" and not is_repeat:
                raise create_duplicate_slug_error(request.slug)
            expected_digest = None if is_repeat else request.spec_digest
            return update_study(actor, study, design, expected_digest or compute_spec_digest(study))

    spec = parse_spec(request.spec)
    manifests: list[tuple[str, str, ErrorPath]] = [
        (block.folder, request.directories[block.folder], ("images", index, "folder"))
        for index, block in enumerate(spec.images)
        if block.folder in request.directories
    ]
    with _assemble_directories(request.slug, manifests, progress) as paths:
        sources = [paths.get(block.folder) for block in spec.images]
        return seed_from_sources(actor, spec, sources, store_design, progress.report_images)


def _find_block_index(study: Study, dataset: str | None) -> int:
    datasets = [block.dataset for block in study.spec.images]
    if not datasets:
        message = f"{study.slug} has no [[images]] block to add a condition to. Change its spec instead."
        raise UserError(message, code="no_images")
    if dataset in datasets:
        return datasets.index(dataset)
    if dataset is None and len(datasets) == 1:
        return 0
    message = f"Name one of the study's [[images]] blocks, which are {format_list(datasets)}, not {dataset!r:.200}."
    raise UserError(message, path=("dataset",), code="unknown_dataset")


def _add_condition(
    actor: Actor, request: ConditionRequest, progress: _ImportProgress, guard_write: WriteGuard
) -> tuple[SeedingResult, list[str]]:
    study, stored_digests = _find_study(request), set[str]()
    assert study is not None
    options = ImageImportOptions(pairing=study.spec.images[_find_block_index(study, request.dataset)].pairing)

    def report_step() -> None:
        progress.report_images(len(stored_digests))

    try:
        with prevent_image_deletion():
            with _assemble_directories(request.slug, [(request.name, request.directory, ())], progress) as paths:
                encoding = get_import_encoding(study, study.spec)
                added = read_image_set(
                    paths[request.name], options, report_step, stored_digests, request.name, encoding
                )
            with acquire_exclusive_lock(SEEDING_LOCK):
                return _store_condition(actor, request, added, guard_write, report_step)
    except UserError as error:
        error.errors = [
            detail._replace(path=_get_condition_error_path(detail.code, detail.path)) for detail in error.errors
        ]
        raise
    finally:
        delete_unused_images(stored_digests - get_image_digests(Study.objects.filter(slug=request.slug)), request.slug)


def _get_condition_error_path(code: str, path: ErrorPath) -> ErrorPath:
    """Map a path in the spec to a key of the request, which has no spec."""
    if code == "duplicate_label":
        return ("name",)
    is_study_error = code in ("closed", "not_found", "stale_spec")
    return () if is_study_error else ("directory",) if path[-1:] in ((), ("folder",)) else path


def _store_condition(
    actor: Actor, request: ConditionRequest, added: ImageSet, guard_write: WriteGuard, on_step: Callable[[], None]
) -> tuple[SeedingResult, list[str]]:
    study = _find_study(request)
    assert study is not None
    block_index, blocks = _find_block_index(study, request.dataset), list(study.spec.images)
    block = blocks[block_index]
    stored = load_image_set(study, block)
    if _has_condition(stored, added, request.name):
        return SeedingResult(study, 0, 0), []
    merged = merge_image_sets(stored, added, request.missing or block.missing)
    changes: dict[str, object] = {"conditions": [*block.conditions, request.name]} if block.conditions else {}
    blocks[block_index] = block.model_copy(update=changes | ({"missing": "skip"} if request.missing == "skip" else {}))
    design = build_design(
        study.spec.model_copy(update={"images": blocks}),
        lambda index: merged if index == block_index else load_image_set(study, blocks[index]),
    )
    if not adds_pairs(study, design):
        message = f"No comparison would include {request.name}. Add it to the study's comparisons in a changed spec."
        raise UserError(message, path=("compare",), code="no_pairs")
    spec_digest = compute_spec_digest(study)
    convert_design_images(design, study, on_step)
    with guard_write():
        result = update_study(actor, study, design, spec_digest)
    return result, list(describe_unknown_scenes(merged))


def _has_condition(stored: ImageSet, added: ImageSet, name: str) -> bool:
    """Whether adding the condition `name` from `added` would store the images that the study already has under it."""
    scene_keys = set(stored.scene_keys)
    added_images = normalise_scene_keys(added, scene_keys).directories[name]
    stored_digests = {key: image.digest for key, image in stored.directories.get(name, {}).items()}
    added_digests = {key: image.digest for key, image in added_images.items() if key in scene_keys}
    return bool(stored_digests) and stored_digests == added_digests
