"""Poll the server until background work finishes."""

import time
from collections.abc import Callable, Iterator

from evolgan_client.errors import EvolganError, WaitError
from evolgan_client.progress import create_progress_bar
from evolgan_client.resources import BackgroundJob
from evolgan_client.transport import Transport, is_transient, logger

INITIAL_POLL_INTERVAL, MAX_JOB_POLL_INTERVAL = 0.1, 0.5
# The interval grows with the elapsed time, so that polling adds at most this fraction to a long wait.
POLL_INTERVAL_FRACTION = 0.05
# Long enough for a server or a worker to restart.
MAX_OUTAGE_SECONDS, MAX_NO_WORKER_SECONDS = 600, 60


def wait_for_job[Job: BackgroundJob](
    transport: Transport, fetch_job: Callable[[], Job], label: str, description: str, timeout: float | None
) -> Job:
    """Return the job once it is done, has failed or has been cancelled."""
    with create_progress_bar(transport.show_progress, label, 100, "%") as bar:
        for job in poll_resource(fetch_job, description, timeout, MAX_JOB_POLL_INTERVAL):
            bar.update(round(job.progress * 100) - bar.n)
            if job.state not in ("queued", "running"):
                break
    return job


def poll_resource[Value](
    fetch_value: Callable[[], Value], description: str, timeout: float | None, max_interval: float
) -> Iterator[Value]:
    """Yield the result of `fetch_value` repeatedly. Raise WaitError after `timeout` seconds, or if no worker runs.

    A value that is waiting for an absent worker has a true attribute `is_blocked`.
    """
    start_time = response_time = unblocked_time = time.monotonic()
    while True:
        try:
            value = fetch_value()
        except EvolganError as error:
            if not is_transient(error) or time.monotonic() - response_time > MAX_OUTAGE_SECONDS:
                raise
            logger.warning("Still waiting for %s: %s", description, error)
        else:
            yield value
            response_time = time.monotonic()
            if not getattr(value, "is_blocked", False):
                unblocked_time = response_time
            elif response_time - unblocked_time > MAX_NO_WORKER_SECONDS:
                message = (
                    f"No worker is running, so {description} is delayed. Run `evolgan-study worker` on the server."
                )
                raise WaitError(message, code="no_worker")
        elapsed_seconds = time.monotonic() - start_time
        if timeout is not None and elapsed_seconds >= timeout:
            raise WaitError(f"Timed out after {timeout:g} s while waiting for {description}.", code="timeout")
        interval = min(max(INITIAL_POLL_INTERVAL, elapsed_seconds * POLL_INTERVAL_FRACTION), max_interval)
        time.sleep(interval if timeout is None else min(interval, timeout - elapsed_seconds))
