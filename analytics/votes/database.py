"""Load a study's votes from the database into arrays. Call these functions inside a snapshot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np
from django.db import connection

from analytics.votes.arrays import (
    AnalysisOptions,
    ComparisonInfo,
    ConditionInfo,
    CriterionInfo,
    Votes,
    build_scene_tags,
)
from raters.counting import COUNTED_TRIAL_SQL
from raters.models import CriterionChoice, Trial
from studies.models import Comparison, Condition, Criterion, Stimulus, Study
from studies.scene_groups import get_scene_groups

FETCH_BATCH_SIZE = 2_000
TRIAL_KINDS = list(Trial.Kind.values)
# A choice's code is twice the outcome of the left image.
CHOICES_BY_CODE = (
    CriterionChoice.Choice.RIGHT.value,
    CriterionChoice.Choice.TIE.value,
    CriterionChoice.Choice.LEFT.value,
)
CHOICE_CODE_BITS = 2
# Every column is an integer, so that the rows can be read straight into one array.
VOTES_SQL_TEMPLATE = f"""
    SELECT v.id, b.rater_id, t.pair_id, COALESCE(v.response_ms, -1),
        CASE WHEN COALESCE(t.target_on_left, t.a_on_left) THEN 1 ELSE 0 END,
        CASE t.kind {" ".join(f"WHEN '{kind}' THEN {index}" for index, kind in enumerate(TRIAL_KINDS))} END,
        CASE WHEN {COUNTED_TRIAL_SQL} THEN 1 ELSE 0 END, {{packed_choices}}
    FROM raters_rater r
    JOIN raters_block b ON b.rater_id = r.id
    JOIN raters_trial t ON t.block_id = b.id
    JOIN raters_vote v ON v.trial_id = t.id {{choice_joins}}
"""
# A baseline has no scorer of its own, so the gain over it comes from the evolved stimulus's score and score0.
SCORE_GAIN_SQL = """
    CASE WHEN cb.is_baseline AND ca.dataset = cb.dataset THEN sa.score - sa.score0
         WHEN ca.is_baseline AND ca.dataset = cb.dataset THEN sb.score0 - sb.score
         WHEN ca.scorer = cb.scorer AND ca.scorer <> '' AND ca.dataset = cb.dataset THEN sa.score - sb.score END
"""
STIMULUS_JOINS_SQL = """
    JOIN studies_stimulus sa ON sa.id = p.a_id JOIN studies_condition ca ON ca.id = sa.condition_id
    JOIN studies_stimulus sb ON sb.id = p.b_id JOIN studies_condition cb ON cb.id = sb.condition_id
"""
PAIRS_SQL_TEMPLATE = """
    SELECT p.id, p.comparison_id, p.scene_id, w.number, p.identical, {score_gain}
    FROM studies_wave w JOIN studies_pair p ON p.wave_id = w.id {stimulus_joins}
    WHERE w.study_id = %s AND p.state = 'ready'
"""


def fetch_batches(sql: str, parameters: Sequence[Any]) -> Iterator[list[tuple]]:
    with connection.chunked_cursor() as cursor:
        cursor.execute(sql, parameters)
        while rows := cursor.fetchmany(FETCH_BATCH_SIZE):
            yield rows


def load_criteria(study: Study) -> list[Criterion]:
    return list(study.criteria.order_by("position"))


def get_default_criterion_index(criteria: Sequence[Criterion]) -> int:
    """Return the index of the criterion that results open on: the first primary one."""
    return next(index for index, criterion in enumerate(criteria) if criterion.is_primary)


def build_choice_sql(criteria: Sequence[Criterion]) -> dict[str, str]:
    """Return the SQL fragments `packed_choices` and `choice_joins`, for a query that aliases raters_vote as `v`.

    `packed_choices` holds the codes of a vote's choices in one integer, so that a query returns one row per vote for
    any number of criteria. It is NULL if a choice is missing.
    """
    terms, joins = [], []
    for index, criterion in enumerate(criteria):
        alias, shift = f"c{index}", CHOICE_CODE_BITS * index
        cases = " ".join(f"WHEN '{choice}' THEN {code << shift}" for code, choice in enumerate(CHOICES_BY_CODE))
        terms.append(f"CASE {alias}.choice {cases} END")
        joins.append(
            f"LEFT JOIN raters_criterionchoice {alias} "
            f"ON {alias}.vote_id = v.id AND {alias}.criterion_id = {criterion.pk:d}"
        )
    return {"packed_choices": " + ".join(terms), "choice_joins": " ".join(joins)}


def unpack_choice_code[Packed: (int, np.ndarray)](packed_choices: Packed, criterion_index: int) -> Packed:
    return (packed_choices >> CHOICE_CODE_BITS * criterion_index) & (2**CHOICE_CODE_BITS - 1)


def is_primary_comparison(study: Study, comparison: Comparison) -> bool:
    # The primary comparisons are fixed at opening. A draft and a leaderboard have no plan, so all are treated alike.
    return comparison.primary or study.state == Study.State.DRAFT or study.spec.is_leaderboard


@dataclass(frozen=True)
class VoteColumns:
    """The columns that need no join with the pairs. Each has one entry per vote of any kind, in the order cast."""

    # An index into the rater ids that the loader was given.
    rater: np.ndarray
    pair_id: np.ndarray
    # An index into TRIAL_KINDS.
    kind: np.ndarray
    is_counted: np.ndarray
    # For an instruction check, this column and `y` treat the instructed side as `a`.
    a_on_left: np.ndarray
    # One row per criterion: 1 if the pair's `a` won, 0 if its `b` won, 0.5 for a tie.
    y: np.ndarray
    response_ms: np.ndarray

    def get_kind_mask(self, kind: str) -> np.ndarray:
        return self.kind == TRIAL_KINDS.index(kind)


@dataclass(frozen=True)
class StudyVotes:
    """Every vote of a study, including those on control trials and those of excluded raters."""

    # In asking order.
    criteria: list[Criterion]
    # These two describe the same votes, and share their common arrays. `all_votes.y` is the first criterion's.
    all_votes: Votes
    columns: VoteColumns
    # One entry per rater, in the order of `all_votes.rater_names`.
    is_rater_excluded: np.ndarray
    rater_answers: list[dict[str, str]]

    def get_kind_mask(self, kind: str) -> np.ndarray:
        """Select the votes on trials of this `kind` by raters who are not excluded."""
        return self.columns.get_kind_mask(kind) & ~self.is_rater_excluded[self.columns.rater]

    def get_counted_votes(self, criterion_index: int = 0, include_excluded: bool = False) -> Votes:
        criterion = self.criteria[criterion_index]
        # As in a vote file, a single criterion is not named in the report.
        info = CriterionInfo(criterion.key, criterion.question, criterion.is_primary) if self.criteria[1:] else None
        votes = replace(self.all_votes, y=self.columns.y[criterion_index], criterion=info)
        mask = self.columns.get_kind_mask(Trial.Kind.COUNTED) if include_excluded else self.columns.is_counted
        return votes if mask.all() else votes.select_rows(mask)


def load_rater_votes(criteria: Sequence[Criterion], rater_ids: Sequence[int]) -> VoteColumns:
    """Load the votes of a few raters. `rater_ids` must not be empty."""
    placeholders = ", ".join(["%s"] * len(rater_ids))
    return _load_vote_columns(criteria, f"r.id IN ({placeholders})", rater_ids, rater_ids)


def load_votes(study: Study) -> StudyVotes:
    criteria = load_criteria(study)
    comparisons = {
        row.pk: ComparisonInfo(
            _build_condition_info(row.a), _build_condition_info(row.b), is_primary_comparison(study, row)
        )
        for row in study.comparisons.select_related("a", "b")
    }
    comparison_ids = sorted(comparisons, key=lambda pk: comparisons[pk].sort_key)
    raters = sorted(study.raters.values_list("pseudonym", "pk", "exclusion_reason", "answers"))
    scenes, scene_groups = sorted(study.scenes.values_list("key", "pk", "tags")), get_scene_groups(study)
    group_indices = {name: index for index, name in enumerate(sorted(set(scene_groups.values())))}
    group_by_scene = np.array([group_indices[scene_groups[key]] for key, _, _ in scenes], np.int32)

    columns = _load_vote_columns(criteria, "r.study_id = %s", [study.pk], [pk for _, pk, *_ in raters])
    pairs = np.fromiter(chain.from_iterable(fetch_batches(_build_pairs_sql(study), [study.pk])), np.dtype((float, 6)))
    pair_ids, pair_comparison_ids, pair_scene_ids, pair_waves, pair_is_identical, pair_gains = pairs.T
    pair_index = _find_indices(pair_ids.astype(np.int32), columns.pair_id)
    scene = _find_indices([pk for _, pk, _ in scenes], pair_scene_ids)[pair_index]

    all_votes = Votes(
        comparisons=[comparisons[pk] for pk in comparison_ids],
        rater_names=[pseudonym for pseudonym, *_ in raters],
        comparison=_find_indices(comparison_ids, pair_comparison_ids)[pair_index],
        rater=columns.rater,
        scene=scene,
        scene_group=group_by_scene[scene] if len(group_indices) < len(scenes) else None,
        y=columns.y[0],
        family_size=sum(comparison.is_primary for comparison in comparisons.values()),
        a_on_left=columns.a_on_left,
        is_identical=pair_is_identical.astype(bool)[pair_index],
        wave=pair_waves.astype(np.int16)[pair_index],
        response_ms=columns.response_ms,
        score_gain=pair_gains.astype(np.float32)[pair_index],
        scene_tags=build_scene_tags([tags for _, _, tags in scenes]),
        options=AnalysisOptions(**study.spec.analysis.model_dump()),
    )
    is_rater_excluded = np.array([bool(exclusion_reason) for _, _, exclusion_reason, _ in raters], bool)
    return StudyVotes(criteria, all_votes, columns, is_rater_excluded, [answers for *_, answers in raters])


def _build_pairs_sql(study: Study) -> str:
    """The joins take most of the query's time, and without a stimulus that has a score, every gain is NULL."""
    if Stimulus.objects.filter(wave__study=study, score__isnull=False).exists():
        return PAIRS_SQL_TEMPLATE.format(score_gain=SCORE_GAIN_SQL, stimulus_joins=STIMULUS_JOINS_SQL)
    return PAIRS_SQL_TEMPLATE.format(score_gain="NULL", stimulus_joins="")


def _load_vote_columns(
    criteria: Sequence[Criterion], where_sql: str, parameters: Sequence[int], rater_ids: Sequence[int]
) -> VoteColumns:
    sql = f"{VOTES_SQL_TEMPLATE.format(**build_choice_sql(criteria))} WHERE {where_sql}"
    values = chain.from_iterable(chain.from_iterable(fetch_batches(sql, parameters)))
    table = np.fromiter(values, np.int32).reshape(-1, 8)
    order = np.argsort(table[:, 0])
    rater_id, pair_id, response_ms, packed_choices = (table[order, column] for column in (1, 2, 3, 7))
    a_on_left, kind, is_counted = (table[:, column].astype(np.int8)[order] for column in (4, 5, 6))
    del table, order
    doubled_left_y = np.array([unpack_choice_code(packed_choices, index) for index in range(len(criteria))], np.int8)
    return VoteColumns(
        rater=_find_indices(rater_ids, rater_id),
        pair_id=pair_id,
        kind=kind,
        is_counted=is_counted.astype(bool),
        a_on_left=a_on_left.astype(bool),
        y=np.where(a_on_left, doubled_left_y, 2 - doubled_left_y).astype(np.float32) / 2,
        response_ms=np.where(response_ms < 0, np.float32("nan"), response_ms.astype(np.float32)),
    )


def _build_condition_info(condition: Condition) -> ConditionInfo:
    return ConditionInfo(**{field.name: getattr(condition, field.name) for field in fields(ConditionInfo)})


def _find_indices(ids: Sequence[int] | np.ndarray, requested_ids: np.ndarray) -> np.ndarray:
    """Return the index in `ids` of each of `requested_ids`."""
    order = np.argsort(ids).astype(np.int32)
    return order[np.searchsorted(np.asarray(ids, requested_ids.dtype)[order], requested_ids)]
