"""Each pair's count of votes and reservations, and whether a study has capacity for another rater."""

from collections.abc import Mapping
from datetime import timedelta
from itertools import batched
from typing import Literal

from django.db import connection, transaction
from django.db.models import Count, F, Max, QuerySet, Sum
from django.utils import timezone

from evolgan_core.db.queries import fetch_rows, force_key_lookups, format_ids
from evolgan_core.db.write_queue import acquire_write_lock
from raters.counting import COUNTED_RATER_SQL, COUNTED_TRIAL_SQL
from raters.models import Block, Rater, Trial
from studies.lifecycle import get_target_vote_count, lock_study
from studies.models import Pair, Study

# Recomputed rather than incremented, so that no order of votes, expiries and exclusions can leave a wrong count.
UPDATE_COUNTS_SQL = f"""
    UPDATE studies_pair SET (assignment_count, side_imbalance) = (
        SELECT COUNT(*), COALESCE(SUM(CASE WHEN t.a_on_left THEN 1 ELSE -1 END), 0)
        FROM raters_trial t
        JOIN raters_block b ON b.id = t.block_id
        JOIN raters_rater r ON r.id = b.rater_id
        WHERE t.pair_id = studies_pair.id AND {COUNTED_TRIAL_SQL}
          AND (b.state = 'live' OR EXISTS (SELECT 1 FROM raters_vote v WHERE v.trial_id = t.id))
    ) WHERE id IN ({{placeholders}})
"""
# The one exception: a new trial adds to its pair's counts, which takes the same time for any number of earlier trials.
RESERVE_PAIRS_SQL = f"""
    UPDATE studies_pair SET assignment_count = assignment_count + 1,
        side_imbalance = side_imbalance + CASE WHEN id IN ({{left_ids}}) THEN 1 ELSE -1 END
    WHERE id IN ({{pair_ids}}) AND (
        SELECT {COUNTED_RATER_SQL} FROM raters_rater r WHERE r.id = %s
    ) AND (SELECT b.state FROM raters_block b WHERE b.id = %s) = 'live'
"""
BATCH_SIZE = 500
# The condition of the partial index least_rated_pairs. Bind False to the parameter: SQLite uses the index only for
# `image_missing = 0`, not for `NOT image_missing` or `= FALSE`, and PostgreSQL rejects the literal 0.
AVAILABLE_PAIR_SQL = "state = 'ready' AND image_missing = %s"
# Every arrival runs the following queries, up to three times. They are raw SQL, because the ORM takes ten times as
# long to build them as the database takes to run them.
LIVE_BLOCKS_SQL = """
    SELECT COALESCE(SUM(unassigned_count), 0), COUNT(CASE WHEN reserved_until < %s THEN 1 END)
    FROM raters_block WHERE study_id = %s AND state = 'live'
"""
FREE_SLOTS_SQL = f"""
    SELECT COALESCE(SUM(%s - assignment_count), 0) FROM (
        SELECT assignment_count FROM studies_pair
        WHERE comparison_id IN (SELECT id FROM studies_comparison WHERE study_id = %s)
            AND {AVAILABLE_PAIR_SQL} AND assignment_count < %s LIMIT %s
    ) AS head
"""
WAVES_BY_PAIR_STATE_SQL = """
    SELECT w.id FROM studies_wave w WHERE w.study_id = %s AND (
        SELECT p.scene_id FROM studies_pair p WHERE p.wave_id = w.id AND p.state = %s ORDER BY p.scene_id LIMIT 1
    ) IS NOT NULL
"""
# Renewing a reservation more often than this is not worth a write. It is below the interval in heartbeat.js.
MIN_RENEWAL_INTERVAL = timedelta(seconds=10)

type EnrolmentStatus = Literal["open", "draft", "paused", "closed", "generating", "reserved", "held", "full"]


def update_assignment_counts(pair_ids: list[int]) -> None:
    with connection.cursor() as cursor:
        for batch in batched(pair_ids, BATCH_SIZE, strict=False):
            sql = force_key_lookups(UPDATE_COUNTS_SQL).format(placeholders=", ".join(["%s"] * len(batch)))
            cursor.execute(sql, batch)


def reserve_pairs(block: Block, a_on_left_by_pair: Mapping[int, bool]) -> None:
    """Count the new counted trials of `block`, which have no votes. The caller must hold the study's lock."""
    if not a_on_left_by_pair:
        return
    left_ids = format_ids(pair_id for pair_id, a_on_left in a_on_left_by_pair.items() if a_on_left)
    sql = RESERVE_PAIRS_SQL.format(left_ids=left_ids, pair_ids=format_ids(a_on_left_by_pair))
    with connection.cursor() as cursor:
        cursor.execute(sql, [block.rater_id, block.pk])


def get_pair_ids(trials: QuerySet[Trial]) -> list[int]:
    return list(trials.values_list("pair_id", flat=True))


def get_reservation_duration(study: Study) -> timedelta:
    return timedelta(minutes=study.spec.recruitment.reservation_minutes)


def _summarize_live_blocks(study: Study) -> tuple[int, int]:
    """Return the number of counted positions that have no pair yet, and the number of overdue blocks."""
    return fetch_rows(LIVE_BLOCKS_SQL, connection.ops.adapt_datetimefield_value(timezone.now()), study.pk)[0]


def _expire_idle_blocks(study: Study) -> None:
    """Release the pairs of raters who have sent no vote and no heartbeat for the duration of a reservation."""
    now = timezone.now()
    with transaction.atomic():
        lock_study(study)
        duration = get_reservation_duration(study)
        blocks = Block.objects.filter(study=study, state=Block.State.LIVE, reserved_until__lt=now)
        for block in blocks.annotate(last_vote_at=Max("trials__vote__cast_at"), vote_count=Count("trials__vote")):
            if block.vote_count == len(block.trial_kinds):
                block.state = Block.State.DONE
            elif block.last_vote_at and block.last_vote_at + duration > now:
                block.reserved_until = block.last_vote_at + duration
            else:
                block.state = Block.State.EXPIRED
            block.save(update_fields=["state", "reserved_until"])
            if block.state == Block.State.EXPIRED:
                update_assignment_counts(get_pair_ids(block.trials.all()))


def release_rater(rater: Rater) -> None:
    """Release the unanswered pairs of a rater who is known to have left. Their votes still count."""
    with acquire_write_lock(), transaction.atomic():
        lock_study(rater.study)
        live_blocks = rater.blocks.filter(state=Block.State.LIVE)
        if live_blocks.update(state=Block.State.EXPIRED, reserved_until=timezone.now()):
            update_assignment_counts(get_pair_ids(Trial.objects.filter(block__rater=rater)))


def is_renewal_due(block: Block) -> bool:
    return block.reserved_until + MIN_RENEWAL_INTERVAL < timezone.now() + get_reservation_duration(block.study)


@transaction.atomic
def renew_reservation(block: Block) -> None:
    """Extend the reservation of an active rater. An expired block becomes live.

    It keeps its trials even if their pairs have been assigned again, because the browser may hold votes for them.
    """
    lock_study(block.study)
    blocks = Block.objects.filter(pk=block.pk)
    blocks.update(reserved_until=timezone.now() + get_reservation_duration(block.study))
    if blocks.filter(state=Block.State.EXPIRED).update(state=Block.State.LIVE):
        update_assignment_counts(get_pair_ids(block.trials.all()))


def get_generating_wave_ids(study: Study) -> set[int]:
    return {wave_id for (wave_id,) in fetch_rows(WAVES_BY_PAIR_STATE_SQL, study.pk, Pair.State.WAITING.value)}


def has_held_pairs(study: Study) -> bool:
    return bool(fetch_rows(WAVES_BY_PAIR_STATE_SQL, study.pk, Pair.State.HELD.value))


def get_pairs_missing_images(study: Study) -> QuerySet[Pair]:
    return Pair.objects.filter(comparison__in=study.comparisons.all(), image_missing=True)


def _get_available_pairs(study: Study) -> QuerySet[Pair]:
    return Pair.objects.filter(comparison__in=study.comparisons.all(), state=Pair.State.READY, image_missing=False)


def count_spare_votes(study: Study) -> int:
    """Return how many more pairs may get one rating above `ratings_per_pair`, from the remainder of a vote budget."""
    target_count = study.ratings_per_pair
    if (
        not study.budgeted_vote_count
        or (remainder := get_target_vote_count(study) - target_count * study.count_pairs()) <= 0
    ):
        return 0
    pairs = _get_available_pairs(study)
    if not pairs.filter(assignment_count__lte=target_count).exists():
        return 0
    surplus = Sum(F("assignment_count") - target_count, default=0)
    return max(0, remainder - pairs.filter(assignment_count__gt=target_count).aggregate(total=surplus)["total"])


def get_enrolment_status(study: Study) -> EnrolmentStatus:
    """Return "open" if a new block may start, and otherwise the reason why it may not."""
    if study.state != Study.State.OPEN:
        return study.state  # type: ignore[return-value]
    # Raters who are waiting for pairs have priority, so enrolment is no faster than generation.
    reserved_count, overdue_count = _summarize_live_blocks(study)
    if overdue_count:
        _expire_idle_blocks(study)
        reserved_count, _ = _summarize_live_blocks(study)
    target_count = study.ratings_per_pair
    # Each pair below target_count has at least one free slot, so reserved_count + 1 rows suffice.
    [(free_slot_count,)] = fetch_rows(FREE_SLOTS_SQL, target_count, study.pk, False, target_count, reserved_count + 1)
    if free_slot_count > reserved_count:
        return "open"
    if get_generating_wave_ids(study):
        return "generating"
    if free_slot_count + count_spare_votes(study) > reserved_count:
        return "open"
    # These pairs become available once an admin retries their job or repairs their images.
    if has_held_pairs(study) or get_pairs_missing_images(study).exists():
        return "held"
    unanswered_trials = Trial.objects.filter(block__study=study, block__state=Block.State.LIVE, vote=None)
    return "reserved" if reserved_count or unanswered_trials.exists() else "full"
