"""The base class and the text types that every section of a study's schema uses."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from evolgan_core.errors import UserError


def _validate_slug(value: str) -> str:
    if not (value.isascii() and value.replace("-", "").replace("_", "").isalnum()):
        raise UserError("Use only letters, digits, - and _.")
    return value


Slug = Annotated[str, StringConstraints(min_length=1, max_length=50), AfterValidator(_validate_slug)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=50_000, pattern=r"^[^\x00]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
