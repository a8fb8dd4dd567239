"""The schema of a study's [recruitment] section: how raters arrive, and the codes and URLs with which they leave."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from evolgan_core.errors import UserError
from studies.spec.fields import Line, Section, Slug

# Replaces the exits' codes and URLs in a pack or an export, because anyone could claim payment with them.
WITHHELD = "withheld.invalid"
Outcome = Literal["completed", "failed_checks", "no_consent", "incompatible_device"]
NON_PLATFORM_CHANNELS = ("open", "invitation")
PLATFORM_PARAMETERS = {"prolific": "PROLIFIC_PID", "sona": "survey_code", "connect": "participantId"}


class Exit(Section):
    code: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] = ""
    url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""

    @property
    def is_withheld(self) -> bool:
        return WITHHELD in self.code + self.url

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise UserError("Use a complete URL, starting with https://.")
        return url


class Recruitment(Section):
    via: Literal["open", "invitation", "prolific", "sona", "connect", "platform"] = "open"
    id_parameter: Slug | None = None
    blocklist: list[Line] = Field([], max_length=100_000)
    # The time without a vote or any other input after which a rater's unanswered pairs are released.
    reservation_minutes: int = Field(3, ge=1, le=7 * 24 * 60)
    # Per five minutes. The default admits a large class that shares one IP address.
    enrolments_per_address: int = Field(150, ge=1)
    # Prolific allows a rejection only from the second failed check on.
    max_failed_checks: int = Field(1, ge=0)
    exits: dict[Outcome, Exit] = {}

    @property
    def id_parameter_name(self) -> str | None:
        """The query parameter that carries the participant's id. None unless a platform recruits the raters."""
        return self.id_parameter or PLATFORM_PARAMETERS.get(self.via)

    @property
    def accepts_only_instruction_checks(self) -> bool:
        """Prolific does not accept a check without an explicit instruction as a reason to reject a submission."""
        return self.via == "prolific"

    @property
    def has_withheld_exits(self) -> bool:
        return any(exit.is_withheld for exit in self.exits.values())

    def withhold_exits(self) -> dict[str, dict[str, str]]:
        """Return `exits` with placeholders that still pass `_validate_platform_settings`."""
        return {
            outcome: {
                "code": exit.code and f"{WITHHELD}/{outcome}",
                "url": exit.url and f"https://{WITHHELD}/{outcome}?id={{id}}",
            }
            for outcome, exit in self.exits.items()
        }

    @model_validator(mode="after")
    def _validate_platform_settings(self) -> Self:
        uses_platform = self.via not in NON_PLATFORM_CHANNELS
        if not uses_platform and (self.id_parameter or self.blocklist):
            raise UserError(
                "An id parameter and a blocklist need a platform, such as Prolific.", path=("via",), code="conflict"
            )
        if uses_platform and not self.id_parameter_name:
            raise UserError(
                "Give the name of the participant's id in the platform's link.",
                path=("id_parameter",),
                code="required_by_setting",
            )
        completed = self.exits.get("completed", Exit())
        if self.via == "sona" and "{id}" not in completed.url:
            raise UserError(
                "SONA needs its credit URL, ending in survey_code={id}.",
                path=("exits", "completed", "url"),
                code="invalid" if completed.url else "required_by_setting",
            )
        for outcome in ("no_consent", "incompatible_device"):
            early_exit = self.exits.get(outcome, Exit())
            has_same_code = early_exit.code and early_exit.code == completed.code
            if early_exit != Exit() and (early_exit == completed or has_same_code):
                raise UserError(
                    "This is shown before any rating, so it must differ from the one for completing.",
                    path=("exits", outcome, "code" if early_exit.code else "url"),
                    code="conflict",
                )
        return self
