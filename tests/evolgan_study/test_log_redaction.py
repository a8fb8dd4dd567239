import logging

import pytest
from django.db import OperationalError

from evolgan_study.log_redaction import RedactingFormatter
from raters.views import api
from tests.support.rater_client import RaterClient


@pytest.mark.parametrize(("error_class", "expected_status"), [(OperationalError, 503), (RuntimeError, 500)])
def test_a_failed_vote_is_logged_without_tokens(make_study, monkeypatch, caplog, error_class, expected_status):
    rater_client = RaterClient(make_study())
    rater_client.client.raise_request_exception = False
    trial_token = rater_client.get_trial_tokens()[0]

    def raise_error(token, payload):
        raise error_class(f"injected failure with '{token}' and {payload!r}")

    monkeypatch.setattr(api, "cast_vote", raise_error)
    caplog.handler.setFormatter(RedactingFormatter())

    assert rater_client.post_vote(trial_token).status_code == expected_status
    assert "injected failure with '…'" in caplog.text
    assert rater_client.rater.token not in caplog.text
    assert trial_token not in caplog.text


def test_the_query_string_of_an_entry_link_is_redacted():
    record = logging.makeLogRecord({"msg": "Failed: /s/0123456789ab/?PROLIFIC_PID=somebody again"})

    assert RedactingFormatter().format(record) == "Failed: /s/0123456789ab/… again"
