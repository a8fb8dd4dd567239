import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.conf import settings
from django.db import connection

from tests.evolgan_study.certificates import create_localhost_certificate
from tests.support.processes import BackgroundProcess, build_environment, find_free_port, wait_until
from tests.support.web import fetch_url

CONNECT_TO_BROKER = """
import os
os.environ["DJANGO_SETTINGS_MODULE"] = "evolgan_study.settings"
from evolgan_study.celery import app
app.connection_for_write().connect()
"""


@pytest.mark.django_db(transaction=True)
def test_a_database_connection_closes_when_its_thread_exits():
    def open_connection():
        connection.ensure_connection()
        assert connection.connection.execute("SELECT 1").fetchone() == (1,)
        return connection.connection

    with ThreadPoolExecutor(1) as pool:
        driver_connection = pool.submit(open_connection).result()

    with pytest.raises(connection.Database.Error, match="closed"):
        driver_connection.execute("SELECT 1")


@pytest.mark.scaled_out
def test_postgresql_connections_close_when_granian_ends_idle_threads(scaled_out_environment, tmp_path):
    port = find_free_port()
    options = f"--interface wsgi --port {port} --blocking-threads 8 --blocking-threads-idle-timeout 5"
    command = [sys.executable, "-m", "granian", *options.split(), "evolgan_study.wsgi:application"]

    with (
        BackgroundProcess(
            command=command, cwd=settings.ASSETS_DIR, EVOLGAN_DATA_DIR=tmp_path, **scaled_out_environment
        ) as server,
        psycopg.connect(scaled_out_environment["DATABASE_URL"], autocommit=True) as database,
        ThreadPoolExecutor(8) as pool,
    ):

        def count_server_connections():
            query = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()"
            return database.execute(query + " AND backend_type = 'client backend'").fetchone()[0] - 1

        def open_several_connections():
            list(pool.map(fetch_url, [f"http://127.0.0.1:{port}/health"] * 32))
            return count_server_connections() > 2

        server.wait_for_output("(Started worker)")
        wait_until(open_several_connections)

        # granian always keeps one thread.
        assert wait_until(lambda: count_server_connections() <= 1)


def test_a_rediss_broker_needs_a_trusted_certificate_for_its_host_name(tmp_path):
    def connect_to_broker(url, **variables):
        variables = build_environment(EVOLGAN_DATA_DIR=tmp_path, CELERY_BROKER_URL=url, **variables)
        command = [sys.executable, "-c", CONNECT_TO_BROKER]
        return subprocess.run(command, env=variables, cwd=settings.ASSETS_DIR, capture_output=True, text=True)

    if not (shutil.which("redis-server") and shutil.which("openssl")):
        pytest.skip("needs redis-server and openssl")
    port, (key, certificate) = find_free_port(), create_localhost_certificate(tmp_path)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no"
    file_options = ("--tls-cert-file", certificate, "--tls-key-file", key, "--save", "")

    with BackgroundProcess(*options.split(), *file_options, command=["redis-server"], cwd=tmp_path) as server:
        server.wait_for_output("(Ready to accept connections)")
        untrusted = connect_to_broker(f"rediss://localhost:{port}")
        wrong_host = connect_to_broker(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
        trusted_by_url = connect_to_broker(f"rediss://localhost:{port}?ssl_ca_certs={certificate}")
        trusted_by_system = connect_to_broker(f"rediss://localhost:{port}", SSL_CERT_FILE=certificate)

    assert "certificate verify failed: self-signed certificate" in untrusted.stderr
    assert "certificate verify failed: IP address mismatch" in wrong_host.stderr
    assert [(result.returncode, result.stderr) for result in (trusted_by_url, trusted_by_system)] == [(0, "")] * 2
