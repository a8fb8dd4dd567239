"""Create or extend a study: import its image directories, store its design, and queue jobs for its other stimuli."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from django.db import transaction

from console.permissions import Actor, require_admin
from console.study_design import check_slug_available, check_spec_unchanged, create_duplicate_slug_error
from console.study_metrics import store_design_metrics
from evolgan_core.db.page_cache import enlarge_page_cache
from evolgan_core.errors import UserError, prefix_error_paths
from generation.jobs.image_deletion import delete_unused_images
from generation.jobs.pending_stimuli import hold_failed_scenes
from generation.jobs.queue import wake_worker
from generation.models import Diversity, Job
from generation.stimuli.planning import plan_jobs, request_diversity, split_first_job
from generation.stimuli.previews import request_preview
from generation.stimuli.repair import plan_repairs
from raters.platforms.prolific_codes import add_completion_codes
from raters.scheduling import missing_images
from raters.scheduling.reservations import get_pairs_missing_images
from studies.images.directory_roles import infer_roles, infer_samples, remove_disabled_roles, restore_roles
from studies.images.image_set import ImageSet, can_infer_samples, load_image_set
from studies.images.reader import read_image_set
from studies.images.storage import get_image_digests, prevent_image_deletion
from studies.lifecycle import lock_study, open_study
from studies.metrics.table_metrics import copy_table_metrics
from studies.models import Study
from studies.seeding.design import Design
from studies.seeding.image_encoding import convert_design_images, get_import_encoding
from studies.seeding.metric_tables import check_tables_unchanged, read_block_tables
from studies.seeding.waves import apply_design
from studies.sources import build_design
from studies.spec.schema import ImageImportOptions, ImagesBlock, StudySpec
from studies.spec.toml import read_study_file

DEMO_SLUG = "demo"


@dataclass(frozen=True)
class SeedingResult:
    study: Study
    new_pair_count: int
    # Generated images that were missing or damaged, and are queued for rendering.
    repair_count: int
    # The directories that were read, by the index of their [[images]] block.
    image_sets: dict[int, ImageSet] = field(default_factory=dict)
    # None if nothing had to be stored.
    design: Design | None = None


def seed_study_file(actor: Actor, path: Path) -> SeedingResult:
    require_admin(actor)
    return seed_study(actor, read_study_file(path), path.parent)


def seed_study(actor: Actor, spec: StudySpec, base_directory: Path) -> SeedingResult:
    """Store all of `spec` or nothing. Its relative image directories are resolved against `base_directory`."""
    require_admin(actor)
    # Path.expanduser raises an error on a name such as ~old. os.path.expanduser returns it unchanged.
    directories = [base_directory / os.path.expanduser(block.folder) for block in spec.images]  # noqa: PTH111
    return seed_from_sources(actor, spec, directories, partial(_store_design, actor, check_all_images=True))


def seed_from_sources(
    actor: Actor,
    spec: StudySpec,
    sources: Sequence[Path | None],
    store_design: Callable[[Design], SeedingResult],
    on_step: Callable[[int], None] = lambda image_count: None,
) -> SeedingResult:
    """Read each [[images]] block from its directory or zip in `sources`, and pass the design to `store_design`.

    A block whose source is None keeps the study's images. `on_step` gets the number of images stored so far.
    """
    require_admin(actor)
    study, stored_digests = Study.objects.filter(slug=spec.slug).first(), set[str]()
    spec = _resolve_directory_roles(_restore_withheld_keys(spec, study), sources, study)
    image_sets: dict[int, ImageSet] = {}

    def report_step() -> None:
        on_step(len(stored_digests))

    def read_block_images(index: int) -> ImageSet:
        block = spec.images[index]
        if (source := sources[index]) is None:
            assert study is not None
            return load_image_set(study, block)
        encoding = get_import_encoding(study, spec)
        image_sets[index] = read_image_set(source, block, report_step, stored_digests, encoding=encoding)
        return image_sets[index]

    try:
        with prevent_image_deletion():
            design = build_design(spec, read_block_images)
            table_metrics = read_block_tables(design, {index: path for index, path in enumerate(sources) if path})
            convert_design_images(design, study, report_step)
            result = store_design(replace(design, table_metrics=table_metrics))
        return replace(result, image_sets=image_sets)
    finally:
        delete_unused_images(stored_digests - get_image_digests(Study.objects.filter(slug=spec.slug)), spec.slug)


@transaction.atomic
def seed_demo_study(actor: Actor, path: Path) -> Study:
    """Return the demo study. If it does not exist, seed it from `path` and open it."""
    require_admin(actor)
    if (study := Study.objects.filter(slug=DEMO_SLUG).first()) is None:
        study = seed_study_file(actor, path).study
        split_first_job(study)
        open_study(study, actor.name)
    return study


@transaction.atomic
def create_study(actor: Actor, design: Design, original: Study | None = None) -> SeedingResult:
    """Store `design` as a new study. `original` is the study that it is a clone of.

    Hold prevent_image_deletion() from before `design` is built until this returns.
    """
    require_admin(actor)
    if original and original.sealed and not design.spec.sealed:
        message = f"{original.slug} is sealed, so its clone must be sealed too."
        raise UserError(message, path=("sealed",), code="sealed")
    check_slug_available(design.spec.slug)
    result = _store_design(actor, design)
    # A concurrent request may have created a study with this slug since the check. That study must not be changed.
    if result.new_pair_count != design.pair_count:
        raise create_duplicate_slug_error(design.spec.slug)
    if original:
        copy_table_metrics(original, result.study)
    return result


@transaction.atomic
def update_study(actor: Actor, study: Study, design: Design, spec_digest: str) -> SeedingResult:
    """Apply `design` to `study`. `spec_digest` is compute_spec_digest(study) from when the edit began.

    Hold prevent_image_deletion() from before `design` is built until this returns.
    """
    require_admin(actor)
    if design.spec.slug != study.slug:
        raise UserError(f"The slug of {study.slug} cannot be changed.", path=("slug",), code="frozen")
    lock_study(study)
    check_spec_unchanged(study, spec_digest)
    return _store_design(actor, design)


def preview_design(actor: Actor, design: Design, source_study: Study | None) -> Job:
    """Queue a job that renders a few pairs. `source_study` is the study that `design` changes or is a clone of."""
    require_admin(actor)
    if source_study and source_study.sealed:
        raise UserError("The study is sealed, so its images are not shown with their conditions.", code="sealed")
    return request_preview(design)


def restore_repaired_pairs(actor: Actor, study: Study) -> None:
    """Make the pairs whose missing images have been repaired available to raters again."""
    require_admin(actor)
    missing_images.restore_repaired_pairs(study)


@enlarge_page_cache()
def _store_design(actor: Actor, design: Design, check_all_images: bool = False) -> SeedingResult:
    """Also repair the images that raters found missing or damaged. `check_all_images` is too slow for a request."""
    with transaction.atomic():
        stored_study = Study.objects.select_for_update().filter(slug=design.spec.slug).first()
        design = replace(design, spec=add_completion_codes(design.spec, stored_study.spec if stored_study else None))
        study, wave = apply_design(design, actor.name)
        if wave and plan_jobs(wave):
            hold_failed_scenes(study)
            transaction.on_commit(wake_worker)
        if design.spec.diversity or Diversity.objects.filter(condition__study=study).exists():
            request_diversity(study)
        store_design_metrics(study, design, actor.name)
    missing_images.restore_repaired_pairs(study)
    if repair_count := plan_repairs(study, None if check_all_images else get_pairs_missing_images(study)):
        transaction.on_commit(wake_worker)
    return SeedingResult(study, wave.pairs.count() if wave else 0, repair_count, design=design)


def _restore_withheld_keys(spec: StudySpec, study: Study | None) -> StudySpec:
    """An exported study file omits the blocklist and withholds the exits. Seeding it must keep the stored values."""
    if study is None:
        return spec
    recruitment, stored, restored = spec.recruitment, study.spec.recruitment, dict[str, object]()
    if stored.blocklist and recruitment.id_parameter_name and "blocklist" not in recruitment.model_fields_set:
        restored["blocklist"] = stored.blocklist
    if recruitment.has_withheld_exits:
        restored["exits"] = {
            outcome: stored.exits.get(outcome, exit) if exit.is_withheld else exit
            for outcome, exit in recruitment.exits.items()
        }
    return spec.model_copy(update={"recruitment": recruitment.model_copy(update=restored)}) if restored else spec


def _resolve_directory_roles(spec: StudySpec, directories: Sequence[Path | None], study: Study | None) -> StudySpec:
    """Infer `reference`, `prompts` and `samples` for each new block. An existing block keeps its stored values."""
    stored_blocks = {block.dataset: block for block in study.spec.images} if study else {}
    named_pairs = [*spec.primary, *(spec.compare if isinstance(spec.compare, list) else ())]
    blocks = []
    for index, (block, directory) in enumerate(zip(spec.images, directories, strict=True)):
        stored_block = stored_blocks.get(block.dataset)
        with prefix_error_paths("images", index):
            if directory is None:
                blocks.append(_resolve_stored_block(block, stored_block))
                continue
            if stored_block:
                resolved_block = restore_roles(block, stored_block)
            else:
                resolved_block = infer_roles(block, directory, [label for pair in named_pairs for label in pair])
            resolved_block = remove_disabled_roles(resolved_block)
            # Numbered files that were seeded as distinct scenes remain so. Otherwise, new files may be new samples.
            if can_infer_samples(study, block):
                resolved_block = infer_samples(resolved_block, directory)
        blocks.append(resolved_block)
    return spec.model_copy(update={"images": blocks}) if blocks else spec


def _resolve_stored_block(block: ImagesBlock, stored_block: ImagesBlock | None) -> ImagesBlock:
    """The options of an import cannot change without its files."""
    if stored_block is None:
        message = f"No files were supplied for {block.folder}. Upload the directory, and name it in the request."
        raise UserError(message, path=("folder",), code="missing_directory")
    block = remove_disabled_roles(restore_roles(block, stored_block))
    check_tables_unchanged(block, stored_block)
    for key in ImageImportOptions.model_fields:
        if getattr(block, key) != getattr(stored_block, key):
            message = (
                f"{block.folder} was imported with {key} = {getattr(stored_block, key)!r}. "
                "Restore that, or supply the directory again."
            )
            raise UserError(message, path=(key,), code="missing_directory")
    return block
