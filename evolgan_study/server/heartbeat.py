"""Supervision, as seen from a child process. Its standard input is a socket that is connected to the supervisor."""

import os
import signal
import threading
import time
from contextlib import suppress

SUPERVISED_VARIABLE = "EVOLGAN_SUPERVISED"
HEARTBEAT_INTERVAL_SECONDS = 0.5
_is_supervised = bool(os.environ.pop(SUPERVISED_VARIABLE, None))


def exit_with_supervisor() -> None:
    """Kill this process group when the socket closes, which happens even if the supervisor receives SIGKILL."""

    def watch_socket() -> None:
        with suppress(ConnectionError):
            os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    if _is_supervised:
        threading.Thread(target=watch_socket, daemon=True).start()


def start_heartbeat(**_: object) -> None:
    """The first heartbeat reports a successful start. Each later one reports that the process is still responsive."""

    def send_heartbeats() -> None:
        with suppress(ConnectionError):
            while os.write(0, b"."):
                time.sleep(HEARTBEAT_INTERVAL_SECONDS)

    if _is_supervised:
        threading.Thread(target=send_heartbeats, daemon=True).start()
