from tests.support.processes import run_command


def test_deploy_check_passes_with_a_public_url(tmp_path):
    result = run_command("check", "--deploy", EVOLGAN_PUBLIC_URL="https://study.example.org", EVOLGAN_DATA_DIR=tmp_path)

    assert result.stdout == "System check identified no issues (0 silenced).\n"


def test_deploy_check_warns_about_a_missing_public_url_and_a_wildcard_host(tmp_path):
    result = run_command("check", "--deploy", EVOLGAN_DATA_DIR=tmp_path, EVOLGAN_ALLOWED_HOSTS="*")

    assert "Set EVOLGAN_PUBLIC_URL" in result.stderr
    assert "any host name" in result.stderr
