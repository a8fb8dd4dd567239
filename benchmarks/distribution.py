"""The overhead of distribution: the same seeds through two workers, and split between two processes of the bare engine.

python -m benchmarks.scaled_out distribution [--seeds 40]

Each process has one thread, and each worker a data directory of its own.
"""

import argparse
import math
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil
import torch
from django.db import connections

from benchmarks.installation import DATA_DIRECTORY, run_worker

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from generation.datasets.loading import load_objective
from generation.engine.chains import Chain
from generation.engine.evolgan import search_chains
from generation.models import Job, Worker
from studies.spec.toml import parse_spec

WORKER_COUNT, BUDGET, ALPHAS = 2, 40, [0, math.inf]


def run_engine(seeds: range, budget: int) -> None:
    torch.set_num_threads(1)
    chains = [Chain(seed, alpha, (budget,)) for seed in seeds for alpha in ALPHAS]
    list(search_chains(load_objective("flowers", "realism"), chains))


def run_through_workers(slug: str, seed_count: int, budget: int) -> None:
    block = {"dataset": "flowers", "budgets": [budget], "alphas": ALPHAS, "seeds": seed_count}
    jobs = Job.objects.for_study(
        seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": slug, "evolgan": [block]}), DATA_DIRECTORY).study
    )
    while jobs.unfinished().exists():
        time.sleep(0.2)
    assert not jobs.stopped().exists()


def get_cpu_seconds() -> float:
    """Sum over all descendants of the parent process, which include the services."""
    total = 0.0
    for process in psutil.Process().parent().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def print_timing(title: str) -> Iterator[None]:
    start_time, start_cpu_seconds = time.perf_counter(), get_cpu_seconds()
    yield
    elapsed_seconds, cpu_seconds = time.perf_counter() - start_time, get_cpu_seconds() - start_cpu_seconds
    print(f"{title}: {elapsed_seconds:.1f} s, and {cpu_seconds:.1f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=40)
    seed_count = parser.parse_args().seeds
    with ExitStack() as stack:
        # Forked while this process has no connection or thread for them to inherit.
        connections.close_all()
        engines = stack.enter_context(multiprocessing.get_context("fork").Pool(WORKER_COUNT, run_engine, (range(4), 2)))
        for index in range(WORKER_COUNT):
            stack.enter_context(run_worker(EVOLGAN_DATA_DIR=str(DATA_DIRECTORY / f"gpu{index}"), OMP_NUM_THREADS="1"))
        while Worker.objects.alive().count() < WORKER_COUNT:
            time.sleep(0.2)
        # Both load their models here.
        run_through_workers("warm-up", 16, 2)

        with print_timing("Two workers"):
            run_through_workers("timed", seed_count, BUDGET)
        with print_timing("Two bare engines"):
            engines.starmap(
                run_engine, [(range(offset, seed_count, WORKER_COUNT), BUDGET) for offset in range(WORKER_COUNT)], 1
            )


if __name__ == "__main__":
    main()
