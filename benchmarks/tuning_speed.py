"""Measure candidates per hour on Adult, against the same code training them sequentially in float32 on the same cores.

python -m benchmarks.tuning_speed [UPDATES]

The two variants alternate, so that changes in machine load affect both. In each round they train and evaluate the
first genomes of the default search for a new seed, so no genome repeats.
"""

import sys
import time

import torch

from benchmarks.tables import load_problem

from generation.engine.tuning.config import TABLE_PRESETS
from generation.engine.tuning.runner import train_runs
from generation.engine.tuning.search import CandidateRun, Search
from generation.engine.tuning.tables.problem import TableProblem

ROUND_COUNT = 5
CANDIDATE_COUNT = 10


def main(update_count: int | None = None) -> None:
    config = TABLE_PRESETS["quick"].with_overrides(population=CANDIDATE_COUNT, updates=update_count)
    concurrent = load_problem("adult", 0)
    sequential = TableProblem(concurrent.splits, torch.float32)
    sequential.is_thread_safe = False
    variants = {"sequential in float32": sequential, f"concurrent in {concurrent.dtype}": concurrent}
    total_seconds, total_fitness = dict.fromkeys(variants, 0.0), dict.fromkeys(variants, 0.0)
    core_count = torch.get_num_threads()
    print(f"{ROUND_COUNT} rounds of {config.population} candidates of {config.updates} updates; cores: {core_count}")
    for problem in variants.values():
        list(train_runs(problem, [CandidateRun(problem.space.standard_genome, 0, 2)]))
    for seed in range(ROUND_COUNT):
        round_seconds = []
        for name, problem in variants.items():
            start_time = time.perf_counter()
            results = train_runs(problem, Search(config.with_overrides(seed=seed), problem.space).ask())
            total_fitness[name] += sum(result.fitness or 0 for _, result in results)
            round_seconds.append(time.perf_counter() - start_time)
            total_seconds[name] += round_seconds[-1]
        print(f"  round {seed + 1}: {round_seconds[0] / round_seconds[1]:.2f}×", flush=True)
    run_count, (baseline_seconds, _) = ROUND_COUNT * config.population, total_seconds.values()
    for name, seconds in total_seconds.items():
        rate, mean_fitness = 3600 * run_count / seconds, total_fitness[name] / run_count
        print(f"{name}: {rate:,.0f} an hour ({baseline_seconds / seconds:.2f}×), mean fitness {mean_fitness:.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
