"""A rater's progress through their block, and the completion code and URL at its end."""

from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q

from evolgan_core.db.queries import fetch_instance, fetch_rows, format_ids
from evolgan_core.db.write_queue import acquire_write_lock
from raters.attention_checks import prepare_checks
from raters.instruction_checks import translate_instruction
from raters.models import Block, CriterionChoice, Rater, Trial, Vote
from raters.scheduling.blocks import fill_block
from raters.scheduling.reservations import is_renewal_due, renew_reservation
from studies.lifecycle import lock_study
from studies.models import Study
from studies.spec.recruitment import Exit, Outcome


def _build_failure_filter(kind: str, correct_side_field: str) -> Q:
    """Match the votes on trials of `kind` in which no criterion chose the correct side, which is left if True."""
    choices, lookup = CriterionChoice.objects.filter(vote=OuterRef("pk")), f"trial__{correct_side_field}"
    return Q(trial__kind=kind) & (
        Q(~Exists(choices.filter(choice=CriterionChoice.Choice.LEFT)), (lookup, True))
        | Q(~Exists(choices.filter(choice=CriterionChoice.Choice.RIGHT)), (lookup, False))
    )


# The rating page submits its one answer to an instruction check for every criterion.
FAILED_INSTRUCTION_FILTER = _build_failure_filter(Trial.Kind.INSTRUCTED, "target_on_left")
# A vote fails an attention check if it chose the intact image for no criterion. The degraded copy need not be worse
# by every criterion, such as the match to a prompt, so one tie or one choice of it says nothing about attention.
FAILED_CHECK_FILTER = _build_failure_filter(Trial.Kind.CHECK, "a_on_left") | FAILED_INSTRUCTION_FILTER
# Aggregates over votes, named as the parameters of get_outcome.
FAILURE_COUNTS = {
    "failed_check_count": Count("pk", filter=FAILED_CHECK_FILTER),
    "failed_instruction_count": Count("pk", filter=FAILED_INSTRUCTION_FILTER),
}
CHECK_KINDS = (Trial.Kind.CHECK, Trial.Kind.INSTRUCTED)
TRIAL_ROWS_SQL = """
    SELECT t.position, t.token, (SELECT v.id FROM raters_vote v WHERE v.trial_id = t.id), t.target_on_left
    FROM raters_trial t WHERE t.block_id = %s ORDER BY t.position
"""
VOTE_COUNTS_SQL = """
    SELECT t.kind, COUNT((SELECT v.id FROM raters_vote v WHERE v.trial_id = t.id)) FROM raters_trial t
    WHERE t.block_id IN ({block_ids}) GROUP BY t.kind
"""
PROLIFIC_COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc={code}"


@dataclass(frozen=True)
class BlockProgress:
    trial_kinds: list[str]
    # The position and token of each trial that has a pair and no vote.
    upcoming_trials: list[tuple[int, str]]
    is_done: bool
    # By the token of each instruction check: its text for each layout.
    instructions: dict[str, dict[str, str]]


def get_latest_block(rater: Rater) -> Block:
    if (block := fetch_instance(Block, "rater_id = %s ORDER BY number DESC", rater.pk)) is None:
        raise Block.DoesNotExist(f"Rater {rater.pk} has no block.")
    block.rater, block.study = rater, rater.study
    return block


def resume_block(rater: Rater) -> BlockProgress:
    """Renew the rater's latest block and fill it with newly ready pairs, or mark it done if every trial has a vote."""
    block = get_latest_block(rater)
    trials = _load_trial_rows(block)
    if len(trials) < len(block.trial_kinds) or block.state == Block.State.EXPIRED:
        with acquire_write_lock(), transaction.atomic():
            lock_study(block.study)
            renew_reservation(block)
            block.refresh_from_db(fields=["trial_kinds", "unassigned_count", "reserved_until"])
            # A pause only stops enrolment, so it does not shorten a block.
            if block.study.state != Study.State.CLOSED:
                fill_block(block)
            else:
                block.trial_kinds = block.trial_kinds[: block.trials.count()]
                block.save(update_fields=["trial_kinds"])
        trials = _load_trial_rows(block)

    upcoming_trials = [(position, token) for position, token, vote_id, _ in trials if vote_id is None]
    is_done = not upcoming_trials and len(trials) == len(block.trial_kinds)
    if is_done and block.state != Block.State.DONE:
        with acquire_write_lock():
            Block.objects.filter(pk=block.pk).update(state=Block.State.DONE)
    elif not is_done and is_renewal_due(block):
        with acquire_write_lock():
            renew_reservation(block)
    if Trial.Kind.CHECK in block.trial_kinds:
        prepare_checks(rater)
    instructions = {
        token: translate_instruction(target_on_left, rater.study.spec.rating.language)
        for _, token, _, target_on_left in trials
        if target_on_left is not None
    }
    return BlockProgress(block.trial_kinds, upcoming_trials, is_done, instructions)


def _load_trial_rows(block: Block) -> list[tuple[int, str, int | None, bool | None]]:
    return fetch_rows(TRIAL_ROWS_SQL, block.pk)


def get_outcome(study: Study, failed_check_count: int, failed_instruction_count: int) -> Outcome:
    """`failed_check_count` covers both kinds of check, so it includes `failed_instruction_count`."""
    recruitment = study.spec.recruitment
    failure_count = failed_instruction_count if recruitment.accepts_only_instruction_checks else failed_check_count
    return "failed_checks" if failure_count > recruitment.max_failed_checks else "completed"


def get_exit(study: Study, outcome: Outcome, platform_id: str, default_code: str = "") -> Exit:
    """Return the completion code and URL for `outcome`. "failed_checks" falls back to the exit for "completed"."""
    exits = study.spec.recruitment.exits
    configured = exits.get(outcome) or (exits.get("completed") if outcome == "failed_checks" else None) or Exit()
    code, url = configured.code or default_code, configured.url
    if not url and code and study.spec.recruitment.via == "prolific":
        url = PROLIFIC_COMPLETION_URL
    return Exit(code=code).model_copy(
        update={"url": url.replace("{code}", quote(code, safe="")).replace("{id}", quote(platform_id, safe=""))}
    )


def count_votes_by_kind(rater: Rater) -> Counter[str]:
    return Counter(dict(fetch_rows(VOTE_COUNTS_SQL.format(block_ids=format_ids(rater.fetch_block_ids())))))


def get_rater_exit(rater: Rater) -> Exit:
    vote_counts, failure_counts = count_votes_by_kind(rater), dict.fromkeys(FAILURE_COUNTS, 0)
    # Building the aggregate takes longer than the rest of the completion page.
    if any(vote_counts[kind] for kind in CHECK_KINDS):
        # Each table of the join has its own filter, so that no plan scans one.
        block_ids = rater.fetch_block_ids()
        trial_ids = list(Trial.objects.filter(block__in=block_ids, kind__in=CHECK_KINDS).values_list("pk", flat=True))
        votes = Vote.objects.filter(trial__in=trial_ids, trial__block__in=block_ids)
        failure_counts = votes.aggregate(**FAILURE_COUNTS)
    return get_exit(rater.study, get_outcome(rater.study, **failure_counts), rater.platform_id, rater.completion_code)
