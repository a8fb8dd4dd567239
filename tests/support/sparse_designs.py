"""Simulate sparse leaderboards with rater and scene effects, and measure the coverage of their intervals."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from analytics.stats.components import count_wins
from analytics.stats.ranks import compute_ranks
from analytics.stats.scaling import fit_bradley_terry, fit_thurstone
from analytics.stats.scores import estimate_scores
from analytics.stats.subset_scores import estimate_subset_scores
from analytics.tags import MIN_CELL_VOTE_COUNT
from analytics.votes.arrays import ComparisonInfo, ConditionInfo, Votes

QUADRATURE_NODES, QUADRATURE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


@dataclass(frozen=True)
class SparseDesign:
    vote_count: int
    scene_count: int = 200
    rater_count: int = 60
    condition_count: int = 30
    # The last conditions arrive late. They are only in this final fraction of the votes, cast by the last raters.
    late_condition_count: int = 5
    late_vote_fraction: float = 0.2
    # If true, each of those votes is on a late condition, as it is until they have caught up.
    is_catching_up: bool = False
    # Every third condition lacks this fraction of the scenes.
    missing_scene_fraction: float = 0.5
    # The standard deviations of the conditions' strengths, and of each rater's and scene's effect on a difference.
    score_sd: float = 1.0
    rater_sd: float = 0.5
    scene_sd: float = 1.0
    # If true, a few raters cast most of the votes.
    is_unbalanced: bool = False
    has_fixed_scenes: bool = False
    is_against_baseline: bool = False


@dataclass(frozen=True)
class SimulatedVotes:
    a: np.ndarray
    b: np.ndarray
    y: np.ndarray
    rater: np.ndarray
    scene: np.ndarray
    # The probability that `a` wins, over the population of raters and, unless they are fixed, of scenes.
    true_rate: np.ndarray


def compute_true_rates(logits, effect_sd):
    """Return the marginal win rates, given a normal random effect on the logit scale."""
    return (
        expit(np.asarray(logits)[..., None] + effect_sd * QUADRATURE_NODES)
        @ QUADRATURE_WEIGHTS
        / QUADRATURE_WEIGHTS.sum()
    )


def simulate_votes(rng, design):
    vote_count, condition_count = design.vote_count, design.condition_count
    scene = rng.permutation(vote_count) % design.scene_count
    # Raters vote one after another.
    weights = 1 / np.arange(1, design.rater_count + 1) ** (1.2 if design.is_unbalanced else 0)
    rater = np.sort(rng.choice(design.rater_count, vote_count, p=rng.permutation(weights) / weights.sum()))
    has_image = rng.random((design.scene_count, condition_count)) >= design.missing_scene_fraction
    has_image[:, np.arange(condition_count) % 3 != 2] = True
    is_available = has_image[scene]
    early_vote_count = round(vote_count * (1 - design.late_vote_fraction))
    is_available[:early_vote_count, condition_count - design.late_condition_count :] = False
    priorities = rng.random((vote_count, condition_count)) + is_available
    priorities[:, 0] += 2 * design.is_against_baseline
    if design.is_catching_up:
        rows = np.arange(early_vote_count, vote_count)
        late_indices = condition_count - 1 - rng.integers(design.late_condition_count, size=len(rows))
        priorities[rows, late_indices] += 2 * is_available[rows, late_indices]
    a, b = np.argpartition(-priorities, 1)[:, :2].T

    strengths = rng.normal(0, design.score_sd, condition_count)
    rater_effects = rng.normal(0, design.rater_sd / np.sqrt(2), (design.rater_count, condition_count))
    scene_effects = rng.normal(0, design.scene_sd / np.sqrt(2), (design.scene_count, condition_count))
    logits, scene_logits = strengths[a] - strengths[b], scene_effects[scene, a] - scene_effects[scene, b]
    y = rng.random(vote_count) < expit(logits + scene_logits + rater_effects[rater, a] - rater_effects[rater, b])
    if design.has_fixed_scenes:
        true_rate = compute_true_rates(logits + scene_logits, design.rater_sd)
    else:
        true_rate = compute_true_rates(logits, np.hypot(design.rater_sd, design.scene_sd))
    return SimulatedVotes(a, b, y.astype(np.float32), rater, scene, true_rate)


def measure_coverage(design, run_count, resample_count, seed=0, reference_index=None, uses_pwcmp_prior=False):
    """Return the median margin and the mean of each other measure, over the conditions of `run_count` studies.

    The true scores are the fit to the true rates. An unbounded score has no interval, and lowers "has_interval".
    """
    rng, values = np.random.default_rng(seed), defaultdict(list)
    for run_index in range(run_count):
        votes = simulate_votes(rng, design)
        scores = estimate_scores(
            *(votes.a, votes.b, votes.y, votes.rater, votes.scene, resample_count, run_index),
            reference_index=reference_index,
            has_fixed_scenes=design.has_fixed_scenes,
            uses_pwcmp_prior=uses_pwcmp_prior,
        )
        indices = [score.condition_index for score in scores]
        true_wins = count_wins(votes.a, votes.b, votes.true_rate, design.condition_count)[np.ix_(indices, indices)]
        true_bt, true_jod = fit_bradley_terry(true_wins), fit_thurstone(true_wins)
        is_origin = [
            not score.uses_prior if reference_index is None else score.condition_index == reference_index
            for score in scores
        ]
        if any(is_origin):
            true_bt, true_jod = true_bt - true_bt[is_origin].mean(), true_jod - true_jod[is_origin].mean()
        clusters = votes.scene * (not design.has_fixed_scenes)
        subset_scores = estimate_subset_scores(votes.a, votes.b, votes.y, votes.rater, clusters, reference_index)
        for score, subset_score, bt, jod, rank in zip(
            scores, subset_scores, true_bt, true_jod, compute_ranks(true_bt), strict=True
        ):
            values["rank"].append(score.rank_low <= rank <= score.rank_high)
            values["rank_width"].append(score.rank_high - score.rank_low)
            if score.condition_index == reference_index:
                continue
            values["has_interval"].append(not score.uses_prior)
            if score.uses_prior:
                continue
            values["bt"].append(score.bt_low <= bt <= score.bt_high)
            values["jod"].append(score.jod_low <= jod <= score.jod_high)
            values["margin"].append((score.bt_high - score.bt_low) / 2)
            if score.condition_index >= design.condition_count - design.late_condition_count:
                values["late_bt"].append(values["bt"][-1])
            if score.vote_count >= MIN_CELL_VOTE_COUNT:
                values["tag_cell"].append(abs(subset_score.bt - bt) <= subset_score.margin)
    return {name: float((np.median if name == "margin" else np.mean)(measures)) for name, measures in values.items()}


def build_votes(a, b, y, rater=None, scene=None, **fields):
    """Return the Votes of the conditions m00, m01 and so on. By default, no two votes share a rater or a scene."""
    a, b, y = np.asarray(a), np.asarray(b), np.asarray(y, np.float32)
    index_pairs, comparison = np.unique(np.sort([a, b], axis=0).T, axis=0, return_inverse=True)
    comparisons = [ComparisonInfo(*(ConditionInfo(f"m{index:02d}") for index in pair)) for pair in index_pairs]
    rater, scene = (np.arange(len(y)) if cluster is None else np.asarray(cluster) for cluster in (rater, scene))
    return Votes(comparisons, [], comparison, rater, scene, np.where(a < b, y, 1 - y), len(comparisons), **fields)


def build_votes_from_counts(win_counts, **fields):
    """`win_counts` maps (winner index, loser index) to a number of independent votes."""
    a, b = np.repeat(list(win_counts), list(win_counts.values()), axis=0).T
    return build_votes(a, b, np.ones(len(a)), **fields)
