"""Identify a visitor, enrol them as a rater, and start their further blocks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from django.db import transaction

from evolgan_core.db.queries import fetch_instance
from evolgan_core.db.write_queue import acquire_long_write_lock
from raters.models import Block, Consent, Rater, Withdrawal, hash_token
from raters.scheduling.blocks import can_assign_pair, start_block
from raters.scheduling.missing_images import restore_repaired_pairs
from raters.scheduling.reservations import get_enrolment_status
from studies.lifecycle import lock_study
from studies.models import Study, new_token

# Does not match a placeholder that the platform left unsubstituted, such as {{%PROLIFIC_PID%}}.
PLATFORM_ID_PATTERN = re.compile(r"[\w.@+:-]{1,128}", re.ASCII)
TOKEN_PATTERN = re.compile(r"[0-9a-f]{32}")
# Each visit to a study that is waiting for repairs reads the images of at most this many pairs.
REPAIR_CHECK_PAIR_COUNT = 10


class EnrolmentDeniedError(Exception):
    """`reason` is the key of the notice that the visitor is shown."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class RaterIdentity:
    enrolment_key: str
    platform_id: str = ""

    def find_rater(self, study: Study) -> Rater | None:
        return _attach_study(
            fetch_instance(Rater, "study_id = %s AND enrolment_key = %s", study.pk, self.enrolment_key), study
        )


def find_rater_by_token(token: str) -> Rater | None:
    rater = fetch_instance(Rater, "token = %s", token)
    return rater and _attach_study(rater, fetch_instance(Study, "id = %s", rater.study_id))


def _attach_study(rater: Rater | None, study: Study | None) -> Rater | None:
    if rater is None or study is None:
        return None
    rater.study = study
    return rater


def find_withdrawal_by_token(token: str) -> Withdrawal | None:
    return Withdrawal.objects.select_related("study").filter(token_digest=hash_token(token)).first()


def identify_rater(study: Study, query: Mapping[str, str], form_token: str = "") -> RaterIdentity:
    """Read a visitor's identity from the entry URL's `query`, or from `form_token` if the study has an open link."""
    recruitment = study.spec.recruitment
    if recruitment.id_parameter_name:
        parameters = {name.lower(): value for name, value in query.items()}
        platform_id = parameters.get(recruitment.id_parameter_name.lower(), "").strip()
        if not PLATFORM_ID_PATTERN.fullmatch(platform_id):
            raise EnrolmentDeniedError("incomplete_link")
        identity = RaterIdentity(platform_id.lower(), platform_id)
        # A rater who is added to the blocklist after enrolling can still reach their completion code.
        if identity.enrolment_key in map(str.lower, recruitment.blocklist) and not identity.find_rater(study):
            raise EnrolmentDeniedError("blocked")
        return identity
    if recruitment.via == "invitation":
        token = query.get("invitation", "")
        if not (TOKEN_PATTERN.fullmatch(token) and (invitation := study.invitations.filter(token=token).first())):
            raise EnrolmentDeniedError("incomplete_link")
        identity = RaterIdentity(token)
        # An invitation is marked as used in the transaction that creates its rater, whom only a withdrawal deletes.
        if invitation.used and not identity.find_rater(study):
            raise EnrolmentDeniedError("withdrawn")
        return identity
    # The form contains a random token, so that submitting it twice creates one rater.
    return RaterIdentity(form_token if TOKEN_PATTERN.fullmatch(form_token) else new_token())


def check_enrolment_open(study: Study) -> None:
    status = get_enrolment_status(study)
    if status == "held" and restore_repaired_pairs(study, REPAIR_CHECK_PAIR_COUNT):
        status = get_enrolment_status(study)
    if status != "open":
        raise EnrolmentDeniedError(status)


def enrol_rater(study: Study, identity: RaterIdentity, answers: dict[str, str]) -> Rater:
    """Return the rater with this identity, creating them and their first block if they are new."""
    with acquire_long_write_lock(), transaction.atomic():
        # The lock that lock_study takes, without the ORM's overhead while votes wait.
        if (locked_study := fetch_instance(Study, "id = %s", study.pk, lock=True)) is None:
            raise EnrolmentDeniedError("unknown")
        return identity.find_rater(locked_study) or _create_rater(locked_study, identity, answers)


def _create_rater(study: Study, identity: RaterIdentity, answers: dict[str, str]) -> Rater:
    check_enrolment_open(study)
    if study.spec.recruitment.via == "invitation":
        unused_invitations = study.invitations.filter(token=identity.enrolment_key, used=False)
        if not unused_invitations.update(used=True):
            raise EnrolmentDeniedError("withdrawn")
    rating = study.spec.rating
    if rating.consent:
        Consent.objects.get_or_create(study=study, version=rating.consent_version, defaults={"text": rating.consent})
    rater = Rater.objects.create(
        study=study,
        enrolment_key=identity.enrolment_key,
        platform_id=identity.platform_id,
        consent_version=rating.consent_version,
        answers=answers,
    )
    start_block(rater, number=1)
    return rater


def can_start_next_block(rater: Rater) -> bool:
    """Raters from a recruitment platform cannot, because the platform pays for one block."""
    study = rater.study
    if study.spec.recruitment.id_parameter_name or rater.exclusion_reason:
        return False
    return get_enrolment_status(study) == "open" and can_assign_pair(rater)


@transaction.atomic
def start_next_block(rater: Rater) -> None:
    """Do nothing if the rater has an unfinished block or cannot start another."""
    lock_study(rater.study)
    if not rater.blocks.exclude(state=Block.State.DONE).exists() and can_start_next_block(rater):
        start_block(rater, rater.blocks.count() + 1)
