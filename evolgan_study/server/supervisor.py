"""Run the web server and the worker as child processes. Restart one that exits or hangs, and stop all on exit."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from django.conf import settings

from console.services.process_pool import MAX_CONCURRENT_CALLS
from evolgan_core.errors import UserError
from evolgan_study.server.heartbeat import SUPERVISED_VARIABLE

logger = logging.getLogger(__name__)

PROJECT_ROOT = Path(__file__).resolve().parents[2]
SHUTDOWN_TIMEOUT_SECONDS = 8
POLL_INTERVAL_SECONDS = 0.2
# A child that has never been healthy is not restarted after this many failures.
MAX_STARTUP_FAILURES = 4
# A child that has been healthy is restarted indefinitely, because a full disk or a database outage is temporary.
MAX_RESTART_DELAY_SECONDS = 5
# This applies when the lease is shorter: loading a large model can block a healthy worker's heartbeat for seconds.
MIN_HEARTBEAT_TIMEOUT_SECONDS = 10


class ChildProcess:
    def __init__(self, name: str, arguments: list[str], variables: dict[str, str] | None = None) -> None:
        self.name = name
        self.command = [sys.executable, "-P", "-m", *arguments]
        self.environment = {**os.environ, **(variables or {}), SUPERVISED_VARIABLE: "1"}
        if (PROJECT_ROOT / "manage.py").exists():
            # A checkout may not be installed, and -P keeps the working directory off the child's sys.path.
            search_paths = filter(None, [str(PROJECT_ROOT), os.environ.get("PYTHONPATH")])
            self.environment["PYTHONPATH"] = os.pathsep.join(search_paths)
        self.has_been_healthy, self.failure_count = False, 0
        self._start()

    def _start(self) -> None:
        self.heartbeat_socket, child_socket = socket.socketpair()
        self.heartbeat_socket.setblocking(False)
        with child_socket:
            # A new process group, so that one signal also reaches the child's children. Not a new session, because
            # Linux divides CPU time equally between sessions, and would then ignore the worker's niceness.
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdin=child_socket.fileno(), process_group=0
            )
        self.restart_at: float | None = None
        # None until the first heartbeat. It counts polls, because a clock also advances while the machine is suspended.
        self.polls_since_heartbeat: int | None = None

    def mark_healthy(self) -> None:
        self.has_been_healthy, self.failure_count = True, 0

    def restart_if_needed(self) -> None:
        if self.restart_at is not None:
            if time.monotonic() >= self.restart_at:
                self._start()
        elif (exit_status := self.process.poll()) is not None:
            self.kill()
            self.failure_count += exit_status > 0
            if self.failure_count >= MAX_STARTUP_FAILURES and not self.has_been_healthy:
                raise UserError(f"The {self.name} cannot start. Its error message is above.")
            logger.warning("The %s exited with status %d, and is being restarted.", self.name, exit_status)
            delay = min(max(0, self.failure_count - MAX_STARTUP_FAILURES), MAX_RESTART_DELAY_SECONDS)
            self.restart_at = time.monotonic() + delay
        elif self._has_heartbeat_timed_out():
            # It may hold SQLite's write lock, which would block every vote.
            logger.warning("The %s has stopped sending heartbeats, and is being killed.", self.name)
            self.kill()

    def _has_heartbeat_timed_out(self) -> bool:
        with suppress(BlockingIOError, ConnectionError):
            if self.heartbeat_socket.recv(4096):
                self.mark_healthy()
                self.polls_since_heartbeat = 0
        if self.polls_since_heartbeat is None:
            return False
        self.polls_since_heartbeat += 1
        timeout = max(settings.JOB_LEASE_SECONDS, MIN_HEARTBEAT_TIMEOUT_SECONDS)
        return self.polls_since_heartbeat * POLL_INTERVAL_SECONDS > timeout

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.heartbeat_socket.close()


class Supervisor:
    """A context manager that stops its children on exit. SIGINT, SIGTERM and SIGHUP set `interrupted`."""

    def __init__(self) -> None:
        self.children: list[ChildProcess] = []
        self.interrupted = False

    def __enter__(self) -> Self:
        self._previous_handlers = {
            signal_number: signal.signal(signal_number, self._handle_signal)
            for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            # Under nohup, SIGHUP stays ignored.
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN
        }
        return self

    def _handle_signal(self, *_: object) -> None:
        self.interrupted = True

    def start_worker(self) -> None:
        self.children.append(ChildProcess("worker", ["evolgan_study", "worker"]))

    def start_web_server(self, host: str, port: int, variables: dict[str, str]) -> ChildProcess:
        # The extra threads wait for the process pool, so that results and exports cannot occupy the raters' threads.
        thread_count = settings.WEB_THREADS + MAX_CONCURRENT_CALLS
        arguments = map(str, (host, port, settings.WEB_PROCESSES, thread_count))
        self.children.append(ChildProcess("web server", ["evolgan_study.server.webserver", *arguments], variables))
        return self.children[-1]

    def poll_children(self) -> bool:
        """Sleep for POLL_INTERVAL_SECONDS, and restart the children that need it. Return False once interrupted."""
        time.sleep(POLL_INTERVAL_SECONDS)
        if not self.interrupted:
            for child in self.children:
                child.restart_if_needed()
        return not self.interrupted

    def run_until_interrupted(self) -> None:
        while self.poll_children():
            pass

    def __exit__(self, *_: object) -> None:
        for child in self.children:
            child.process.terminate()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for child in self.children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.kill()
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)
