"""The completion codes of a study that recruits on Prolific."""

from typing import get_args

from raters.models import new_code
from studies.spec.recruitment import Exit, Outcome
from studies.spec.schema import StudySpec


def add_completion_codes(spec: StudySpec, stored_spec: StudySpec | None) -> StudySpec:
    """If `spec` recruits on Prolific and has no code for "completed", give every outcome a code.

    The codes of `stored_spec` are kept, because Prolific may already have them.
    """
    recruitment = spec.recruitment
    if recruitment.via != "prolific" or recruitment.exits.get("completed", Exit()).code:
        return spec
    stored = stored_spec.recruitment if stored_spec and stored_spec.recruitment.via == "prolific" else None
    exits = dict(recruitment.exits)
    for outcome in get_args(Outcome):
        configured = exits.get(outcome, Exit())
        if code := configured.code or (stored.exits.get(outcome, Exit()).code if stored else new_code()):
            exits[outcome] = configured.model_copy(update={"code": code})
    return spec.model_copy(update={"recruitment": recruitment.model_copy(update={"exits": exits})})


def get_completion_codes(spec: StudySpec) -> dict[Outcome, str]:
    """Return each distinct code, under the first outcome that has it."""
    codes: dict[Outcome, str] = {}
    for outcome in get_args(Outcome):
        code = spec.recruitment.exits.get(outcome, Exit()).code
        if code and code not in codes.values():
            codes[outcome] = code
    return codes
