"""Rater quality metrics and flags. A flag never excludes a rater: only staff can do that."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
from django.db.models import Count, Q

from analytics.stats.agreement import compute_binomial_p_values, compute_group_medians, compute_side_bias_p_values
from analytics.stats.preference import PreferenceEstimate
from analytics.votes.database import StudyVotes, VoteColumns, load_criteria, load_rater_votes, load_votes
from evolgan_core.db.snapshot import open_snapshot
from raters.models import CriterionChoice, Trial
from studies.models import Criterion, Pair, Study

# These texts are values of the `flags` column of raters.csv.
FLAG_NAMES = ("failed a check", "favours one side", "very fast", "inconsistent")
SIDE_BIAS_LEVEL = 0.05
# A shorter median response time is too short to inspect two images.
MIN_MEDIAN_RESPONSE_MS = 400
MIN_REPEAT_COUNT = 4


@dataclass(frozen=True)
class RaterMetrics:
    """One rater's metrics for one criterion."""

    # The first three fields describe the rater's counted trials, even if the rater is excluded.
    vote_count: int
    # The fraction of the non-tie votes that chose the left image.
    left_share: float | None
    median_ms: float | None
    # These two cover both kinds of check, and the next two only the instruction checks. A check is failed if no
    # criterion chose its correct side, so all four are the same for every criterion.
    check_count: int
    failed_check_count: int
    instruction_check_count: int
    failed_instruction_count: int
    intact_choice_count: int
    repeat_count: int
    consistent_repeat_count: int
    has_side_bias: bool

    @property
    def attention_check_count(self) -> int:
        """The number of checks with a degraded image, which is the denominator of `intact_choice_count`."""
        return self.check_count - self.instruction_check_count

    @property
    def flags(self) -> list[str]:
        # In the order of FLAG_NAMES.
        conditions = (
            self.failed_check_count > 0,
            self.has_side_bias,
            self.median_ms is not None and self.median_ms < MIN_MEDIAN_RESPONSE_MS,
            self.repeat_count >= MIN_REPEAT_COUNT and self.consistent_repeat_count < self.repeat_count / 2,
        )
        return list(compress(FLAG_NAMES, conditions))


type MetricsByCriterion = dict[str, RaterMetrics]


@dataclass(frozen=True)
class Screening:
    """The screening of one criterion."""

    metrics_by_pseudonym: dict[str, RaterMetrics]
    # The rates omit the excluded raters.
    check_pass_rate: PreferenceEstimate | None
    instruction_pass_rate: PreferenceEstimate | None
    intact_choice_rate: PreferenceEstimate | None
    repeat_consistency_rate: PreferenceEstimate | None


def screen_votes(study_votes: StudyVotes) -> dict[str, Screening]:
    """Screen every rater of a study. Return the result by criterion key."""
    return {
        criterion.key: _screen_criterion(study_votes, index) for index, criterion in enumerate(study_votes.criteria)
    }


def group_metrics_by_rater(screenings: dict[str, Screening]) -> dict[str, MetricsByCriterion]:
    metrics_by_rater: dict[str, MetricsByCriterion] = defaultdict(dict)
    for key, screening in screenings.items():
        for pseudonym, metrics in screening.metrics_by_pseudonym.items():
            metrics_by_rater[pseudonym][key] = metrics
    return dict(metrics_by_rater)


def _screen_criterion(study_votes: StudyVotes, criterion_index: int) -> Screening:
    votes, columns = study_votes.all_votes, study_votes.columns
    y = columns.y[criterion_index]
    assert votes.is_identical is not None
    check_rows = np.flatnonzero(columns.get_kind_mask(Trial.Kind.CHECK))
    instruction_rows = np.flatnonzero(columns.get_kind_mask(Trial.Kind.INSTRUCTED))
    is_passed = _get_check_pass_mask(columns)
    repeat_rows, is_consistent = _match_repeats(columns, y, votes.is_identical)

    def estimate_rate(rows: np.ndarray, is_success: np.ndarray) -> PreferenceEstimate | None:
        is_included = ~study_votes.is_rater_excluded[votes.rater[rows]]
        return votes.select_rows(rows[is_included]).estimate_pooled_preference(is_success[is_included].astype(float))

    metrics = _compute_metrics(columns, y, len(votes.rater_names), repeat_rows, is_consistent)
    return Screening(
        dict(zip(votes.rater_names, metrics, strict=True)),
        estimate_rate(check_rows, is_passed[check_rows]),
        estimate_rate(instruction_rows, is_passed[instruction_rows]),
        estimate_rate(check_rows, y[check_rows] == 1),
        estimate_rate(repeat_rows, is_consistent),
    )


def load_rater_metrics(study_id: int) -> dict[str, MetricsByCriterion]:
    """Return every rater's metrics by pseudonym. This loads all the study's votes, so run it in the process pool."""
    with open_snapshot():
        return group_metrics_by_rater(screen_votes(load_votes(Study.objects.get(pk=study_id))))


def screen_raters(study: Study, rater_ids: Collection[int]) -> dict[str, MetricsByCriterion]:
    """Return the metrics of a few raters by pseudonym, loading only their votes. Call this inside a snapshot."""
    pseudonyms = dict(study.raters.filter(pk__in=rater_ids).values_list("pk", "pseudonym"))
    if not (ids := list(pseudonyms)):
        return {}
    criteria = load_criteria(study)
    columns = load_rater_votes(criteria, ids)
    identical_pairs = Pair.objects.filter(identical=True, trials__block__rater__in=ids)
    is_identical = np.isin(columns.pair_id, list(identical_pairs.values_list("pk", flat=True)))
    metrics_by_rater: dict[str, MetricsByCriterion] = {pseudonym: {} for pseudonym in pseudonyms.values()}
    for criterion, y in zip(criteria, columns.y, strict=True):
        has_side_bias = _decide_side_bias(study, criterion, ids, *_count_sides(columns, y, len(ids)))
        all_metrics = _compute_metrics(columns, y, len(ids), *_match_repeats(columns, y, is_identical), has_side_bias)
        for pseudonym, metrics in zip(pseudonyms.values(), all_metrics, strict=True):
            metrics_by_rater[pseudonym][criterion.key] = metrics
    return metrics_by_rater


def _decide_side_bias(
    study: Study, criterion: Criterion, rater_ids: list[int], left_counts: np.ndarray, non_tie_counts: np.ndarray
) -> np.ndarray:
    """Return which of `rater_ids` have a side bias, under Holm's correction over all the study's raters.

    That p-value is at least Holm's over these raters alone, and at most Bonferroni's over all. The other raters' votes
    are read only if the level lies between the two.
    """
    family_size = study.raters.count()
    is_biased = compute_side_bias_p_values(left_counts, non_tie_counts) <= SIDE_BIAS_LEVEL
    if np.all(family_size * compute_binomial_p_values(left_counts, non_tie_counts)[is_biased] <= SIDE_BIAS_LEVEL):
        return is_biased
    p_values = _query_side_bias_p_values(study, criterion, family_size)
    return np.array([p_values.get(rater_id, 1.0) <= SIDE_BIAS_LEVEL for rater_id in rater_ids])


def _query_side_bias_p_values(study: Study, criterion: Criterion, family_size: int) -> dict[int, float]:
    """Return the p-values by rater id. Holm's correction needs the counts of every rater, so the database sums them."""
    non_tie_choices = CriterionChoice.objects.filter(
        criterion=criterion, vote__trial__kind=Trial.Kind.COUNTED, vote__trial__block__rater__study=study
    ).exclude(choice=CriterionChoice.Choice.TIE)
    rows = non_tie_choices.values_list("vote__trial__block__rater").annotate(
        left_count=Count("pk", filter=Q(choice=CriterionChoice.Choice.LEFT)), non_tie_count=Count("pk")
    )
    rater_ids, left_counts, non_tie_counts = np.array(list(rows), np.int64).reshape(-1, 3).T
    p_values = compute_side_bias_p_values(left_counts, non_tie_counts, family_size)
    return dict(zip(rater_ids.tolist(), p_values.tolist(), strict=True))


def _count_sides(columns: VoteColumns, y: np.ndarray, rater_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each rater's number of counted trials that chose the left image, and of those that were not ties."""
    is_counted_kind = columns.get_kind_mask(Trial.Kind.COUNTED)
    left_counts = np.bincount(columns.rater[is_counted_kind & (y == columns.a_on_left)], minlength=rater_count)
    return left_counts, np.bincount(columns.rater[is_counted_kind & (y != 0.5)], minlength=rater_count)


def _compute_metrics(
    columns: VoteColumns,
    y: np.ndarray,
    rater_count: int,
    repeat_rows: np.ndarray,
    is_consistent: np.ndarray,
    has_side_bias: np.ndarray | None = None,
) -> list[RaterMetrics]:
    """Return the metrics by rater index. `has_side_bias` is required if `columns` holds only some of the raters."""

    def count_by_rater(rows: np.ndarray) -> np.ndarray:
        return np.bincount(columns.rater[rows], minlength=rater_count)

    is_counted_kind, is_check = columns.get_kind_mask(Trial.Kind.COUNTED), columns.get_kind_mask(Trial.Kind.CHECK)
    is_instructed, is_failed = columns.get_kind_mask(Trial.Kind.INSTRUCTED), ~_get_check_pass_mask(columns)
    left_counts, non_tie_counts = _count_sides(columns, y, rater_count)
    if has_side_bias is None:
        has_side_bias = compute_side_bias_p_values(left_counts, non_tie_counts) <= SIDE_BIAS_LEVEL
    medians = compute_group_medians(columns.response_ms[is_counted_kind], columns.rater[is_counted_kind], rater_count)
    # In the order of RaterMetrics' fields.
    values = (
        count_by_rater(is_counted_kind),
        _replace_nan_with_none(left_counts / np.where(non_tie_counts, non_tie_counts, np.nan)),
        _replace_nan_with_none(medians),
        count_by_rater(is_check | is_instructed),
        count_by_rater((is_check | is_instructed) & is_failed),
        count_by_rater(is_instructed),
        count_by_rater(is_instructed & is_failed),
        count_by_rater(is_check & (y == 1)),
        count_by_rater(repeat_rows),
        count_by_rater(repeat_rows[is_consistent]),
        has_side_bias,
    )
    return list(map(RaterMetrics, *(column.tolist() for column in values), strict=True))


def _get_check_pass_mask(columns: VoteColumns) -> np.ndarray:
    """Return which votes pass if their trial is a check: the complement of raters.progress.FAILED_CHECK_FILTER."""
    return np.any(columns.y == 1, axis=0)


def _replace_nan_with_none(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.array(None), values)


def _match_repeats(columns: VoteColumns, y: np.ndarray, is_identical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the repeats of non-identical pairs, and whether each matches the rater's original vote."""
    repeat_rows = np.flatnonzero(columns.get_kind_mask(Trial.Kind.REPEAT) & ~is_identical)
    is_repeated_pair = np.isin(columns.pair_id, columns.pair_id[repeat_rows])
    original_rows = np.flatnonzero(columns.get_kind_mask(Trial.Kind.COUNTED) & is_repeated_pair)
    stride = int(columns.rater.max(initial=0)) + 1

    def get_keys(rows: np.ndarray) -> np.ndarray:
        return columns.pair_id[rows].astype(np.int64) * stride + columns.rater[rows]

    _, repeat_indices, original_indices = np.intersect1d(
        get_keys(repeat_rows), get_keys(original_rows), return_indices=True
    )
    repeat_rows = repeat_rows[repeat_indices]
    return repeat_rows, y[repeat_rows] == y[original_rows[original_indices]]
