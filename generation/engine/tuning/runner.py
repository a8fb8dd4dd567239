"""Train a search's runs in this process, and store its state in a directory."""

import json
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from threading import Event

import torch

from evolgan_core.files.atomic import write_atomically
from generation.engine.tuning.problem import Problem, RunResult
from generation.engine.tuning.search import CandidateRun, Search

FITNESS_FILE = "scores.json"
# Further threads would only contend for the global interpreter lock.
MAX_THREAD_COUNT = 8
POLL_INTERVAL_SECONDS = 0.2


def run_search(search: Search, problem: Problem, directory: Path, on_step: Callable[[], None] = lambda: None) -> None:
    """Finish `search`, skipping the runs recorded in `directory`. A final run's files go in `directory / run.key`."""
    directory.mkdir(parents=True, exist_ok=True)
    fitness_path = directory / FITNESS_FILE
    fitness_by_key: dict[str, float | None] = json.loads(fitness_path.read_text()) if fitness_path.exists() else {}
    while runs := search.replay_results(fitness_by_key):
        with closing(train_runs(problem, runs, on_step)) as results:
            for run, result in results:
                result.write_files(directory / run.key)
                # The fitness is written last and atomically, so a kill loses only the runs in progress.
                fitness_by_key[run.key] = result.fitness
                with write_atomically(fitness_path, mode=0o666) as file:
                    file.write(json.dumps(fitness_by_key).encode())
                search.tell(run, result.fitness)


def train_runs(
    problem: Problem,
    runs: list[CandidateRun],
    on_step: Callable[[], None] = lambda: None,
    checkpoint_directory: Path | None = None,
) -> Generator[tuple[CandidateRun, RunResult], None, None]:
    """Yield each run with its result, in order of completion.

    Small networks gain little from several cores, so each run of a thread-safe problem gets one. Its result is then
    independent of the core count.

    `on_step` is called frequently, always in the caller's thread, and may raise to stop. All threads have exited when
    the exception propagates, and each unfinished run has a checkpoint named by its key in `checkpoint_directory`.
    """

    def train_run(run: CandidateRun, callback: Callable[[], None]) -> RunResult:
        return problem.train(run, callback, checkpoint_directory / run.key if checkpoint_directory else None)

    if not problem.is_thread_safe:
        yield from ((run, train_run(run, on_step)) for run in runs)
        return
    core_count, stop_event = torch.get_num_threads(), Event()

    def raise_if_stopped() -> None:
        if stop_event.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(min(core_count, MAX_THREAD_COUNT), "tuning", initializer=_initialise_thread)
    try:
        runs_by_future = {pool.submit(train_run, run, raise_if_stopped): run for run in runs}
        while runs_by_future:
            on_step()
            for future in wait(runs_by_future, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                yield runs_by_future.pop(future), future.result()
    finally:
        stop_event.set()
        pool.shutdown(cancel_futures=True)
        # Threads that start later inherit the last value that any thread set.
        torch.set_num_threads(core_count)


def _initialise_thread() -> None:
    # Torch initialises a thread lazily, from the last value that any thread set. This call forces that first.
    torch.get_num_threads()
    torch.set_num_threads(1)
    # glibc returns freed memory to the system at every step, until freeing a larger block raises its mmap threshold.
    torch.empty(30 * 2**20, dtype=torch.uint8)
