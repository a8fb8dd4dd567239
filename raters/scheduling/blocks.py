"""Plan a rater's trials one block at a time, so that storing a vote needs only inserts."""

import secrets
from random import Random, SystemRandom
from typing import NamedTuple

from django.utils import timezone

from evolgan_core.db.bulk import insert_rows
from evolgan_core.db.queries import fetch_rows, force_key_lookups, format_ids
from raters.models import Block, Rater, Trial
from raters.scheduling.assignment import AssignmentState, Candidate
from raters.scheduling.pools import get_overlap_key
from raters.scheduling.reservations import (
    get_generating_wave_ids,
    get_reservation_duration,
    has_held_pairs,
    reserve_pairs,
)
from raters.scheduling.selection import select_pairs
from studies.models import Pair, Study
from studies.spec.schema import MAX_TRIALS_PER_BLOCK, StudySpec

Kind = Trial.Kind
random = SystemRandom()

# The minimum number of trials between a pair and its repeat, if the block is long enough.
REPEAT_GAP = 4
TOKEN_BYTES = 16
# The kinds that use a pair of their own without counting towards its target.
CONTROL_KINDS = (Kind.PRACTICE, Kind.CHECK, Kind.INSTRUCTED)
USED_PAIR_COUNT_SQL = "SELECT COUNT(*) FROM raters_trial WHERE block_id IN ({block_ids}) AND kind != %s"
ASSIGNMENTS_SQL = """
    SELECT t.block_id, t.kind, t.pair_id, t.a_on_left, p.comparison_id, c.family, p.scene_id FROM raters_trial t
    JOIN studies_pair p ON p.id = t.pair_id
    JOIN studies_comparison c ON c.id = p.comparison_id
    WHERE t.block_id IN ({block_ids}) ORDER BY t.block_id, t.position
"""


class TrialAssignment(NamedTuple):
    kind: str
    pair_id: int
    a_on_left: bool
    target_on_left: bool | None = None


def plan_block(study: Study, used_pair_count: int = 0) -> list[str]:
    """Return the trial kinds of the next block of a rater who has been assigned `used_pair_count` pairs."""
    available_pair_count = count_usable_pairs(study) - used_pair_count
    return plan_trial_kinds(study.spec, available_pair_count, is_first_block=not used_pair_count)


def plan_trial_kinds(
    spec: StudySpec,
    available_pair_count: int,
    is_first_block: bool = True,
    max_counted_count: int = MAX_TRIALS_PER_BLOCK,
) -> list[str]:
    """Return a block's trial kinds in order. If `available_pair_count` is too small, counted trials are cut first."""
    if available_pair_count < 1:
        return []
    check_kinds = [Kind.INSTRUCTED.value] * spec.rating.instruction_checks + [Kind.CHECK.value] * spec.rating.checks
    check_count = min(len(check_kinds), available_pair_count - 1)
    practice_count = min(spec.rating.practice, available_pair_count - 1 - check_count) if is_first_block else 0
    counted_count = min(spec.trials_per_rater, max_counted_count, available_pair_count - check_count - practice_count)
    repeat_count = min(spec.rating.repeats, counted_count)
    kinds = [Kind.COUNTED.value] * counted_count
    for _ in range(repeat_count):
        kinds.insert(random.randint(max(repeat_count, (counted_count + 1) // 2), len(kinds)), Kind.REPEAT.value)
    for kind in check_kinds[:check_count]:
        kinds.insert(random.randint(1, len(kinds)), kind)
    return [Kind.PRACTICE.value] * practice_count + kinds


def count_usable_pairs(study: Study) -> int:
    """Return how many pairs one rater can be shown, excluding those that are held by a failed job."""
    if not has_held_pairs(study):
        return study.max_pairs_per_rater
    pairs = Pair.objects.filter(wave__study=study)
    rows = pairs.exclude(state=Pair.State.HELD).values_list("comparison__family", "scene_id", "pk")
    return len({get_overlap_key(study, *row) for row in rows})


def count_used_pairs(rater: Rater) -> int:
    return fetch_rows(USED_PAIR_COUNT_SQL.format(block_ids=format_ids(rater.fetch_block_ids())), Kind.REPEAT.value)[0][
        0
    ]


def start_block(rater: Rater, number: int) -> Block:
    """Create and fill the rater's next block. The caller must hold the study's lock."""
    study = rater.study
    used_count = count_used_pairs(rater) if number > 1 else 0
    kinds = plan_block(study, used_count)
    # Held pairs get slots at the end, which are filled if their job is retried in time and dropped otherwise.
    full_kinds = plan_trial_kinds(study.spec, study.max_pairs_per_rater - used_count, is_first_block=not used_count)
    kinds += [Kind.COUNTED.value] * (full_kinds.count(Kind.COUNTED) - kinds.count(Kind.COUNTED))
    deadline = timezone.now() + get_reservation_duration(study)
    block = Block.objects.create(study=study, rater=rater, number=number, trial_kinds=kinds, reserved_until=deadline)
    fill_block(block, is_new_rater=number == 1)
    return block


def fill_block(block: Block, is_new_rater: bool = False) -> None:
    """Add as many of the block's missing trials as the ready pairs allow. The caller must hold the study's lock."""
    study = block.study
    state, existing = (_create_state(), []) if is_new_rater else _load_assignments(block)
    generating_wave_ids = get_generating_wave_ids(study)
    added = assign_trials(study, state, block.trial_kinds, existing, generating_wave_ids)
    previous_counts = len(block.trial_kinds), block.unassigned_count
    can_end_budget = not existing and study.budgeted_vote_count and not generating_wave_ids
    if can_end_budget and (short_kinds := _plan_short_block(study, block.trial_kinds, added, block.number == 1)):
        block.trial_kinds = short_kinds
        added = assign_trials(study, _load_assignments(block)[0], block.trial_kinds, [], set())
    tokens = _generate_tokens(len(added))
    rows = ((block.pk, position, tokens.pop(), *trial) for position, trial in enumerate(added, len(existing)))
    insert_rows(Trial, ["block_id", "position", "token", *TrialAssignment._fields], rows)
    reserve_pairs(block, {trial.pair_id: trial.a_on_left for trial in added if trial.kind == Kind.COUNTED})

    filled_count = len(existing) + len(added)
    is_incomplete = filled_count < len(block.trial_kinds)
    if not generating_wave_ids and is_incomplete and not block.trials.filter(vote=None).exists():
        # The remaining pairs are held by a failed job, or the budget is spent. A retry or a released reservation can
        # fill the block only while it has unanswered trials.
        block.trial_kinds = block.trial_kinds[:filled_count]
    block.unassigned_count = block.trial_kinds[filled_count:].count(Kind.COUNTED) if generating_wave_ids else 0
    if (len(block.trial_kinds), block.unassigned_count) != previous_counts:
        block.save(update_fields=["trial_kinds", "unassigned_count"])


def _generate_tokens(count: int) -> list[str]:
    """Return `count` trial tokens from one system call."""
    return secrets.token_bytes(TOKEN_BYTES * count).hex(" ", TOKEN_BYTES).split()


def _plan_short_block(
    study: Study, trial_kinds: list[str], assignments: list[TrialAssignment], is_first_block: bool
) -> list[str] | None:
    """If the vote budget ends within `trial_kinds`, plan them again, so that the shorter block keeps its checks."""
    counted_count = sum(trial.kind == Kind.COUNTED for trial in assignments)
    if not 0 < counted_count < trial_kinds.count(Kind.COUNTED):
        return None
    pair_count = len(trial_kinds) - trial_kinds.count(Kind.REPEAT)
    return plan_trial_kinds(study.spec, pair_count, is_first_block, counted_count)


def predict_first_block(study: Study) -> list[str]:
    """Return the trial kinds that a rater who enrols now would get. Writes nothing to the database."""
    kinds = plan_block(study)
    if not study.budgeted_vote_count or get_generating_wave_ids(study):
        return kinds
    assignments = assign_trials(study, _create_state(), kinds, [], set())
    return _plan_short_block(study, kinds, assignments, is_first_block=True) or kinds


def _create_state() -> AssignmentState:
    # Each call to `random` is a system call, which releases the GIL while the caller holds the write lock.
    return AssignmentState(Random(random.getrandbits(256)))


def _load_assignments(block: Block) -> tuple[AssignmentState, list[TrialAssignment]]:
    """Return the rater's state over all their blocks, and the existing trials of `block`."""
    state, assignments = _create_state(), []
    rows = fetch_rows(force_key_lookups(ASSIGNMENTS_SQL).format(block_ids=format_ids(block.rater.fetch_block_ids())))
    for block_id, kind, pair_id, a_on_left, comparison_id, family, scene_id in rows:
        state.seen_keys.add(get_overlap_key(block.study, family, scene_id, pair_id))
        if kind == Kind.COUNTED:
            state.record_trial(comparison_id, a_on_left)
        if block_id == block.pk:
            assignments.append(TrialAssignment(kind, pair_id, a_on_left))
    return state, assignments


def can_assign_pair(rater: Rater) -> bool:
    """Whether a further block of `rater` could have a counted trial."""
    study = rater.study
    if count_usable_pairs(study) <= count_used_pairs(rater):
        return False
    if not study.budgeted_vote_count:
        return True
    # The rest of the budget may be in scenes that the rater has seen.
    state, _ = _load_assignments(rater.blocks.latest("number"))
    return bool(assign_trials(study, state, [Kind.COUNTED], [], set()))


def assign_preview_trials(study: Study) -> list[TrialAssignment]:
    """Return the trials that a new rater could get from the ready pairs. Writes nothing to the database."""
    return assign_trials(study, _create_state(), plan_block(study), [], set(), ignore_budget=True)


def assign_trials(
    study: Study,
    state: AssignmentState,
    trial_kinds: list[str],
    existing: list[TrialAssignment],
    generating_wave_ids: set[int],
    ignore_budget: bool = False,
) -> list[TrialAssignment]:
    """Return the trials that follow `existing` in a block, as far as pairs are available. Writes nothing."""
    slots = trial_kinds[len(existing) :]
    counted_count = slots.count(Kind.COUNTED)
    control_count = sum(map(slots.count, CONTROL_KINDS))
    state.target_trial_count = state.side_counts.total() + counted_count
    counted_candidates, control_candidates = select_pairs(
        study, state, counted_count, control_count, generating_wave_ids, ignore_budget
    )

    # Stop at the first slot that has no pair. A later call fills the rest.
    counted: list[Candidate] = []
    controls: list[Candidate] = []
    for index, kind in enumerate(slots):
        candidates = counted_candidates if kind == Kind.COUNTED else control_candidates or counted_candidates
        if kind != Kind.REPEAT and not candidates:
            slots = slots[:index]
            break
        if kind == Kind.COUNTED:
            counted.append(candidates.pop(0))
        elif kind != Kind.REPEAT:
            controls.append(candidates.pop())

    a_on_left_by_pair = state.choose_sides(counted)
    state.random.shuffle(counted)
    assignments = list(existing)
    for kind in slots:
        if kind == Kind.REPEAT:
            assignments.append(_choose_repeat(assignments))
        elif kind == Kind.COUNTED:
            pair_id = counted.pop().pair_id
            assignments.append(TrialAssignment(kind, pair_id, a_on_left_by_pair[pair_id]))
        else:
            target_on_left = state.random.random() < 0.5 if kind == Kind.INSTRUCTED else None
            assignments.append(
                TrialAssignment(kind, controls.pop().pair_id, state.random.random() < 0.5, target_on_left)
            )
    return assignments[len(existing) :]


def _choose_repeat(earlier_trials: list[TrialAssignment]) -> TrialAssignment:
    """Choose a counted trial that has no repeat yet, and swap its sides."""
    repeated_ids = {trial.pair_id for trial in earlier_trials if trial.kind == Kind.REPEAT}
    options = [trial for trial in earlier_trials if trial.kind == Kind.COUNTED and trial.pair_id not in repeated_ids]
    original = random.choice(options[:-REPEAT_GAP] or options[:1])
    return TrialAssignment(Kind.REPEAT.value, original.pair_id, not original.a_on_left)
