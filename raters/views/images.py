"""Load what a trial shows: the image on each side, and its scene's prompt and reference images."""

import json
from collections.abc import Sequence
from contextlib import suppress

from django.core.files.storage import default_storage
from django.db import connection

from evolgan_core.db.queries import force_key_lookups
from evolgan_core.files.encodings import Encoding
from raters.attention_checks import load_check_images
from raters.models import Rater, Trial
from raters.scheduling.missing_images import discard_trial_with_missing_image
from studies.images.storage import get_image_key, read_encoded_image, read_image_bytes
from studies.spec.schema import StudySpec

# The names of a scene's reference images in a URL, in order.
REFERENCE_SIDES = ("reference", "reference2", "reference3")
# Raw SQL, because two of every three requests run it, and the ORM takes longer to build it than the rest of the view.
FIND_IMAGES_SQL = """
    SELECT t.kind, t.a_on_left, sa.digest, sb.digest, CAST(s."references" AS TEXT), y.image_encoding
    FROM raters_trial t
    JOIN raters_block b ON b.id = t.block_id
    JOIN raters_rater r ON r.id = b.rater_id
    JOIN studies_pair p ON p.id = t.pair_id
    JOIN studies_scene s ON s.id = p.scene_id
    JOIN studies_study y ON y.id = s.study_id
    JOIN studies_stimulus sa ON sa.id = p.a_id
    JOIN studies_stimulus sb ON sb.id = p.b_id
    WHERE t.token = %s AND r.token = %s
"""


def load_trial_image(rater_token: str, trial_token: str, side: str) -> bytes | None:
    """Return None if the rater has no such trial, or if the image is missing, which discards the trial.

    Do not cache the result. A baseline is shared by many pairs, so its shorter response time would identify it.
    """
    with connection.cursor() as cursor:
        cursor.execute(force_key_lookups(FIND_IMAGES_SQL), [trial_token, rater_token])
        row = cursor.fetchone()
    if row is None:
        return None
    kind, a_on_left, a_digest, b_digest, references_json, encoding = row
    try:
        return load_side_image(
            side, kind, a_on_left, a_digest, b_digest, json.loads(references_json), Encoding(encoding)
        )
    except FileNotFoundError:
        discard_trial_with_missing_image(trial_token)
        return None


def load_side_image(
    side: str,
    kind: str,
    a_on_left: bool,
    a_digest: str,
    b_digest: str,
    reference_digests: Sequence[str],
    encoding: Encoding,
) -> bytes | None:
    if side in REFERENCE_SIDES:
        index = REFERENCE_SIDES.index(side)
        return _load_reference_image(reference_digests[index], encoding) if index < len(reference_digests) else None
    is_side_a = (side == "left") == a_on_left
    if kind == Trial.Kind.CHECK:
        intact, degraded = load_check_images(a_digest, b_digest, encoding)
        return intact if is_side_a else degraded
    digest, other_digest = (a_digest, b_digest) if is_side_a else (b_digest, a_digest)
    # If only one side still needs its lossless copy, both wait for it. Otherwise the delay would identify that side.
    if encoding != Encoding.JPEG and not default_storage.exists(get_image_key(other_digest, encoding)):
        with suppress(FileNotFoundError):
            read_encoded_image(other_digest, encoding)
    return read_encoded_image(digest, encoding)


def _load_reference_image(digest: str, encoding: Encoding) -> bytes:
    """A reference belongs to no condition, so one that `encoding` cannot hold is served in another."""
    try:
        return read_encoded_image(digest, encoding)
    except FileNotFoundError:
        return read_image_bytes(digest)


def shows_prompts(spec: StudySpec) -> bool:
    return spec.has_prompts and any(criterion.show_prompt for criterion in spec.get_criteria())


def count_references(spec: StudySpec) -> int:
    """Return the largest number of reference images that a scene can have."""
    return max((len(block.references) for block in spec.images), default=0)


def load_scene_contexts(rater: Rater) -> dict[str, dict[str, object]]:
    """Return the scene context of each of the rater's unanswered trials, by trial token."""
    spec = rater.study.spec
    if not (shows_prompts(spec) or spec.has_references):
        return {}
    trials = Trial.objects.filter(block__rater=rater, vote=None)
    rows = trials.values_list("token", "pair__scene__caption", "pair__scene__references")
    return {token: serialize_scene_context(spec, caption, digests) for token, caption, digests in rows}


def serialize_scene_context(spec: StudySpec, caption: str, reference_digests: Sequence[str]) -> dict[str, object]:
    """The references become their count, because a rater's browser must never receive a digest."""
    context = {"caption": caption if shows_prompts(spec) else "", "reference": len(reference_digests)}
    return {key: value for key, value in context.items() if value}
