"""Run CPU-heavy work, such as results and exports, in low-priority processes.

That work takes seconds. In a web process it would hold the global interpreter lock and delay every vote.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, nullcontext

import django
from django.db import connections

from evolgan_core.outages import ServiceUnavailableError

# Per web process. The web server adds this many threads, so that waiting calls never occupy the raters' threads.
MAX_CONCURRENT_CALLS = 4
NICENESS_INCREMENT = 5


class ProcessPoolUnavailableError(ServiceUnavailableError):
    """The pool is saturated, or the process that ran the call died. The call may be retried."""


class _ProcessPool:
    """Gives each call an executor with a single process.

    A ProcessPoolExecutor fails all of its calls when one process dies, and never stops an idle process. With one
    executor per call, a killed process fails only its own call, and a burst of calls leaves no memory in use.
    """

    def __init__(self) -> None:
        self._call_slots = threading.Semaphore(MAX_CONCURRENT_CALLS)
        # Starting a process takes a second or two, so the most recently used executor is kept.
        self._idle_executor: ProcessPoolExecutor | None = None
        self._idle_lock = threading.Lock()

    def run[*Args, Result](self, function: Callable[[*Args], Result], args: tuple[*Args]) -> Result:
        with self.acquire_call_slot():
            executor = self._swap_idle_executor(None) or _create_executor()
            try:
                future = executor.submit(_call_function, function, args)
            except BrokenProcessPool:  # The process died while it was idle.
                executor = _create_executor()
                future = executor.submit(_call_function, function, args)
            if isinstance(error := future.exception(), BrokenProcessPool):
                raise ProcessPoolUnavailableError("A pool process died, possibly for lack of memory.") from error
            if surplus_executor := self._swap_idle_executor(executor):
                surplus_executor.shutdown(wait=False)
            return future.result()

    @contextmanager
    def acquire_call_slot(self) -> Iterator[None]:
        if not self._call_slots.acquire(blocking=False):
            raise ProcessPoolUnavailableError(f"All {MAX_CONCURRENT_CALLS} pool processes are busy.")
        try:
            yield
        finally:
            self._call_slots.release()

    def _swap_idle_executor(self, executor: ProcessPoolExecutor | None) -> ProcessPoolExecutor | None:
        with self._idle_lock:
            previous_executor, self._idle_executor = self._idle_executor, executor
        return previous_executor


_pool: _ProcessPool | None = None


def enable_process_pool() -> None:
    """Make run_in_process_pool use child processes. The first one starts at the first call."""
    global _pool
    _pool = _pool or _ProcessPool()


def run_in_process_pool[*Args, Result](function: Callable[[*Args], Result], *args: *Args) -> Result:
    """Return `function(*args)`, or raise its exception. Unless the pool is enabled, it runs in this process.

    `function` must be defined at module level, and `args` and the result must be picklable. A pool process has its
    own database connection, so it does not see the caller's uncommitted rows.
    """
    return _pool.run(function, args) if _pool else function(*args)


def reserve_call_slot() -> AbstractContextManager[None]:
    """Count a long wait in this thread as a call, so that it does not occupy one of the raters' threads either."""
    return _pool.acquire_call_slot() if _pool else nullcontext()


def _create_executor() -> ProcessPoolExecutor:
    # A fork would copy the web server's held locks and open database connections.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_initialize_process)


def _initialize_process() -> None:
    os.nice(NICENESS_INCREMENT)
    # Ctrl-C reaches the whole process group. The parent handles it, and this process exits with the parent.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    django.setup()


def _exit_with_parent() -> None:
    """A parent that is killed cannot shut its executors down."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call_function[*Args, Result](function: Callable[[*Args], Result], args: tuple[*Args]) -> Result:
    try:
        return function(*args)
    finally:
        connections.close_all()
