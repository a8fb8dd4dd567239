"""Write one study as a zip that another installation can import. The zip contains none of its raters' tokens."""

from typing import IO, Any

from django.db.models import Case, CharField, F, JSONField, Q, Value, When
from django.db.models.functions import Cast, Concat, Random
from django.db.models.lookups import LessThan

from backups.archive import ArchiveWriter, Manifest, create_archive
from backups.progress import ProgressCallback, ignore_progress
from backups.rows import ModelClass, select_rows
from backups.stored_files import add_stored_files
from backups.study_tables import PACKED_MODELS, get_study_rows
from evolgan_core.db.snapshot import open_snapshot
from evolgan_core.errors import UserError
from evolgan_core.files.encodings import Encoding
from evolgan_core.formatting import format_count
from raters.models import Rater, Trial, Vote, Withdrawal
from studies.images.storage import get_image_digests, get_image_key
from studies.lifecycle import check_unsealed
from studies.models import Pair, Study

# It is unique in its table, and contains a space, which no token or platform id does.
TOKEN_PLACEHOLDER = Concat(Value("packed "), Cast("pk", CharField()))


def check_seal_allows_packing(study: Study, is_admin: bool) -> None:
    """A sealed study has no outcomes before its first vote. Until then, an admin can move it to where it is rated."""
    if study.sealed and (not is_admin or get_study_rows(study.pk, Vote).exists()):
        check_unsealed(study)


def write_pack(
    study_id: int,
    file: IO[bytes],
    *,
    is_admin: bool,
    include_platform_ids: bool,
    report_progress: ProgressCallback = ignore_progress,
) -> Manifest:
    with create_archive(file, "study") as writer:
        with open_snapshot():
            study = Study.objects.get(pk=study_id)
            # In the snapshot, because a first vote or a seal may have followed the caller's check.
            check_seal_allows_packing(study, is_admin)
            overrides = _build_column_overrides(study, include_platform_ids)
            for completed_count, model in enumerate(PACKED_MODELS, 1):
                writer.add_table(model, select_rows(get_study_rows(study_id, model), **overrides.get(model, {})))
                report_progress("Writing rows", completed_count, len(PACKED_MODELS))
            digests = sorted(get_image_digests(Study.objects.filter(pk=study_id)))
            writer.manifest.notes = _build_notes(study, include_platform_ids)
        if missing_keys := _add_images(writer, digests, study.image_encoding, report_progress):
            raise UserError(
                f"The storage has lost or damaged {format_count(len(missing_keys), 'image')} of {study.slug}, "
                f"such as {min(missing_keys)}.",
                code="missing_image",
            )
    return writer.manifest


def _add_images(
    writer: ArchiveWriter, digests: list[str], encoding: str, report_progress: ProgressCallback
) -> set[str]:
    """Add one intact file of each image, in `encoding` if there is one. Return the key of each image that has none."""
    for candidate_encoding in dict.fromkeys([encoding, *Encoding]):
        digests_by_key = {get_image_key(digest, candidate_encoding): digest for digest in digests}
        skipped_keys = add_stored_files(writer, "files", digests_by_key, report_progress)
        digests = sorted(digests_by_key[key] for key in skipped_keys)
    return {get_image_key(digest, encoding) for digest in digests}


def _build_column_overrides(study: Study, include_platform_ids: bool) -> dict[ModelClass, dict[str, Any]]:
    """Return the expressions that replace the columns that a pack withholds, by model and column name."""
    definition, recruitment = study.definition, study.spec.recruitment
    rater_overrides: dict[str, Any] = {"token": TOKEN_PLACEHOLDER, "enrolment_key": TOKEN_PLACEHOLDER}
    if not include_platform_ids:
        rater_overrides |= {"platform_id": Value(""), "completion_code": Value("")}
        if recruitment.blocklist or recruitment.exits:
            redacted_keys = {"blocklist": [], "exits": recruitment.withhold_exits()}
            definition = definition | {"recruitment": definition["recruitment"] | redacted_keys}
    elif recruitment.id_parameter_name:
        # The key is derived from the platform id. It prevents a second enrolment in the importing installation.
        del rater_overrides["enrolment_key"]
    # Staff must not see the sides of an unanswered trial, so those are randomized again.
    a_on_left = Case(When(Q(vote=None), then=LessThan(Random(), 0.5)), default=F("a_on_left"))
    return {
        Study: {
            "key": TOKEN_PLACEHOLDER,
            "leaderboard_key": Value(None, CharField()),
            "definition": Value(definition, JSONField()),
        },
        # A pair's counts would also reveal those sides. A pack contains every image, so none is missing.
        Pair: {"assignment_count": Value(0), "side_imbalance": Value(0), "image_missing": Value(False)},
        Rater: rater_overrides,
        Withdrawal: {"token_digest": Value("")},
        Trial: {"token": TOKEN_PLACEHOLDER, "a_on_left": a_on_left},
    }


def _build_notes(study: Study, include_platform_ids: bool) -> list[str]:
    notes, recruitment = [], study.spec.recruitment
    if pending_count := get_study_rows(study.pk, Pair).exclude(state=Pair.State.READY).count():
        notes.append(f"It was packed with {format_count(pending_count, 'pair')} not generated yet.")
    if not include_platform_ids and (recruitment.blocklist or study.raters.exclude(platform_id="").exists()):
        notes.append(
            "It was packed without platform ids, so its blocklist is empty and earlier raters could take part again. "
            "To continue recruiting, pack it with them."
        )
    if not include_platform_ids and recruitment.exits and study.state != Study.State.CLOSED:
        notes.append("It was packed without its completion codes and exit addresses. Enter them before opening it.")
    return notes
