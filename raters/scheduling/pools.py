"""Load each comparison's least-rated pairs, in at most three queries for any number of comparisons."""

import json
from collections.abc import Hashable, Iterable
from functools import partial
from typing import NamedTuple

from django.db import connection

from evolgan_core.db.queries import fetch_rows, format_ids
from raters.scheduling.assignment import Candidate, CandidatePool
from raters.scheduling.reservations import AVAILABLE_PAIR_SQL
from studies.models import Study

# Both queries read only the first entries of the index least_rated_pairs, whatever the number of pairs. Each returns
# one string. SQLite's driver releases the GIL for every value that it reads, and under load those thousands of thread
# switches would lengthen a transaction that blocks votes.
POOL_HEADS_SQL = f"""
    SELECT {{string_agg}}('[' || c.id || ',' || c.wave_id || ',' || c.family || ',' || c.pair_count || ',' || COALESCE((
        SELECT '[' || assignment_count || ',' || random_order || ']' FROM studies_pair
        WHERE comparison_id = c.id AND {AVAILABLE_PAIR_SQL} ORDER BY assignment_count, random_order LIMIT 1
    ), 'null') || ']', ',') FROM studies_comparison c WHERE c.study_id = %s
"""
CANDIDATES_SQL = f"""
    SELECT {{string_agg}}(c.id || ':' || COALESCE((
        SELECT {{string_agg}}(
            '[' || assignment_count || ',' || random_order || ',' || id || ',' || scene_id || ',' || side_imbalance
            || ']', ','
        ) FROM (
            SELECT assignment_count, random_order, id, scene_id, side_imbalance FROM studies_pair
            WHERE comparison_id = c.id AND {AVAILABLE_PAIR_SQL} ORDER BY assignment_count, random_order LIMIT %s
        ) AS head
    ), ''), ';') FROM studies_comparison c WHERE c.id IN ({{comparison_ids}})
"""


class _PoolHead(NamedTuple):
    comparison_id: int
    wave_id: int
    family: int
    pair_count: int
    # The assignment_count and random_order of the first available pair, or None if there is none.
    sort_key: list[int] | None


class _CandidateLoader:
    """Queries on demand, in two batches: the comparisons that a block probably needs, and all the others."""

    def __init__(self, study: Study, candidate_limit: int, all_ids: set[int], probable_ids: set[int]) -> None:
        self.study, self.candidate_limit = study, candidate_limit
        self.batches = (probable_ids, all_ids - probable_ids)
        # By comparison id. Most are never parsed.
        self.serialized_rows: dict[int, str] = {}

    def fetch_candidates(self, head: _PoolHead, only_below_target: bool) -> list[Candidate]:
        if head.sort_key is None:
            return []
        study, comparison_id, family = self.study, head.comparison_id, head.family
        if comparison_id not in self.serialized_rows:
            self._load_batch(next(batch for batch in self.batches if comparison_id in batch))
        target_count = study.ratings_per_pair
        return [
            Candidate(
                count, order, pair_id, comparison_id, get_overlap_key(study, family, scene_id, pair_id), imbalance
            )
            for count, order, pair_id, scene_id, imbalance in sorted(
                json.loads(f"[{self.serialized_rows[comparison_id]}]")
            )
            if count < target_count or not only_below_target
        ]

    def _load_batch(self, comparison_ids: set[int]) -> None:
        inlined_ids = format_ids(sorted(comparison_ids))
        for entry in _fetch_string(CANDIDATES_SQL, self.candidate_limit, comparison_ids=inlined_ids).split(";"):
            comparison_id, _, rows = entry.partition(":")
            self.serialized_rows[int(comparison_id)] = rows


def _fetch_string(template: str, parameter: int, **fragments: str) -> str:
    # SQLite has the name string_agg only from version 3.44.
    sql = template.format(string_agg="group_concat" if connection.vendor == "sqlite" else "string_agg", **fragments)
    return fetch_rows(sql, False, parameter)[0][0] or ""


def get_overlap_key(study: Study, family: int, scene_id: int, pair_id: int) -> Hashable:
    return pair_id if study.spec.rating.allow_repeated_pictures else (family, scene_id)


def load_pools(
    study: Study, generating_wave_ids: set[int], candidate_limit: int
) -> tuple[list[CandidatePool], list[CandidatePool]]:
    """Return the main pools, from waves that still need votes, and the anchor pools, from completed waves."""
    heads = list(map(_PoolHead._make, sorted(json.loads(f"[{_fetch_string(POOL_HEADS_SQL, study.pk)}]"))))
    target_count = study.ratings_per_pair
    incomplete_wave_ids = generating_wave_ids | {
        head.wave_id for head in heads if head.sort_key and head.sort_key[0] < target_count
    }
    main_heads = [head for head in heads if head.wave_id in incomplete_wave_ids or not incomplete_wave_ids]
    anchor_heads = [head for head in heads if incomplete_wave_ids and head.wave_id not in incomplete_wave_ids]
    probable_ids = _predict_used_ids(main_heads, candidate_limit) | _predict_used_ids(anchor_heads, candidate_limit)
    loader = _CandidateLoader(study, candidate_limit, {head.comparison_id for head in heads}, probable_ids)

    def build_pools(heads: Iterable[_PoolHead], only_below_target: bool) -> list[CandidatePool]:
        return [
            CandidatePool(
                head.comparison_id,
                head.pair_count,
                (head.sort_key[0], head.sort_key[1]) if head.sort_key else (0, 0),
                partial(loader.fetch_candidates, head, only_below_target),
            )
            for head in heads
        ]

    # During generation, a rater waits for new pairs rather than rate one that has reached its target.
    return build_pools(main_heads, bool(generating_wave_ids)), build_pools(anchor_heads, only_below_target=False)


def _predict_used_ids(heads: list[_PoolHead], candidate_limit: int) -> set[int]:
    """Return the ids of the least-rated comparisons, and of those so large that every block has a quota of them."""
    total_pair_count = sum(head.pair_count for head in heads)
    least_rated = sorted((head.sort_key, head.comparison_id) for head in heads if head.sort_key)[:candidate_limit]
    large_ids = {head.comparison_id for head in heads if head.pair_count * candidate_limit >= 2 * total_pair_count}
    return {comparison_id for _, comparison_id in least_rated} | large_ids
