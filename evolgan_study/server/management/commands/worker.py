import os
import warnings
from typing import Any

from celery import signals
from celery.apps.worker import Worker, install_worker_term_handler
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import connection

from console.management.base import ProductCommand
from evolgan_core.errors import UserError
from evolgan_study.celery import app
from evolgan_study.server.heartbeat import exit_with_supervisor, start_heartbeat
from studies.images.storage import storage_has_images
from studies.models import Stimulus


class QuietWorker(Worker):
    def install_platform_tweaks(self, worker: Worker) -> None:
        super().install_platform_tweaks(worker)
        # The default SIGTERM handler prints "Warm shutdown", even with quiet=True.
        install_worker_term_handler(worker, verbose=False)


class Command(ProductCommand):
    help = "Run a worker. With several GPUs, run one for each and set CUDA_VISIBLE_DEVICES."

    def handle(self, *_: Any, **__: Any) -> None:
        exit_with_supervisor()
        signals.worker_ready.connect(start_heartbeat)
        if connection.vendor == "postgresql":
            self._prepare_for_shared_database()
        os.nice(settings.WORKER_NICENESS)
        # By default an OpenMP thread spins at each barrier. If another process occupies a core, the spinning thread
        # keeps its preempted sibling off the free core. libgomp reads this when the tasks import torch.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        # Django's system checks import every view, which a worker does not need.
        os.environ["CELERY_SKIP_CHECKS"] = "1"
        # Celery's warning about root concerns pickled messages, and these are JSON.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        # Threads, because CUDA does not survive a fork.
        QuietWorker(
            app=app,
            pool="threads",
            concurrency=1,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    def _prepare_for_shared_database(self) -> None:
        if not storage_has_images(Stimulus.objects.all()):
            raise UserError(
                "The database refers to images that are not in this worker's storage, so the site would not find the "
                "images that this worker generates. Give every machine the same EVOLGAN_STORAGE_URL."
            )
        # A worker that hangs in a transaction would keep its study's lock, which blocks raters and other workers.
        timeout_option = f" -c idle_in_transaction_session_timeout={settings.JOB_LEASE_SECONDS}s"
        connection.settings_dict["OPTIONS"]["options"] += timeout_option
        connection.close()
