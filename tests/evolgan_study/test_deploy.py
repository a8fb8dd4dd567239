import shutil
import ssl
from urllib.request import HTTPSHandler, build_opener

import pytest

from raters.models import Vote
from tests.evolgan_study.certificates import create_localhost_certificate
from tests.support.processes import PROJECT_ROOT, BackgroundProcess, Server, find_free_port
from tests.support.web import fetch_status, post_one_vote, sign_in


def write_nginx_config(directory, proxy_port, server_port):
    """Adapt deploy/nginx.conf to loopback, with its certificate and all of its files in `directory`."""
    site_config = (
        (PROJECT_ROOT / "deploy/nginx.conf")
        .read_text()
        .replace("/etc/letsencrypt/live/study.example.org", str(directory))
        .replace("listen 443", f"listen 127.0.0.1:{proxy_port}")
        .replace(":8000", f":{server_port}")
        .replace("listen 80;", f"listen 127.0.0.1:{find_free_port()};")
    )
    modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_paths = "".join(f"{module}_temp_path {directory};" for module in modules)
    path = directory / "nginx.conf"
    path.write_text(f"daemon off; pid {directory}/pid; events {{}} http {{ {temp_paths}\n{site_config} }}")
    return path


@pytest.mark.embedded
@pytest.mark.django_db(transaction=True)
def test_the_documented_proxy_serves_raters_and_staff_over_https(make_study, tmp_path):
    if not (shutil.which("nginx") and shutil.which("openssl")):
        pytest.skip("needs nginx and openssl")
    study, server_port, proxy_port = make_study(), find_free_port(), find_free_port()
    site_url, (_, certificate_path) = f"https://localhost:{proxy_port}", create_localhost_certificate(tmp_path)
    config_path = write_nginx_config(tmp_path, proxy_port, server_port)
    https_handler = HTTPSHandler(context=ssl.create_default_context(cafile=certificate_path))

    with (
        BackgroundProcess("-e", "stderr", "-c", config_path, command=["nginx"]),
        Server(port=server_port, EVOLGAN_PUBLIC_URL=site_url) as server,
    ):
        assert server.wait_for_output(r"Rate: (\S+)") == f"{site_url}/s/{study.key}/"
        post_one_vote(f"{site_url}/s/{study.key}/", opener := build_opener(https_handler))
        _, cookies = sign_in(site_url, server.wait_for_output(r"with password (\S+)"), https_handler)
        # The body is declared but not sent. If nginx were still forwarding it after the 403, it would answer 502.
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(2 * 2**20)}
        large_request = {"data": b"", "headers": headers}
        statuses = [fetch_status(site_url + path, opener, **large_request) for path in ("/r/0/vote", "/datasets/none/")]

    # nginx rejects the large body for a vote, and forwards the upload, which then fails Django's CSRF check.
    assert statuses == [413, 403]
    assert Vote.objects.count() == 1
    assert {cookie.name: cookie.secure for cookie in cookies} == {"csrftoken": True, "sessionid": True}
