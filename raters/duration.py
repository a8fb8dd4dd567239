"""The time that a rater needs for one block, as the entry page and the study form state it."""

import math
from dataclasses import dataclass

from evolgan_core.db.queries import fetch_rows
from studies.spec.schema import StudySpec

# The assumed time to answer one criterion of a trial, and to read the instructions.
DEFAULT_SECONDS_PER_CHOICE, READING_SECONDS = 4.0, 45
# DEFAULT_SECONDS_PER_CHOICE is used until this installation has MIN_TIMED_VOTES response times.
MIN_TIMED_VOTES, MAX_TIMED_VOTES = 100, 2000
# Computed in the database, because every visitor's entry page needs it. A vote has one choice for each criterion.
MEDIAN_CHOICE_MS_SQL = """
    SELECT AVG(choice_ms) FROM (
        SELECT choice_ms, ROW_NUMBER() OVER (ORDER BY choice_ms) AS sort_index, COUNT(*) OVER () AS vote_count FROM (
            SELECT CAST(v.response_ms AS DOUBLE PRECISION)
                / (SELECT COUNT(*) FROM raters_criterionchoice c WHERE c.vote_id = v.id) AS choice_ms
            FROM raters_vote v WHERE v.response_ms IS NOT NULL ORDER BY v.id DESC LIMIT %s
        ) AS latest
    ) AS ranked WHERE vote_count >= %s AND sort_index IN ((vote_count + 1) / 2, (vote_count + 2) / 2)
"""


@dataclass(frozen=True)
class BlockDuration:
    seconds: float
    seconds_per_trial: float
    # False if `seconds_per_trial` rests on DEFAULT_SECONDS_PER_CHOICE.
    is_measured: bool

    @property
    def minutes(self) -> int:
        """Rounded up, because a platform's rater is paid by this figure."""
        return math.ceil(self.seconds / 60)


def estimate_block_duration(spec: StudySpec, trial_count: int) -> BlockDuration:
    """`trial_count` includes practice trials, attention checks and repeats."""
    measured_seconds = _get_median_choice_seconds()
    choice_seconds = DEFAULT_SECONDS_PER_CHOICE if measured_seconds is None else measured_seconds
    seconds_per_trial = len(spec.get_criteria()) * choice_seconds + spec.rating.pause_ms / 1000
    seconds = READING_SECONDS + trial_count * seconds_per_trial
    return BlockDuration(seconds, seconds_per_trial, is_measured=measured_seconds is not None)


def _get_median_choice_seconds() -> float | None:
    """Return the median time per criterion of the latest votes in any study, or None if there are too few."""
    [(median_ms,)] = fetch_rows(MEDIAN_CHOICE_MS_SQL, MAX_TIMED_VOTES, MIN_TIMED_VOTES)
    return None if median_ms is None else median_ms / 1000
