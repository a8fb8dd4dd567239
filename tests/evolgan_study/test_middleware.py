from unittest.mock import Mock

from django.db import OperationalError

from raters.views import api
from tests.support.rater_client import RaterClient


def test_outage_response_has_the_csp_and_allows_framing(make_study, monkeypatch):
    rater_client = RaterClient(make_study())
    trial_token = rater_client.get_trial_tokens()[0]
    monkeypatch.setattr(api, "cast_vote", Mock(side_effect=OperationalError))

    response = rater_client.post_vote(trial_token)

    assert response.status_code == 503
    assert response["Content-Security-Policy"].startswith("default-src 'none';")
    assert "frame-ancestors" not in response["Content-Security-Policy"]
    assert "X-Frame-Options" not in response
