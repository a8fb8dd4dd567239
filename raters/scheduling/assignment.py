"""Choose a rater's pairs and their sides. This module runs no queries: each pool fetches its candidates on demand."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import NamedTuple


class Candidate(NamedTuple):
    # The first two fields are the sort key.
    assignment_count: int
    random_order: int
    pair_id: int
    comparison_id: int
    # Pairs with the same key may share an image, so a rater gets at most one of them.
    overlap_key: Hashable
    # Assignments with `a` on the left, minus those with `a` on the right.
    side_imbalance: int


@dataclass
class CandidatePool:
    """One comparison's ready pairs, in ascending order of assignment count."""

    comparison_id: int
    weight: int
    # The assignment_count and random_order of the first pair.
    head_sort_key: tuple[int, int]
    fetch_candidates: Callable[[], list[Candidate]]

    @cached_property
    def candidates(self) -> list[Candidate]:
        return self.fetch_candidates()

    def limit_to(self, assignment_count: int) -> CandidatePool:
        """Return a pool of the candidates that have fewer than `assignment_count` assignments."""
        return replace(
            self,
            fetch_candidates=lambda: [item for item in self.candidates if item.assignment_count < assignment_count],
        )


@dataclass
class AssignmentState:
    """The pairs and sides assigned to one rater so far."""

    random: Random
    # The rater's number of counted trials at the end of the current block.
    target_trial_count: int = 0
    seen_keys: set[Hashable] = field(default_factory=set)
    # Counted trials by (comparison_id, a_on_left), and by a_on_left alone.
    comparison_side_counts: Counter[tuple[int, bool]] = field(default_factory=Counter)
    side_counts: Counter[bool] = field(default_factory=Counter)

    def record_trial(self, comparison_id: int, a_on_left: bool) -> None:
        self.comparison_side_counts[comparison_id, a_on_left] += 1
        self.side_counts[a_on_left] += 1

    def count_trials(self, comparison_id: int) -> int:
        return self.comparison_side_counts[comparison_id, True] + self.comparison_side_counts[comparison_id, False]

    def select_balanced(self, pools: Sequence[CandidatePool], trial_count: int, limit: int) -> list[Candidate]:
        """Select up to `limit` least-rated pairs, so that each pool gets its share of `trial_count` to within one."""
        total_weight = sum(pool.weight for pool in pools)
        quotas = {pool.comparison_id: trial_count * pool.weight / total_weight for pool in pools}
        counts = Counter({comparison_id: self.count_trials(comparison_id) for comparison_id in quotas})
        # The number of comparisons that may still round their quota up.
        remainder = trial_count - sum(max(int(quota), counts[comparison_id]) for comparison_id, quota in quotas.items())
        comparison_side_counts, side_counts = self.comparison_side_counts.copy(), self.side_counts.copy()
        selected: list[Candidate] = []

        def has_capacity(comparison_id: int) -> bool:
            count, quota = counts[comparison_id], quotas[comparison_id]
            return len(selected) < limit and (count < int(quota) or (count < quota and remainder > 0))

        # The strict pass leaves a pair to the next rater if it needs a side whose quota this rater has reached.
        for is_strict in (True, False):
            for candidate in self._iter_least_rated(pools, has_capacity):
                comparison_id, a_on_left = candidate.comparison_id, candidate.side_imbalance < 0
                if candidate.side_imbalance:
                    is_side_full = (
                        comparison_side_counts[comparison_id, a_on_left] >= quotas[comparison_id] / 2
                        or side_counts[a_on_left] >= self.target_trial_count / 2
                    )
                    if is_strict and is_side_full and selected:
                        continue
                    comparison_side_counts[comparison_id, a_on_left] += 1
                    side_counts[a_on_left] += 1
                remainder -= counts[comparison_id] >= int(quotas[comparison_id])
                counts[comparison_id] += 1
                selected.append(candidate)
                self.seen_keys.add(candidate.overlap_key)
        return selected

    def select_least_rated(self, pools: Sequence[CandidatePool], limit: int) -> list[Candidate]:
        """Select up to `limit` least-rated pairs, regardless of the balance between pools."""
        selected: list[Candidate] = []
        for candidate in self._iter_least_rated(pools, lambda _: len(selected) < limit):
            selected.append(candidate)
            self.seen_keys.add(candidate.overlap_key)
        return selected

    def _iter_least_rated(
        self, pools: Sequence[CandidatePool], has_capacity: Callable[[int], bool]
    ) -> Iterator[Candidate]:
        """Merge the pools' unseen candidates. A pool is fetched only if it reaches the heap's top with capacity."""
        heap = [(pool.head_sort_key, pool_index, 0) for pool_index, pool in enumerate(pools)]
        heapq.heapify(heap)
        while heap:
            _, pool_index, index = heapq.heappop(heap)
            if not has_capacity(pools[pool_index].comparison_id):
                continue
            candidates = pools[pool_index].candidates
            if index + 1 < len(candidates):
                heapq.heappush(heap, (candidates[index + 1][:2], pool_index, index + 1))
            if index < len(candidates) and candidates[index].overlap_key not in self.seen_keys:
                yield candidates[index]

    def choose_sides(self, candidates: Iterable[Candidate]) -> dict[int, bool]:
        """Return `a_on_left` by pair id.

        The rater's overall balance is exact. Subject to that, an imbalanced pair gets the side that it has had less
        often, and a balanced pair gets the side that the rater has had less often in its comparison.
        """
        a_on_left_by_pair = {}
        side_counts, comparison_side_counts = self.side_counts, self.comparison_side_counts
        for candidate in sorted(candidates, key=lambda item: (-abs(item.side_imbalance), self.random.random())):
            comparison_id = candidate.comparison_id
            imbalance = (
                candidate.side_imbalance
                or comparison_side_counts[comparison_id, True] - comparison_side_counts[comparison_id, False]
                or side_counts[True] - side_counts[False]
                or self.random.choice((-1, 1))
            )
            a_on_left = imbalance < 0
            if side_counts[a_on_left] >= math.ceil(self.target_trial_count / 2):
                a_on_left = not a_on_left
            self.record_trial(comparison_id, a_on_left)
            a_on_left_by_pair[candidate.pair_id] = a_on_left
        return a_on_left_by_pair
