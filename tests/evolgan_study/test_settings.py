import pytest

from tests.support.processes import run_command
from tests.support.rater_client import RaterClient


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("EVOLGAN_PUBLIC_URL", "study.example.org"),
        ("EVOLGAN_STORAGE_URL", "s3://key:hunter2@bucket"),
        ("DATABASE_URL", "mysql://me:hunter2@localhost/study"),
        ("CELERY_BROKER_URL", "localhost:6379"),
        ("CELERY_BROKER_URL", "rediss://:hunter2@localhost:6379?ssl_cert_reqs=REQUIRED"),
        ("EVOLGAN_WEB_PROCESSES", "many"),
        ("EVOLGAN_LEASE_SECONDS", "0"),
        ("EVOLGAN_WORKER_NICENESS", "-1"),
    ],
)
def test_error_for_a_malformed_variable_has_its_name_and_no_password(name, value):
    message = run_command("check", **{name: value}).stderr

    assert message.startswith(f"Error: {name} must")
    assert "hunter2" not in message


def test_csp_forbids_inline_code_and_allows_framing_only_of_rater_pages(make_study, admin_client):
    study = make_study()
    rater_client = RaterClient(study)
    rater_client.answer_trials()

    urls = (rater_client.url, study.get_absolute_url(), study.get_absolute_url() + "results/")
    policies = [admin_client.get(url)["Content-Security-Policy"] for url in urls]

    assert all(policy.startswith("default-src 'none'; script-src 'self';") for policy in policies)
    assert not [policy for policy in policies if "unsafe" in policy]
    assert ["frame-ancestors 'none'" in policy for policy in policies] == [False, True, True]
