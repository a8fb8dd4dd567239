"""What a visitor who cannot rate is told: the state of the study, and their next step."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from django.utils.translation import gettext_lazy as _

from studies.spec.recruitment import Recruitment

if TYPE_CHECKING:
    from django.utils.functional import _StrOrPromise as LazyText


@dataclass(frozen=True)
class Notice:
    heading: LazyText
    text: LazyText
    # Empty if `text` already gives the next step.
    next_step: LazyText = ""
    status_code: int = 200
    icon: Literal["clock", "info", "check", "link", "screen"] = "info"
    # Whether the page polls, and continues to the study once the notice no longer applies.
    should_poll: bool = False


CLOSE_STEP = _("You can close this page.")
RETURN_STEP = _("Please return the study on your platform. You do not need a code for that.")
OPTIONAL_RETURN_STEP = _("If you do not want to wait, return the study on your platform and close this page.")

NOTICES = {
    "draft": Notice(
        _("This study has not started yet"),
        _("Please come back to this link a little later."),
        icon="clock",
        should_poll=True,
    ),
    "paused": Notice(
        _("This study is paused"),
        _("Thank you for coming. Please try this link again later."),
        icon="clock",
        should_poll=True,
    ),
    "closed": Notice(
        _("This study has ended"), _("Thank you for your interest. It needs no more answers."), CLOSE_STEP
    ),
    "full": Notice(
        _("This study is full"), _("Thank you for your interest. It has all the answers it needs."), CLOSE_STEP
    ),
    "reserved": Notice(
        _("All places are taken for now"),
        _("A place opens if someone does not finish. Leave this page open, and it will let you in if one does."),
        icon="clock",
        should_poll=True,
    ),
    "generating": Notice(
        _("The pictures are still being prepared"),
        _("Leave this page open. It goes on by itself as soon as they are ready."),
        icon="clock",
        should_poll=True,
    ),
    # Unlike "generating", this lasts until an admin retries a job or repairs an image.
    "held": Notice(
        _("This study is unavailable for now"),
        _("Some of its pictures are missing, and the researcher has to restore them."),
        _("Please try this link again later, or tell the person who sent it."),
        icon="clock",
        should_poll=True,
    ),
    # Only a study on a platform has a blocklist.
    "blocked": Notice(
        _("You cannot take part in this study"),
        _("You may have taken part in an earlier version. Please return the study on your platform. Thank you."),
        status_code=403,
    ),
    "incomplete_link": Notice(
        _("This link is incomplete"),
        _("Please open the whole link again, from your invitation or from the platform that sent you here."),
        status_code=400,
        icon="link",
    ),
    "too_many": Notice(
        _("Many people are joining from your network"),
        _("Please wait five minutes, then open the link again."),
        status_code=429,
        icon="clock",
    ),
    "unknown": Notice(
        _("This link does not lead to a study"),
        _("Please check that you have the whole link, or ask the person who sent it."),
        _("If a platform sent you here, return the study there."),
        status_code=404,
        icon="link",
    ),
    "withdrawn": Notice(
        _("Your answers have been erased"),
        _("You have been withdrawn from this study, and this link can no longer be used."),
        _("You can close this page. If you did not ask for this, please contact the researcher."),
        status_code=410,
        icon="check",
    ),
    "no_consent": Notice(_("You have chosen not to take part"), _("Nothing about you has been stored."), CLOSE_STEP),
    "incompatible_device": Notice(
        _("This screen is too small for this study"),
        _("The pictures must be shown large. You are welcome to open the link again on a larger screen."),
        icon="screen",
    ),
}


def _require_return(name: str, text: LazyText = "") -> Notice:
    """The page must not poll: it could admit a rater who has returned the study, and who would not be paid."""
    return replace(NOTICES[name], text=text or NOTICES[name].text, next_step=RETURN_STEP, should_poll=False)


_NOT_ENROLLING_TEXT = _("It is not taking participants at the moment. Thank you for coming.")
# A platform's rater holds a timed submission, so they cannot come back later.
PLATFORM_NOTICES = NOTICES | {
    **{name: _require_return(name) for name in ("closed", "full", "held", "no_consent")},
    **{name: _require_return(name, _NOT_ENROLLING_TEXT) for name in ("draft", "paused")},
    **{name: replace(NOTICES[name], next_step=OPTIONAL_RETURN_STEP) for name in ("reserved", "generating", "too_many")},
    **{
        name: replace(NOTICES[name], next_step=next_step)
        for name, next_step in {
            "incomplete_link": _("If that does not help, return the study on your platform."),
            "incompatible_device": _("If you have no larger screen, return the study on your platform."),
            "withdrawn": _(
                "If the study is still open on your platform, return it there. "
                "If you did not ask for this, please contact the researcher."
            ),
        }.items()
    },
}


def get_notice(name: str, recruitment: Recruitment | None) -> Notice:
    """`recruitment` is None if the link leads to no study."""
    return (PLATFORM_NOTICES if recruitment and recruitment.id_parameter_name else NOTICES)[name]
