"""Read the votes that a scorer is trained on from a vote file, and find the images that they compare."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from analytics.image_votes import PairImage
from analytics.training_votes import build_training_votes, choose_criterion
from analytics.votes.arrays import AnalysisOptions, CriterionInfo, Votes
from analytics.votes.conversion import convert_rows
from analytics.votes.options import VoteTableOptions
from analytics.votes.reading import open_vote_table, read_vote_rows
from analytics.votes.rows import VoteRows
from evolgan_core.errors import UserError
from generation.scorer_training.votes import TrainingVotes, VoteSource, check_training_size
from studies.images.scene_names import NameLayout, classify_names, get_stems
from studies.images.vote_images import VoteImages

# The form of `raters.models.new_pseudonym`.
PSEUDONYM_PATTERN = re.compile(r"r[0-9a-f]{10}")


def load_file_votes(
    path: Path,
    options: VoteTableOptions,
    criterion_key: str | None,
    images: VoteImages,
    on_progress: Callable[[float], None],
) -> tuple[TrainingVotes, VoteSource]:
    """`on_progress` takes the fraction of the images that have been read."""
    rows = read_vote_rows(open_vote_table(path, options), options)
    if not len(rows.outcomes):
        raise UserError(f"{path} has no votes.", code="too_few_votes")
    if "scene" not in rows.roles:
        message = f"{path} has no column of scenes, which name the images of each vote. Give the column."
        raise UserError(message, path=("--scene",), code="missing_column")
    votes, criterion_key = _select_criterion(rows, criterion_key)

    scene_names = list(rows.frame[rows.roles["scene"]].cat.categories)
    labels = [condition.label for condition in votes.get_conditions()]
    keys = np.stack(votes.get_condition_indices()).astype(np.int64) * len(scene_names) + votes.scene
    unique_keys, image_indices = np.unique(keys, return_inverse=True)
    check_training_size(len(votes), len(unique_keys))
    names = [(labels[key // len(scene_names)], scene_names[key % len(scene_names)]) for key in unique_keys.tolist()]
    digests = images.compute_digests(names, on_progress)
    training_votes = build_training_votes(
        [PairImage(digest, label) for digest, (label, _) in zip(digests, names, strict=True)],
        image_indices,
        votes.rater,
        votes.scene,
        _get_scene_groups(votes, scene_names),
        votes.y,
        images.read_pixels,
    )
    pseudonyms = list(filter(PSEUDONYM_PATTERN.fullmatch, votes.rater_names))
    return training_votes, VoteSource(
        study="", file=path.name, criterion=criterion_key, question="", rater_pseudonyms=pseudonyms
    )


def _select_criterion(rows: VoteRows, key: str | None) -> tuple[Votes, str]:
    """Return the criterion's votes and its key, which is empty if the file has no criterion column."""
    votes_by_criterion = convert_rows(rows, AnalysisOptions())[None]
    only_key = rows.frame[rows.roles["criterion"]].iloc[0] if "criterion" in rows.roles else ""
    criteria = [votes.criterion or CriterionInfo(only_key) for votes in votes_by_criterion]
    index = choose_criterion(criteria, key)
    return votes_by_criterion[index], criteria[index].key


def _get_scene_groups(votes: Votes, scene_names: list[str]) -> np.ndarray | None:
    """If the file groups no scenes, names such as cat_0 and cat_1 are samples of one prompt, as in a study."""
    if votes.scene_group is not None or classify_names(scene_names) != NameLayout.SAMPLES:
        return votes.scene_group
    stems = get_stems(scene_names)
    return np.unique([stems[name] for name in scene_names], return_inverse=True)[1][votes.scene]
