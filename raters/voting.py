"""Store a vote: one indexed read and one transaction, committed before the response."""

import hmac
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from django.db import IntegrityError, connection
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from evolgan_core.db.queries import force_key_lookups
from evolgan_core.db.write_queue import Statement, execute_in_group_commit
from raters.models import Block, CriterionChoice
from raters.scheduling.reservations import renew_reservation

# Raw SQL, because the ORM takes longer to build these statements than the database takes to run them.
FIND_TRIAL_SQL = """
    SELECT t.id, r.token, b.id, b.state, s.id, s.state,
        (SELECT COUNT(*) FROM studies_criterion c WHERE c.study_id = s.id),
        -- A definition can be large, so it is parsed only for a vote with a tie.
        CASE WHEN %s THEN s.definition -> 'rating' -> 'allow_ties' = 'true' END
    FROM raters_trial t
    JOIN raters_block b ON b.id = t.block_id
    JOIN raters_rater r ON r.id = b.rater_id
    JOIN studies_study s ON s.id = r.study_id
    WHERE t.token = %s
"""
INSERT_VOTE_SQL = """
    INSERT INTO raters_vote (trial_id, response_ms, viewport_width, viewport_height, scale, layout, late, cast_at)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT (trial_id) DO NOTHING
"""
INSERT_CHOICES_SQL = """
    INSERT INTO raters_criterionchoice (vote_id, criterion_id, choice)
    SELECT v.id, c.id, CASE c.position {cases} END FROM raters_vote v, studies_criterion c
    WHERE v.trial_id = %s AND c.study_id = %s
"""


def _discard_if_invalid(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Replace an invalid measurement with None, so that its vote is still stored."""
    try:
        return validate(value)
    except ValidationError:
        return None


OptionalInteger = Annotated[int | None, Field(ge=0, lt=2**31), WrapValidator(_discard_if_invalid)]


class VotePayload(BaseModel):
    """The JSON that a browser posts. Pending votes in raters' localStorage have these keys too."""

    trial: str = Field(pattern=r"^[\x21-\x7e]{1,64}$")
    # One for each criterion, in asking order.
    choices: list[Literal["left", "right", "tie"]]
    ms: OptionalInteger = None
    width: OptionalInteger = None
    height: OptionalInteger = None
    scale: Annotated[float | None, Field(gt=0, lt=10_000), WrapValidator(_discard_if_invalid)] = None
    layout: Annotated[Literal["side-by-side", "stacked"] | None, WrapValidator(_discard_if_invalid)] = None

    @model_validator(mode="before")
    @classmethod
    def _expand_single_choice(cls, data: Any) -> Any:
        """`choice` is a list of one. The pages of release 0.2.0 post it, and their pending votes outlive an upgrade."""
        if not (isinstance(data, dict) and "choice" in data):
            return data
        if "choices" in data:
            raise ValueError("A vote has either choice or choices.")
        return {**data, "choices": [data["choice"]]}


class VoteRejectedError(Exception):
    """A permanent rejection: retrying the same vote cannot succeed."""

    def __init__(self, status_code: int, message: str) -> None:
        super().__init__(message)
        self.status_code = status_code


def cast_vote(rater_token: str, payload: VotePayload) -> None:
    """Store a vote. This is idempotent: resending a stored vote succeeds and changes nothing."""
    has_tie = "tie" in payload.choices
    with connection.cursor() as cursor:
        cursor.execute(force_key_lookups(FIND_TRIAL_SQL), [has_tie, payload.trial])
        row = cursor.fetchone()
    if row is None:
        raise VoteRejectedError(404, "There is no such trial.")
    trial_id, owner_token, block_id, block_state, study_id, study_state, criterion_count, allows_ties = row
    if not hmac.compare_digest(owner_token, rater_token):
        raise VoteRejectedError(403, "This trial belongs to another rater.")
    if len(payload.choices) != criterion_count:
        raise VoteRejectedError(
            400, f"A vote needs one choice per question: {criterion_count}, not {len(payload.choices)}."
        )
    if has_tie and not allows_ties:
        raise VoteRejectedError(400, "This study needs a choice of left or right.")

    is_expired = block_state == Block.State.EXPIRED
    is_late = is_expired or study_state != "open"
    measurements = (payload.ms, payload.width, payload.height, payload.scale, payload.layout or "")
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    try:
        is_inserted = execute_in_group_commit(
            (INSERT_VOTE_SQL, [trial_id, *measurements, is_late, now]),
            _build_choices_statement(study_id, trial_id, payload.choices),
        )
    except IntegrityError:
        raise VoteRejectedError(404, "This rater has been withdrawn.") from None

    if not is_inserted and _load_choices(trial_id) != payload.choices:
        raise VoteRejectedError(409, "This trial already has a different answer, which stands.")
    if is_expired:
        renew_reservation(Block.objects.get(pk=block_id))


def _build_choices_statement(study_id: int, trial_id: int, choices: Sequence[str]) -> Statement:
    cases = " ".join(f"WHEN {position} THEN %s" for position in range(len(choices)))
    return INSERT_CHOICES_SQL.format(cases=cases), [*choices, trial_id, study_id]


def _load_choices(trial_id: int) -> list[str]:
    choices = CriterionChoice.objects.filter(vote__trial=trial_id).order_by("criterion__position")
    return list(choices.values_list("choice", flat=True))
