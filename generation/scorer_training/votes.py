"""The votes that a scorer is trained on, in a form that a worker can read without the raters' tables."""

import hashlib
import io
from dataclasses import dataclass, replace
from typing import IO, Self, TypedDict

import numpy as np

from evolgan_core.errors import UserError
from generation.engine.scorers.fitting import assign_folds

MAX_IMAGE_COUNT = 50_000
MAX_VOTE_COUNT = 2_000_000


class VoteSource(TypedDict):
    # One of these two is empty: the study's slug, or the name of the vote file.
    study: str
    file: str
    # The key and the text of the criterion. A vote file may have neither.
    criterion: str
    question: str
    # Only names that a study gave. Those of another tool's vote file may identify people.
    rater_pseudonyms: list[str]


@dataclass(frozen=True)
class TrainingVotes:
    """One criterion's votes. Each array but `digests` has one entry per vote, and the images of a vote differ."""

    # The pixel digests of the images, which `a` and `b` index.
    digests: np.ndarray
    a: np.ndarray
    b: np.ndarray
    a_condition: np.ndarray
    b_condition: np.ndarray
    rater: np.ndarray
    # The unit that is held out whole. It is the scene if all scenes are in one group.
    scene_group: np.ndarray
    # 1 if `a` won, 0 if `b` won, 0.5 for a tie.
    y: np.ndarray

    @classmethod
    def from_file(cls, file: IO[bytes]) -> Self:
        with np.load(io.BytesIO(file.read())) as arrays:
            return cls(**arrays)

    def encode_arrays(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **vars(self))
        return buffer.getvalue()

    def compute_digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in vars(self).values())).hexdigest()

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the votes that `mask` selects, with only the images that they compare."""
        selected = replace(self, **{name: array[mask] for name, array in vars(self).items() if name != "digests"})
        image_indices, (a, b) = np.unique([selected.a, selected.b], return_inverse=True)
        return replace(selected, digests=self.digests[image_indices], a=a, b=b)

    def remove_ties(self) -> Self:
        return self.select_rows(self.y != 0.5)

    def order_by_outcome(self, a_values: np.ndarray, b_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the winners' values and the losers' values. There must be no ties."""
        return np.where(self.y == 1, a_values, b_values), np.where(self.y == 1, b_values, a_values)

    def assign_folds(self) -> np.ndarray:
        """Return each vote's fold, or raise UserError if there are too few votes or scene groups."""
        return assign_folds(self.a, self.b, self.scene_group)


def check_training_size(vote_count: int, image_count: int) -> None:
    for count, max_count, noun in ((vote_count, MAX_VOTE_COUNT, "votes"), (image_count, MAX_IMAGE_COUNT, "images")):
        if count > max_count:
            message = f"A scorer is trained on at most {max_count:,} {noun}, and there are {count:,}."
            raise UserError(message, code=f"too_many_{noun}")
