"""The scores of each condition on the scenes that have each value of a tag."""

from dataclasses import dataclass, replace

import numpy as np

from analytics.stats.clusters import choose_clusters
from analytics.stats.subset_scores import SubsetScore, estimate_subset_scores
from analytics.votes.arrays import NO_TAG_VALUE, Votes

# A tag with more values identifies scenes rather than grouping them, and its table would be unreadable.
MAX_TAG_VALUE_COUNT = 30
# A condition with fewer votes on a tag's value gets no score for it.
MIN_CELL_VOTE_COUNT = 10


@dataclass(frozen=True)
class TagValueScores:
    value: str
    vote_count: int
    scene_group_count: int
    # By condition label. A condition with no votes on this value has no entry.
    scores: dict[str, SubsetScore]


@dataclass(frozen=True)
class TagScores:
    name: str
    values: list[TagValueScores]


def get_rated_tag_values(votes: Votes) -> dict[str, list[str]]:
    """Return the values of each tag that the scenes with votes have."""
    rated_scenes = np.flatnonzero(np.bincount(votes.scene))
    return {
        name: [tag.values[index] for index in np.unique(tag.value_indices[rated_scenes]) if index != NO_TAG_VALUE]
        for name, tag in votes.scene_tags.items()
    }


def get_grouping_tag_values(votes: Votes) -> dict[str, list[str]]:
    """Return the rated values of each tag that has from 2 to MAX_TAG_VALUE_COUNT of them."""
    return {
        name: values for name, values in get_rated_tag_values(votes).items() if 2 <= len(values) <= MAX_TAG_VALUE_COUNT
    }


def compute_tag_scores(votes: Votes) -> list[TagScores]:
    if not (values_by_tag := get_grouping_tag_values(votes)):
        return []
    labels, reference_index = [condition.label for condition in votes.get_conditions()], votes.get_reference_index()
    a, b = votes.get_condition_indices()

    def compute_value_scores(name: str, value: str) -> TagValueScores:
        rows = np.flatnonzero(votes.get_tag_mask(name, value))
        scene, scene_group = votes.scene[rows], None if votes.scene_group is None else votes.scene_group[rows]
        clusters = choose_clusters(scene, scene_group, has_fixed_scenes=votes.options.has_fixed_scenes)
        scores = estimate_subset_scores(a[rows], b[rows], votes.y[rows], votes.rater[rows], clusters, reference_index)
        group_count = int(np.count_nonzero(np.bincount(scene if scene_group is None else scene_group)))
        # A difference from the reference has no more support than the reference has.
        is_reference_sparse = any(
            score.condition_index == reference_index and score.vote_count < MIN_CELL_VOTE_COUNT for score in scores
        )
        scores_by_label = {
            labels[score.condition_index]: replace(score, bt=None, rank=None, margin=None)
            if score.vote_count < MIN_CELL_VOTE_COUNT or (score.is_anchored and is_reference_sparse)
            else score
            for score in scores
        }
        return TagValueScores(value, len(rows), group_count, scores_by_label)

    return [
        TagScores(name, [compute_value_scores(name, value) for value in values])
        for name, values in values_by_tag.items()
    ]
