"""The worker's only Celery task. Importing this module imports torch, so other processes send the task by name."""

import threading
from typing import Any

from celery import shared_task, signals

from generation.jobs.queue import TASK_NAME
from generation.runner import Runner

runner = Runner()


@shared_task(name=TASK_NAME)
def run_due_jobs() -> None:
    runner.run_due_jobs()


@signals.worker_ready.connect
def start_maintenance(**_: Any) -> None:
    threading.Thread(target=runner.run_maintenance, daemon=True).start()


@signals.worker_shutting_down.connect
def request_stop(**_: Any) -> None:
    runner.stop_requested.set()
