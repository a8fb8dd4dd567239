from django.test import Client

from tests.raters.helpers import dump_database
from tests.support.rater_client import post_enrolment


def test_default_limit_allows_150_enrolments_per_ip_address(make_study):
    study = make_study(scenes=1, ratings_per_pair=500)

    status_codes = [post_enrolment(study, address="192.0.2.7").status_code for _ in range(152)]

    assert status_codes == [302] * 150 + [429] * 2
    assert post_enrolment(study, address="192.0.2.8").status_code == 302
    assert "192.0.2" not in dump_database()


def test_limit_behind_a_proxy_uses_the_last_forwarded_address(make_study, settings):
    settings.BEHIND_PROXY = True
    study = make_study(recruitment={"enrolments_per_address": 1})

    forwarded_for_values = ("192.0.2.1", "192.0.2.9, 192.0.2.1", "192.0.2.2")
    responses = [
        Client().post(f"/s/{study.key}/", headers={"X-Forwarded-For": value}) for value in forwarded_for_values
    ]

    assert [response.status_code for response in responses] == [302, 429, 302]
