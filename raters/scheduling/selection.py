"""Select the pairs of a block's trials from the pools of a study's least-rated pairs."""

import math

from raters.scheduling.assignment import AssignmentState, Candidate, CandidatePool
from raters.scheduling.pools import load_pools
from raters.scheduling.reservations import count_spare_votes
from studies.models import Study

# When only a later wave needs votes, this share of each block still goes to the completed waves, as anchors.
ANCHOR_SHARE = 1 / 4


def select_pairs(
    study: Study,
    state: AssignmentState,
    counted_count: int,
    control_count: int,
    generating_wave_ids: set[int],
    ignore_budget: bool = False,
) -> tuple[list[Candidate], list[Candidate]]:
    """Select up to `counted_count` pairs for counted trials, and up to `control_count` for practice and checks."""
    # Each pool needs enough candidates to give every slot an unseen pair and a choice of sides.
    candidate_limit = len(state.seen_keys) + 2 * (counted_count + control_count)
    main_pools, anchor_pools = load_pools(study, generating_wave_ids, candidate_limit)
    pools, is_generating = main_pools + anchor_pools, bool(generating_wave_ids)
    # A later wave starts at the lowest (assignment_count, random_order), and the earlier waves have advanced through
    # that order. Without quotas for the comparisons, it therefore gets every trial until it has caught up.
    has_quotas = not (study.spec.is_leaderboard and study.waves.count() > 1)
    if study.budgeted_vote_count and not ignore_budget:
        counted = _select_below_count(state, pools, study.ratings_per_pair, counted_count, has_quotas)
        if len(counted) < counted_count and not is_generating:
            spare_count = min(counted_count - len(counted), count_spare_votes(study))
            counted += _select_below_count(state, pools, study.ratings_per_pair + 1, spare_count, has_quotas)
    elif has_quotas:
        counted = _select_with_anchors(state, main_pools, anchor_pools, counted_count, is_generating)
    else:
        counted = state.select_least_rated(main_pools if is_generating else pools, counted_count)
    return counted, state.select_least_rated(pools, control_count)


def _select_below_count(
    state: AssignmentState, pools: list[CandidatePool], assignment_count: int, slot_count: int, has_quotas: bool
) -> list[Candidate]:
    """Select up to `slot_count` pairs that have fewer than `assignment_count` assignments."""
    pools = [pool.limit_to(assignment_count) for pool in pools if pool.head_sort_key[0] < assignment_count]
    selected = state.select_balanced(pools, state.target_trial_count, slot_count) if has_quotas else []
    return selected + state.select_least_rated(pools, slot_count - len(selected))


def _select_with_anchors(
    state: AssignmentState,
    main_pools: list[CandidatePool],
    anchor_pools: list[CandidatePool],
    slot_count: int,
    is_generating: bool,
) -> list[Candidate]:
    """Select the pairs of up to `slot_count` counted trials, dividing them between main and anchor pools."""
    anchor_count = sum(state.count_trials(pool.comparison_id) for pool in anchor_pools)
    anchor_slot_count = math.ceil(ANCHOR_SHARE * state.target_trial_count) - anchor_count if anchor_pools else 0
    # At least one trial goes to a pair that needs a vote.
    anchor_slot_count = max(0, min(anchor_slot_count, slot_count - 1))
    main_slot_count = slot_count - anchor_slot_count
    main_target_count = state.target_trial_count - anchor_count - anchor_slot_count
    selected = state.select_balanced(main_pools, main_target_count, main_slot_count)
    if is_generating:
        # Do not wait for a condition that has no images yet. Anchors are added only in proportion to main trials.
        selected += state.select_least_rated(main_pools, main_slot_count - len(selected))
        main_count = state.side_counts.total() - anchor_count + len(selected)
        proportional_count = math.ceil(main_count * ANCHOR_SHARE / (1 - ANCHOR_SHARE))
        anchor_slot_count = max(0, min(anchor_slot_count, proportional_count - anchor_count))
    selected += state.select_balanced(anchor_pools, anchor_count + anchor_slot_count, anchor_slot_count)
    if not is_generating:
        selected += state.select_least_rated(main_pools + anchor_pools, slot_count - len(selected))
    return selected
