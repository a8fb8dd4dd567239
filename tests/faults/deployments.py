"""The embedded and the scaled-out deployment as real processes, with the fault injection for each."""

import errno
import os
import shutil
import signal
import threading
from contextlib import ExitStack, contextmanager, suppress

import psutil
import psycopg
from django import db

from tests.support.processes import EMBEDDED_VARIABLES, BackgroundProcess, find_free_port
from tests.support.services import Services

LEASE_SECONDS = 3
LOCK_TIMEOUT_MS = 300


class Deployment(ExitStack):
    def __init__(self, mount_point):
        super().__init__()
        self.mount_point, self.port, self.processes = mount_point, find_free_port(), []
        self.url = f"http://127.0.0.1:{self.port}"

    def get_variables(self, host):
        return {**EMBEDDED_VARIABLES, "EVOLGAN_PUBLIC_URL": "", "EVOLGAN_LEASE_SECONDS": str(LEASE_SECONDS)}

    def start_command(self, host, *arguments):
        self.processes.append(self.enter_context(BackgroundProcess(*arguments, **self.get_variables(host))))
        return self.processes[-1]

    def start_site(self, *options):
        self.site = self.start_command("site", "serve", "--port", self.port, *options)
        self.site.wait_for_output("(Sign in)")

    def find_site_children(self, argument):
        children = []
        for process in psutil.Process(self.site.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                children += [process] if argument in process.cmdline() else []
        return children

    def get_web_processes(self):
        """Return granian's main process and its worker processes."""
        return self.find_site_children("evolgan_study.server.webserver")

    @contextmanager
    def keep_disk_full(self):
        assert os.path.ismount(self.mount_point)
        assert shutil.disk_usage(self.mount_point).total < 2**30, "Only the suite's own small disk may be filled."
        stop_requested = threading.Event()

        def fill_disk():
            # It keeps writing, to consume any space that another process frees.
            with (self.mount_point / "filler").open("wb", buffering=0) as file:
                while not stop_requested.is_set():
                    try:
                        file.write(bytes(2**20))
                    except OSError as error:
                        if error.errno != errno.ENOSPC:
                            raise
                        stop_requested.wait(0.01)

        fill_thread = threading.Thread(target=fill_disk)
        fill_thread.start()
        try:
            yield
        finally:
            stop_requested.set()
            fill_thread.join()
            (self.mount_point / "filler").unlink()

    def read_logs(self):
        return "".join(process.output for process in self.processes)


class EmbeddedDeployment(Deployment):
    """Only `serve`, with no external service."""

    def get_variables(self, host):
        return super().get_variables(host) | {"EVOLGAN_DATA_DIR": str(self.mount_point / "data")}

    def start(self):
        self.start_site()

    def get_workers(self):
        return self.find_site_children("worker")

    def clear_broker(self):
        shutil.rmtree(self.mount_point / "data/queue", ignore_errors=True)

    def restart_database(self):
        """SQLite has no server, so this kills every process that uses it, and starts `serve` again."""
        site = psutil.Process(self.site.process.pid)
        for process in [site, *site.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.site.process.wait()
        self.start_site()

    def is_locked(self):
        # Django's driver: two SQLite libraries in one process would release each other's file locks.
        driver = db.connection.Database
        connection = driver.connect(self.mount_point / "data/db.sqlite3", timeout=LOCK_TIMEOUT_MS / 1000)
        try:
            connection.execute("BEGIN IMMEDIATE")
            return False
        except driver.OperationalError:
            return True
        finally:
            connection.close()


class ScaledOutDeployment(Deployment):
    """Two web processes and two workers, with three data directories, on PostgreSQL, Redis and a bucket."""

    def __init__(self, mount_point):
        super().__init__(mount_point)
        self.services = self.enter_context(Services(mount_point))
        self.shared_variables = self.services.create_installation()
        self.restart_lock, self.stop_requested = threading.Lock(), threading.Event()

    def get_variables(self, host):
        return super().get_variables(host) | self.shared_variables | {"EVOLGAN_DATA_DIR": str(self.mount_point / host)}

    def start(self):
        self.workers = {host: self.start_command(host, "worker") for host in ("gpu0", "gpu1")}
        self.start_site("--no-worker")
        threading.Thread(target=self._restart_failed_processes, daemon=True).start()

    def __exit__(self, *exception_info):
        with self.restart_lock:
            self.stop_requested.set()
        return super().__exit__(*exception_info)

    def _restart_failed_processes(self):
        """Act as systemd or Docker would. A worker that exits without SIGKILL is not restarted, so the run fails."""
        while not self.stop_requested.wait(0.5):
            with self.restart_lock:
                if self.stop_requested.is_set():
                    return
                for host, worker in self.workers.items():
                    if worker.process.poll() == -signal.SIGKILL:
                        self.workers[host] = self.start_command(host, "worker")
                # PostgreSQL stops if it cannot write its log.
                if self.services.database.process.poll() is not None:
                    self.services.database.launch()

    def get_workers(self):
        return [psutil.Process(worker.process.pid) for worker in self.workers.values() if worker.process.poll() is None]

    def clear_broker(self):
        self.services.broker.stop()
        self.stop_requested.wait(2)
        self.services.broker.start()

    def restart_database(self):
        with self.restart_lock:
            self.services.database.stop()
            self.stop_requested.wait(LEASE_SECONDS + 1)
            self.services.database.start()

    def is_locked(self):
        with psycopg.connect(
            self.shared_variables["DATABASE_URL"], options=f"-c lock_timeout={LOCK_TIMEOUT_MS}"
        ) as connection:
            try:
                connection.execute("SELECT 1 FROM studies_study FOR NO KEY UPDATE")
                return False
            except psycopg.errors.LockNotAvailable:
                return True
