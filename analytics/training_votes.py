"""Select the votes that a scorer is trained on: those of one criterion, on pairs of two different images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from analytics.image_votes import PairImage, load_image_votes
from analytics.stats.clusters import choose_clusters, count_distinct
from evolgan_core.db.snapshot import open_snapshot
from evolgan_core.errors import UserError
from evolgan_core.formatting import format_list
from generation.scorer_training.features import PixelReader, read_stored_pixels
from generation.scorer_training.votes import TrainingVotes, VoteSource, check_training_size
from studies.models import Study

# Bounds the number of shared images that are decoded to find blank ones.
MAX_INSPECTED_IMAGE_COUNT = 20


class CriterionOption(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def is_primary(self) -> bool: ...


def choose_criterion(criteria: Sequence[CriterionOption], key: str | None) -> int:
    """Return the index of the criterion `key`. If `key` is None, there must be only one primary criterion."""
    keys = [criterion.key for criterion in criteria]
    if key is None:
        primary_keys = [criterion.key for criterion in criteria if criterion.is_primary]
        if len(primary_keys) != 1:
            message = f"A scorer learns one criterion, and the votes have {format_list(keys)}. Choose one."
            raise UserError(message, path=("criterion",), code="criterion_required")
        key = primary_keys[0]
    if key not in keys:
        advice = f"Choose from {', '.join(keys)}." if any(keys) else "They name none, so omit it."
        raise UserError(f"The votes have no criterion {key!r}. {advice}", path=("criterion",), code="unknown_criterion")
    return keys.index(key)


def build_training_votes(
    images: Sequence[PairImage],
    image_indices: np.ndarray,
    rater: np.ndarray,
    scene: np.ndarray,
    scene_group: np.ndarray | None,
    y: np.ndarray,
    read_pixels: PixelReader,
) -> TrainingVotes:
    """The two rows of `image_indices` are each vote's `a` and `b`, as indices into `images`."""
    digests, digest_indices = np.unique(np.array([image.digest for image in images], "S64"), return_inverse=True)
    _, condition_indices = np.unique([image.condition for image in images], return_inverse=True)
    (a, b), (a_condition, b_condition) = digest_indices[image_indices], condition_indices[image_indices]
    groups = choose_clusters(scene, scene_group) if len(y) else scene
    votes = TrainingVotes(digests, a, b, a_condition, b_condition, rater, groups, y).select_rows(a != b)
    check_training_size(len(votes.y), len(votes.digests))
    return _separate_blank_images(votes, read_pixels)


def _separate_blank_images(votes: TrainingVotes, read_pixels: PixelReader) -> TrainingVotes:
    """Give each scene group its own copy of a shared image of one colour, such as a safety filter's black output.

    Groups that share an image are held out together. A blank image shows nothing of a scene and recurs in new ones,
    so it must not join unrelated groups: no model that is tested on it would ever have seen one.
    """
    images, groups = np.concatenate([votes.a, votes.b]), np.tile(votes.scene_group, 2)
    group_counts = count_distinct(groups, images)
    most_shared_indices = np.argsort(-group_counts, kind="stable")[:MAX_INSPECTED_IMAGE_COUNT]
    is_blank = np.zeros(len(votes.digests), bool)
    for index in most_shared_indices[group_counts[most_shared_indices] > 1]:
        pixels = read_pixels(votes.digests[index].decode())
        is_blank[index] = (pixels == pixels[0, 0]).all()
    if not is_blank.any():
        return votes
    copies, indices = np.unique([images, groups * is_blank[images]], axis=1, return_inverse=True)
    a, b = indices.reshape(2, -1)
    return replace(votes, digests=votes.digests[copies[0]], a=a, b=b)


def load_study_votes(study_id: int, criterion_key: str | None) -> tuple[TrainingVotes, VoteSource]:
    """Return the votes that the study's results count. A sealed study raises UserError."""
    with open_snapshot():
        if (study := Study.objects.filter(pk=study_id).first()) is None:
            raise UserError("The study was deleted.", code="not_found")
        votes = load_image_votes(study)
    criterion_index = choose_criterion(votes.criteria, criterion_key)
    pair_ids, pair_index = np.unique(votes.pair_id, return_inverse=True)
    pairs = [votes.pairs[pair_id] for pair_id in pair_ids.tolist()]
    _, scene = np.unique([pair.scene.key for pair in pairs], return_inverse=True)
    _, scene_group = np.unique([pair.scene.group for pair in pairs], return_inverse=True)
    training_votes = build_training_votes(
        [image for pair in pairs for image in (pair.a, pair.b)],
        np.stack([2 * pair_index, 2 * pair_index + 1]),
        votes.rater,
        scene[pair_index],
        scene_group[pair_index],
        votes.y[criterion_index],
        read_stored_pixels,
    )
    criterion = votes.criteria[criterion_index]
    return training_votes, VoteSource(
        study=study.slug, file="", criterion=criterion.key, question=criterion.text, rater_pseudonyms=votes.rater_names
    )
