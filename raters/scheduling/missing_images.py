"""Stop assigning a pair whose image is missing or damaged, and resume once the image is repaired."""

import errno
import logging

from django.db import transaction

from evolgan_core.outages import StorageUnavailableError
from raters.models import Block, Trial
from raters.scheduling.reservations import get_pairs_missing_images, update_assignment_counts
from studies.images.storage import get_image_key, is_image_intact, storage_has_images
from studies.lifecycle import lock_study, log_event
from studies.models import Pair, Stimulus, Study

SYSTEM_ACTOR = "site"
# A practice trial belongs at the start and a repeat needs its original, so neither is replaced.
REPLACEABLE_KINDS = (Trial.Kind.COUNTED, Trial.Kind.CHECK, Trial.Kind.INSTRUCTED)

logger = logging.getLogger(__name__)


def _find_missing_keys(pair: Pair, encoding: str) -> list[str]:
    digests = {pair.a.digest, pair.b.digest, *pair.scene.references} - {""}
    return sorted(get_image_key(digest, encoding) for digest in digests if not is_image_intact(digest, encoding))


def discard_trial_with_missing_image(trial_token: str) -> None:
    """Flag the trial's pair and remove it from the block. The rater's next request for trials refills the block."""
    if (trial := Trial.objects.filter(token=trial_token).select_related("block__study").first()) is None:
        return
    study, missing_keys = trial.block.study, _find_missing_keys(trial.pair, trial.block.study.image_encoding)
    if not missing_keys or not storage_has_images(Stimulus.objects.filter(wave__study=study)):
        # Treat this as an outage. Otherwise every block would be emptied, and its rater given a completion code.
        raise StorageUnavailableError(errno.EIO, f"the images of {study.slug} are not in this machine's storage")
    with transaction.atomic():
        lock_study(study)
        if Pair.objects.filter(pk=trial.pair_id, image_missing=False).update(image_missing=True):
            text = (
                f"Set aside a pair of scene {trial.pair.scene.key}, because {' and '.join(missing_keys)} is missing or "
                "damaged in the storage. Seed the study again to repair it, or restore the file from a backup."
            )
            log_event(study, SYSTEM_ACTOR, text)
            logger.error("%s: %s", study.slug, text)
        # Only this rater's trials: another rater may have loaded the images already, and their vote needs its trial.
        _remove_unanswered_trials(trial.block, trial.pair_id)
        update_assignment_counts([trial.pair_id])


def _remove_unanswered_trials(block: Block, pair_id: int) -> None:
    """Delete the block's unanswered trials of a pair, renumber the others, and add slots for the replacements."""
    # The row locks make a concurrent vote from another tab either visible here or rejected.
    trials = list(Trial.objects.filter(block=block).select_for_update().order_by("position"))
    removed_ids = set(block.trials.filter(pair=pair_id, vote=None).values_list("pk", flat=True))
    Trial.objects.filter(pk__in=removed_ids).delete()
    remaining_trials = [trial for trial in trials if trial.pk not in removed_ids]
    for position, trial in enumerate(remaining_trials):
        if trial.position != position:
            Trial.objects.filter(pk=trial.pk).update(position=position)
    block.refresh_from_db(fields=["trial_kinds"])
    replaced_kinds = [trial.kind for trial in trials if trial.pk in removed_ids and trial.kind in REPLACEABLE_KINDS]
    block.trial_kinds = [trial.kind for trial in remaining_trials] + replaced_kinds + block.trial_kinds[len(trials) :]
    block.save(update_fields=["trial_kinds"])


def restore_all_repaired_pairs() -> None:
    for study in Study.objects.exclude(state=Study.State.CLOSED):
        restore_repaired_pairs(study)


def restore_repaired_pairs(study: Study, max_pair_count: int | None = None) -> bool:
    """Clear `image_missing` on pairs whose images are intact again. Return whether there were any."""
    pairs = get_pairs_missing_images(study).select_related("a", "b", "scene").order_by("?")[:max_pair_count]
    if repaired_ids := [pair.pk for pair in pairs if not _find_missing_keys(pair, study.image_encoding)]:
        with transaction.atomic():
            lock_study(study)
            get_pairs_missing_images(study).filter(pk__in=repaired_ids).update(image_missing=False)
            log_event(study, SYSTEM_ACTOR, f"Restored the pairs whose images are repaired: {len(repaired_ids):,}.")
    return bool(repaired_ids)
