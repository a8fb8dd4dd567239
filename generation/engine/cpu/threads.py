"""Run one image on each core, which scales better than splitting each small operator among the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from threading import Barrier

import torch


@cache
def _create_pool(thread_count: int, _process_id: int) -> ThreadPoolExecutor:
    """Return a pool whose threads each run torch on one core. Threads do not survive a fork, hence `_process_id`."""
    barrier = Barrier(thread_count)

    def configure_thread(_: int) -> None:
        # A thread's first query overwrites its setting with the process's default.
        torch.get_num_threads()
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        barrier.wait()

    pool = ThreadPoolExecutor(thread_count, "search")
    list(pool.map(configure_thread, range(thread_count)))
    # Restore the default for new threads, which set_num_threads also changes.
    torch.set_num_threads(thread_count)
    return pool


def map_on_cores[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply the thread-safe `function` to each item, without gradients, on as many cores as torch may use.

    Each call has one core, so its rounding depends neither on the other items nor on the number of cores.
    """
    if (thread_count := torch.get_num_threads()) == 1:
        with torch.no_grad():
            return [function(item) for item in items]
    pool = _create_pool(thread_count, os.getpid())
    futures = [pool.submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        # After an error, no task may still hold memory when the caller retries.
        wait([future for future in futures if not future.cancel()])
