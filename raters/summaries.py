"""Each rater's outcome, vote counts and completion code, for staff pages, exports and payment."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, cast

from django.db.models import Count, F, Max, Q, QuerySet
from django.utils import timezone

from raters.models import Block, Rater, Trial, Vote
from raters.progress import FAILURE_COUNTS, get_exit, get_outcome
from raters.scheduling.reservations import get_reservation_duration
from studies.models import Study
from studies.spec.recruitment import Outcome

PAYMENT_COLUMNS = ("platform_id", "code", "outcome", "minutes", "failed_checks", "failed_instruction_checks")
type PaymentRow = tuple[str, str, str, float, int, int]


@dataclass(frozen=True)
class RaterSummary:
    rater: Rater
    # "completed", "failed_checks", "in_progress" or "abandoned"
    outcome: str
    # Votes on trials of the kind "counted", even if the rater is excluded.
    vote_count: int = 0
    # These two cover both kinds of check, and the next two only the instruction checks.
    check_count: int = 0
    failed_check_count: int = 0
    instruction_check_count: int = 0
    failed_instruction_count: int = 0
    last_vote_at: datetime | None = None

    @property
    def minutes(self) -> float:
        return (self.last_vote_at - self.rater.enrolled_at).total_seconds() / 60 if self.last_vote_at else 0.0


SUMMARY_FIELD_NAMES = {field.name for field in fields(RaterSummary)}


def get_rater_summaries(study: Study, raters: QuerySet[Rater] | list[Rater]) -> list[RaterSummary]:
    return list(iter_rater_summaries(study, raters))


def iter_rater_summaries(study: Study, raters: QuerySet[Rater] | list[Rater]) -> Iterator[RaterSummary]:
    vote_rows = (
        Vote.objects.filter(trial__block__rater__in=raters)
        .values(rater_id=F("trial__block__rater"))
        .annotate(
            first_block_vote_count=Count("pk", filter=Q(trial__block__number=1)),
            vote_count=Count("pk", filter=Q(trial__kind=Trial.Kind.COUNTED)),
            check_count=Count("pk", filter=Q(trial__kind__in=(Trial.Kind.CHECK, Trial.Kind.INSTRUCTED))),
            instruction_check_count=Count("pk", filter=Q(trial__kind=Trial.Kind.INSTRUCTED)),
            last_vote_at=Max("cast_at"),
            **FAILURE_COUNTS,
        )
    )
    totals_by_rater: dict[int, dict[str, Any]] = {row["rater_id"]: dict(row) for row in vote_rows.iterator()}
    blocks = Block.objects.filter(rater__in=raters, number=1)
    block_rows = blocks.values_list("rater", "trial_kinds", "state", "reserved_until").iterator()
    first_blocks = {rater_id: (len(kinds), state, deadline) for rater_id, kinds, state, deadline in block_rows}
    now, duration = timezone.now(), get_reservation_duration(study)
    for rater in raters if isinstance(raters, list) else raters.iterator():
        totals = totals_by_rater.get(rater.pk, {})
        trial_count, state, deadline = first_blocks.get(rater.pk, (1, Block.State.LIVE, now))
        if last_vote_at := totals.get("last_vote_at"):
            deadline = max(deadline, last_vote_at + duration)
        outcome: str
        if totals.get("first_block_vote_count", 0) >= trial_count:
            outcome = get_outcome(study, **{name: totals.get(name, 0) for name in FAILURE_COUNTS})
        else:
            outcome = "in_progress" if state != Block.State.EXPIRED and deadline >= now else "abandoned"
        yield RaterSummary(rater, outcome, **{name: totals[name] for name in totals.keys() & SUMMARY_FIELD_NAMES})


def get_shown_code(study: Study, summary: RaterSummary) -> str:
    """Return the completion code that the rater was given, or "" if they have not finished."""
    if summary.outcome not in ("completed", "failed_checks"):
        return ""
    rater = summary.rater
    return get_exit(study, cast(Outcome, summary.outcome), rater.platform_id, rater.completion_code).code


def find_raters_by_code(study: Study, code: str) -> set[int]:
    """Return the ids of the raters who were given `code`, ignoring case."""
    is_shared = any(exit.code.lower() == code.lower() for exit in study.spec.recruitment.exits.values())
    candidates = study.raters.all() if is_shared else study.raters.filter(completion_code__iexact=code)
    summaries = iter_rater_summaries(study, candidates)
    return {summary.rater.pk for summary in summaries if get_shown_code(study, summary).lower() == code.lower()}


def get_payment_rows(study: Study) -> list[PaymentRow]:
    """Return one row of PAYMENT_COLUMNS per rater. Exclusion from the analysis does not affect it."""
    return sorted(
        (
            summary.rater.platform_id,
            get_shown_code(study, summary),
            summary.outcome,
            round(summary.minutes, 1),
            summary.failed_check_count,
            summary.failed_instruction_count,
        )
        for summary in iter_rater_summaries(study, study.raters.all())
    )
