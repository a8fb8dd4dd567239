"""The process pool, with real processes. Each one imports this module to find its function."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from django.db import connection

from console.services import process_pool
from console.services.process_pool import ProcessPoolUnavailableError, enable_process_pool, run_in_process_pool
from evolgan_core.errors import ErrorDetail, UserError
from evolgan_core.outages import is_outage
from studies.models import Event
from tests.support.processes import build_environment, wait_until

BLOCK_TIMEOUT = 120
PARENT_SCRIPT = """
import os, time
from console.services.process_pool import enable_process_pool, run_in_process_pool

enable_process_pool()
print(run_in_process_pool(os.getpid), flush=True)
run_in_process_pool(time.sleep, 120)
"""


@pytest.fixture
def enabled_pool(monkeypatch):
    # With tests.settings, each pool process would create a data directory of its own.
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "evolgan_study.settings")
    monkeypatch.setattr(process_pool, "_pool", None)
    monkeypatch.setattr(process_pool, "MAX_CONCURRENT_CALLS", 2)
    enable_process_pool()
    yield
    if executor := process_pool._pool._swap_idle_executor(None):
        executor.shutdown()


def count_events():
    return Event.objects.count()


def has_open_connection():
    return connection.connection is not None


def raise_user_error():
    raise UserError("That is too many.", path=("images", 0), code="too_many")


def block_until_released(directory):
    """Create a file named after this process's id in `directory`, and return the id once that file is deleted."""
    (marker := directory / str(os.getpid())).touch()
    deadline = time.monotonic() + BLOCK_TIMEOUT
    while marker.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return os.getpid()


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_disabled_pool_runs_the_function_in_the_calling_process():
    assert run_in_process_pool(os.getpid) == os.getpid()


def test_calls_reuse_one_low_priority_process_and_propagate_exceptions(enabled_pool):
    pid = run_in_process_pool(os.getpid)
    with pytest.raises(UserError) as raised:
        run_in_process_pool(raise_user_error)

    assert raised.value.errors == [ErrorDetail(("images", 0), "too_many", "That is too many.")]
    assert run_in_process_pool(os.getpid) == pid != os.getpid()
    assert psutil.Process(pid).nice() == min(psutil.Process().nice() + 5, 19)


@pytest.mark.django_db(transaction=True)
def test_a_process_reads_the_database_and_closes_its_connection_after_each_call(enabled_pool):
    Event.objects.create(actor="test", text="Committed.")

    assert run_in_process_pool(count_events) == 1
    assert not run_in_process_pool(has_open_connection)


def test_a_saturated_pool_rejects_calls_and_then_keeps_one_idle_process(enabled_pool, tmp_path):
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(run_in_process_pool, block_until_released, tmp_path) for _ in range(2)]
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        processes = [psutil.Process(int(marker.name)) for marker in tmp_path.iterdir()]
        with pytest.raises(ProcessPoolUnavailableError, match="are busy") as raised:
            run_in_process_pool(os.getpid)
        for marker in list(tmp_path.iterdir()):
            marker.unlink()

    assert is_outage(raised.value)
    assert {call.result() for call in calls} == {process.pid for process in processes}
    wait_until(lambda: sum(map(has_exited, processes)) == 1)
    assert [run_in_process_pool(os.getpid)] == [process.pid for process in processes if not has_exited(process)]


def test_a_killed_process_fails_only_its_own_call(enabled_pool, tmp_path):
    with ThreadPoolExecutor() as threads:
        surviving_call = threads.submit(run_in_process_pool, block_until_released, tmp_path)
        wait_until(lambda: any(tmp_path.iterdir()))
        with pytest.raises(ProcessPoolUnavailableError, match="died"):
            run_in_process_pool(os._exit, 9)
        (marker,) = tmp_path.iterdir()
        marker.unlink()

    assert surviving_call.result() == int(marker.name) == run_in_process_pool(os.getpid)


def test_a_process_that_was_killed_while_idle_is_replaced(enabled_pool):
    psutil.Process(pid := run_in_process_pool(os.getpid)).kill()
    wait_until(lambda: not psutil.pid_exists(pid))

    assert run_in_process_pool(os.getpid) not in (pid, os.getpid())


def test_no_process_outlives_a_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT_SCRIPT]
    environment = build_environment(EVOLGAN_DATA_DIR=tmp_path, DJANGO_SETTINGS_MODULE="evolgan_study.settings")
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        try:
            pool_pid = int(parent.stdout.readline())
            children = psutil.Process(parent.pid).children()
        finally:
            parent.kill()

    assert pool_pid in [child.pid for child in children]
    wait_until(lambda: all(map(has_exited, children)), timeout=20)
