"""Run commands, servers and workers as real processes."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import SystemRandom

PROJECT_ROOT = Path(__file__).parents[2]
MANAGE_COMMAND = [sys.executable, str(PROJECT_ROOT / "manage.py")]
EMBEDDED_VARIABLES = dict.fromkeys(
    ("DATABASE_URL", "CELERY_BROKER_URL", "EVOLGAN_STORAGE_URL", "EVOLGAN_SECRET_KEY"), ""
)

# Below the kernel's ephemeral port range, so that no outgoing connection takes a port before its server binds it.
# The xdist workers get disjoint sets, in random order so that two runs on one machine seldom collide.
WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
PORT_RANGE = range(20_000 + WORKER_INDEX, 32_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
UNUSED_PORTS = iter(SystemRandom().sample(PORT_RANGE, len(PORT_RANGE)))


def build_environment(**variables):
    """A process shares the tests' installation. With EVOLGAN_DATA_DIR, it has a separate, embedded one by default."""
    inherited = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    if "EVOLGAN_DATA_DIR" in variables:
        inherited |= EMBEDDED_VARIABLES
    return inherited | {name: str(value) for name, value in variables.items()}


def run_command(*arguments, **variables):
    """Run a management command in a subprocess, with these environment variables. Return its CompletedProcess."""
    command = [*MANAGE_COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=build_environment(**variables), capture_output=True, text=True, timeout=300)


def find_free_port():
    for port in UNUSED_PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"No port in {PORT_RANGE} is free.")


def wait_until(condition, timeout=60):
    """Poll `condition` for up to `timeout` seconds, and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {timeout} s."
        time.sleep(0.05)
    return result


class BackgroundProcess:
    """A context manager that runs a command in the background, and stops it on exit."""

    def __init__(self, *arguments, command=MANAGE_COMMAND, cwd=None, **variables):
        self.log_file = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            env=build_environment(**variables),
            stdout=self.log_file,
            stderr=self.log_file,
            cwd=cwd,
        )

    @property
    def output(self):
        return Path(self.log_file.name).read_text()

    def wait_for_output(self, pattern, timeout=120):
        """Return the first group of the first match of `pattern`."""
        wait_until(lambda: re.search(pattern, self.output) or self.process.poll() is not None, timeout)
        match = re.search(pattern, self.output)
        assert match, self.output
        return match[1]

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGCONT)
        self.stop()
        self.log_file.close()


class SmallSampleWorker(BackgroundProcess):
    """A worker that evaluates its training and tuning runs on few samples."""

    def __init__(self, **variables):
        command = [sys.executable, "-m", "tests.support.small_samples"]
        super().__init__("worker", command=command, cwd=PROJECT_ROOT, **variables)


class Server(BackgroundProcess):
    """`serve` without a worker. It has one web process by default, since each takes seconds to start."""

    def __init__(self, *arguments, port=0, **variables):
        variables = {"EVOLGAN_WEB_PROCESSES": 1, **variables}
        super().__init__("serve", "--no-worker", "--port", port, *arguments, **variables)
        self.url = self.wait_for_output(r"Sign in: (\S+)/ ")
