import re

import pytest

from raters import administration
from raters.models import Vote
from raters.scheduling.reservations import get_enrolment_status
from tests.raters.helpers import PROLIFIC_RECRUITMENT, dump_database, read_shared_files
from tests.support.rater_client import RaterClient


@pytest.mark.django_db(transaction=True)
def test_withdrawal_redacts_exclusion_reasons_that_identify_the_rater(make_study, tmp_path):
    study = make_study(scenes=4, recruitment=PROLIFIC_RECRUITMENT)
    withdrawn, other = (RaterClient(study, f"?PROLIFIC_PID={name}").rater for name in ("platform7", "platform8"))
    administration.set_exclusion(withdrawn, "is the author's COUSIN", "test")
    administration.set_exclusion(other, "same person as PLATFORM7", "test")

    administration.withdraw_rater(withdrawn, "test")

    content = read_shared_files(study, tmp_path)
    assert b"COUSIN" not in content
    assert b"platform7" not in content.lower()
    assert f"same person as {withdrawn.pseudonym}".encode() in content


def test_withdrawal_deletes_a_rater_reopens_their_quota_and_creates_a_receipt(make_study, admin_client):
    study = make_study(ratings_per_pair=1, recruitment=PROLIFIC_RECRUITMENT, questions=[{"key": "job", "text": "Job?"}])
    rater_client = RaterClient(study, "?PROLIFIC_PID=secretperson", q_job="astronaut")
    rater_client.answer_trials()
    pseudonym = rater_client.rater.pseudonym

    response = admin_client.post(
        f"{study.get_absolute_url()}raters/{pseudonym}/act", {"action": "withdraw"}, follow=True
    )

    withdrawal = study.withdrawals.get()
    assert (withdrawal.pseudonym, withdrawal.vote_count, get_enrolment_status(study)) == (pseudonym, 8, "open")
    assert withdrawal.receipt in response.content.decode()
    assert not re.search("secretperson|astronaut", dump_database())
    assert not Vote.objects.exists()
