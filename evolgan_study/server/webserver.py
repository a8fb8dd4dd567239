"""The web server's process: `python -m evolgan_study.server.webserver HOST PORT PROCESSES THREADS`."""

import resource
import sys

from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from evolgan_study.server.heartbeat import exit_with_supervisor

# A browser keeps several connections open, so the usual limit of 1,024 files allows only a few hundred raters.
OPEN_FILE_LIMIT = 10_240
MAX_PENDING_REQUESTS = 4096


def run_web_server(host: str, port: int, process_count: int, thread_count: int) -> None:
    exit_with_supervisor()
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(OPEN_FILE_LIMIT, hard_limit)), hard_limit))
    Granian(
        "evolgan_study.wsgi:application",
        address=host,
        port=port,
        interface=Interfaces.WSGI,
        workers=process_count,
        blocking_threads=thread_count,
        backlog=MAX_PENDING_REQUESTS,
        backpressure=MAX_PENDING_REQUESTS,
        log_level=LogLevels.error,
        workers_kill_timeout=2,
    ).serve()


if __name__ == "__main__":
    run_web_server(sys.argv[1], *map(int, sys.argv[2:]))
