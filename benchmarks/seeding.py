"""Seeding through a real Celery worker beside the engine alone, on `flowers`; then the diversity of its conditions.

python -m benchmarks.seeding
"""

import math
import subprocess
import time

import psutil

from benchmarks.installation import COMMAND, DATA_DIRECTORY

from analytics.tables.images import build_diversity_tables
from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from console.terminal import format_table
from generation.datasets.loading import load_objective
from generation.engine.chains import Chain
from generation.engine.evolgan import search_chains
from generation.models import Job
from generation.stimuli.planning import request_diversity
from studies.models import Study
from studies.spec.toml import parse_spec

SEED_COUNT, BUDGET, ALPHAS = 100, 40, [0, math.inf]


def wait_for_jobs(worker: psutil.Popen) -> float:
    """Return the worker's peak memory while the jobs run, in MB."""
    peak_bytes = 0
    while Job.objects.filter(state__in=["queued", "running"]).exists():
        peak_bytes = max(peak_bytes, worker.memory_info().rss)
        time.sleep(0.2)
    return peak_bytes / 1e6


def seed_through_celery(worker: psutil.Popen, slug: str, seed_count: int, budget: int) -> tuple[Study, float]:
    start_time, block = (
        time.perf_counter(),
        {"dataset": "flowers", "budgets": [budget], "alphas": ALPHAS, "seeds": seed_count},
    )
    study = seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": slug, "evolgan": [block]}), DATA_DIRECTORY).study
    print(f"{seed_count} seeds at budget {budget}: the worker's peak memory is {wait_for_jobs(worker):.0f} MB")
    return study, time.perf_counter() - start_time


def main() -> None:
    objective = load_objective("flowers", "realism")
    list(search_chains(objective, [Chain(seed, 1, (3,)) for seed in range(objective.batch_size)]))
    with psutil.Popen([*COMMAND, "worker"], stdout=subprocess.DEVNULL) as worker:
        try:
            # The first study also loads the models.
            seed_through_celery(worker, "small", SEED_COUNT // 10, BUDGET // 10)
            study, celery_seconds = seed_through_celery(worker, "timed", SEED_COUNT, BUDGET)
            start_time = time.perf_counter()
            results = list(
                search_chains(
                    objective, [Chain(seed, alpha, (BUDGET,)) for seed in range(SEED_COUNT) for alpha in ALPHAS]
                )
            )
            engine_seconds = time.perf_counter() - start_time
            evaluation_count = sum(result.evaluations for result in results)
            engine_rate, celery_rate = evaluation_count / engine_seconds, evaluation_count / celery_seconds
            print(
                f"Evaluations/s: engine {engine_rate:.1f}, Celery {celery_rate:.1f} ({celery_rate / engine_rate:.0%})"
            )
            request_diversity(study)
            wait_for_jobs(worker)
        finally:
            worker.terminate()
    print(*map(format_table, build_diversity_tables(study, "")))


if __name__ == "__main__":
    main()
