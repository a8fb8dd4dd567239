"""A temporary installation for a benchmark. Import this before any model."""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django

from evolgan_study.cli import migrate_if_needed

# Not under /tmp, which may be a tmpfs on which a commit costs nothing.
DATA_DIRECTORY = Path(tempfile.mkdtemp(prefix="evolgan-benchmark-", dir=Path.home()))
atexit.register(shutil.rmtree, DATA_DIRECTORY, ignore_errors=True)
os.environ.update(EVOLGAN_DATA_DIR=str(DATA_DIRECTORY), DJANGO_SETTINGS_MODULE="evolgan_study.settings")
# Only benchmarks.scaled_out supplies services. Simulated votes must never reach a real installation's.
if not os.environ.get("EVOLGAN_BENCHMARK_SERVICES"):
    os.environ.update(
        dict.fromkeys(("DATABASE_URL", "CELERY_BROKER_URL", "EVOLGAN_STORAGE_URL", "EVOLGAN_PUBLIC_URL"), "")
    )
# The client refuses this URL before it opens a socket, so no benchmark can reach a real Prolific account.
os.environ.update(PROLIFIC_API_TOKEN="", PROLIFIC_API_URL="disabled-in-benchmarks")
django.setup()
migrate_if_needed()

COMMAND = [sys.executable, "-m", "evolgan_study"]


@contextmanager
def run_server() -> Iterator[str]:
    """Run `serve` without a worker, and yield its URL."""
    with subprocess.Popen(
        [*COMMAND, "serve", "--no-worker", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().split()[2].rstrip("/")
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate()


@contextmanager
def run_worker(**environment: str) -> Iterator[None]:
    with subprocess.Popen([*COMMAND, "worker"], env=os.environ | environment) as worker:
        try:
            yield
        finally:
            worker.terminate()
