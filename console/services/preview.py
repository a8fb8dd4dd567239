"""Trials for staff who preview a study as a rater. A preview stores nothing and reserves no pair."""

from django.core import signing
from django.utils.crypto import salted_hmac

from console.permissions import Actor, require_study_access
from evolgan_core.files.encodings import Encoding
from raters.instruction_checks import translate_instruction
from raters.progress import BlockProgress
from raters.scheduling.blocks import TrialAssignment, assign_preview_trials
from raters.views.images import load_side_image, serialize_scene_context
from studies.models import Pair, Study, new_token


def plan_preview_block(actor: Actor, study: Study) -> tuple[BlockProgress, dict[str, dict[str, object]]]:
    """Return an unanswered block, and its scene contexts by trial token."""
    require_study_access(actor, study)
    trials = {_encode_trial(trial): trial for trial in assign_preview_trials(study)}
    pairs = Pair.objects.filter(pk__in=[trial.pair_id for trial in trials.values()])
    rows = pairs.values_list("pk", "scene__caption", "scene__references")
    contexts = {pair_id: serialize_scene_context(study.spec, caption, digests) for pair_id, caption, digests in rows}
    instructions = {
        token: translate_instruction(trial.target_on_left, study.spec.rating.language)
        for token, trial in trials.items()
        if trial.target_on_left is not None
    }
    trial_kinds = [trial.kind for trial in trials.values()]
    progress = BlockProgress(trial_kinds, list(enumerate(trials)), is_done=False, instructions=instructions)
    return progress, {token: contexts[trial.pair_id] for token, trial in trials.items()}


def load_preview_image(actor: Actor, study: Study, trial_token: str, side: str) -> bytes | None:
    """Return None if `trial_token` is invalid or belongs to another study, or if its trial has no such `side`."""
    require_study_access(actor, study)
    try:
        trial = _decode_trial(trial_token)
    except signing.BadSignature:
        return None
    pair = Pair.objects.select_related("a", "b", "scene").filter(pk=trial.pair_id, wave__study=study).first()
    if pair is None:
        return None
    references, encoding = pair.scene.references, Encoding(study.image_encoding)
    return load_side_image(side, trial.kind, trial.a_on_left, pair.a.digest, pair.b.digest, references, encoding)


def _encode_trial(trial: TrialAssignment) -> str:
    """The token is signed but not encrypted, so the side is masked: the study may be sealed."""
    nonce = new_token()
    return signing.dumps([trial.kind, trial.pair_id, trial.a_on_left != _compute_mask(nonce), nonce])


def _decode_trial(token: str) -> TrialAssignment:
    kind, pair_id, masked_side, nonce = signing.loads(token)
    return TrialAssignment(kind, pair_id, masked_side != _compute_mask(nonce))


def _compute_mask(nonce: str) -> bool:
    return bool(salted_hmac(__name__, nonce, algorithm="sha256").digest()[0] & 1)
