"""Compare the default search with the standard settings, and with other search algorithms, on the reference tables.

python -m benchmarks.tuning {standard,searches} [--seeds N ...]

`standard` reports the thesis's metrics on the test rows. `searches` gives random search and Optuna's TPE as many runs
as the genetic search used, and then trains each algorithm's best genome for as many updates on new seeds.
"""

from argparse import ArgumentParser
from dataclasses import astuple, replace
from functools import partial
from random import Random
from statistics import fmean

import numpy as np

from benchmarks.tables import SEEDS, TABLE_FILES, DefaultSearch, get_or_compute

from generation.engine.tuning.genes import Genome, genome_to_dict
from generation.engine.tuning.runner import train_runs
from generation.engine.tuning.search import CandidateRun
from generation.engine.tuning.tables.report import evaluate_model, evaluate_real_rows


def compare_with_standard(table_name: str, seeds: list[int]) -> None:
    print(f"{table_name}: summary distance, KS and chi-squared score, covariance distance, validation fitness")
    scores: dict[str, list] = {"tuned": [], "standard": [], "real rows": []}
    for seed in seeds:
        default = DefaultSearch(table_name, seed)
        search, splits = default.search, default.problem.splits
        for name, genome in (("tuned", search.winner), ("standard", search.space.standard_genome)):
            metrics = evaluate_model(splits, default.load_model(genome), seed)
            scores[name].append([*astuple(metrics), search.get_mean_final_fitness(genome)])
        real_fitness = default.problem.fitness_function(splits.training)
        scores["real rows"].append([*astuple(evaluate_real_rows(splits, seed)), real_fitness])
        print(f"  seed {seed}: {search.winner} won, in {default.cpu_seconds:.0f} s of CPU time")
        for name, values in scores.items():
            print(f"    {name:10}", *(f"{value:10.5g}" for value in values[-1]), flush=True)
    print("  mean")
    for name, values in scores.items():
        print(f"    {name:10}", *(f"{value:10.5g}" for value in np.mean(values, axis=0)))
    gains = np.subtract(scores["tuned"], scores["standard"]) * (-1, 1, -1, 1)
    print(f"    {'seeds won':10}", *(f"{win_count:10}" for win_count in (gains > 0).sum(0)), flush=True)


def compute_fitnesses(default: DefaultSearch, runs: list[CandidateRun]) -> dict[Genome, float]:
    """Return the mean fitness of each genome's runs. A diverged run counts as 0, the minimum."""
    fitnesses = {run: result.fitness or 0.0 for run, result in train_runs(default.problem, runs)}
    return {run.genome: fmean(fitnesses[other] for other in runs if other.genome == run.genome) for run in runs}


def run_random_search(default: DefaultSearch, budget: int) -> dict[Genome, float]:
    # The same seed reproduces the genetic search's initial population, whose fitnesses are known.
    search, rng = default.search, Random(default.search.config.seed)
    runs = [search.get_candidate_run(search.space.sample_genome(rng)) for _ in range(budget)]
    fitnesses = {run.genome: search.fitness_by_run[run] or 0.0 for run in runs if run in search.fitness_by_run}
    return fitnesses | compute_fitnesses(default, [run for run in runs if run.genome not in fitnesses])


def run_tpe_search(default: DefaultSearch, budget: int) -> dict[Genome, float]:
    import optuna  # noqa: PLC0415

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = default.search
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=search.config.seed))
    # The other algorithms' initial population replaces TPE's own random trials.
    fitnesses = run_random_search(default, search.config.population)
    for genome in fitnesses:
        study.enqueue_trial(genome_to_dict(genome))
    while len(fitnesses) < budget:
        trial, values = study.ask(), []
        for name, gene in genome_to_dict(search.space.genes).items():
            suggest = trial.suggest_int if gene.decimals is None else trial.suggest_float
            values.append(gene.clamp(suggest(name, gene.minimum, gene.maximum)))
        if (genome := tuple(values)) not in fitnesses:
            fitnesses |= compute_fitnesses(default, [search.get_candidate_run(genome)])
        study.tell(trial, fitnesses[genome])
    return fitnesses


def evaluate_algorithms(table_name: str, seed: int) -> dict[str, list[float]]:
    default = DefaultSearch(table_name, seed)
    search = default.search
    genetic = {run.genome: fitness or 0.0 for run, fitness in search.fitness_by_run.items() if not run.is_final}
    results = {
        "genetic": genetic,
        "random": run_random_search(default, len(genetic)),
        "TPE": run_tpe_search(default, len(genetic)),
    }
    best_genomes = {name: max(fitnesses, key=fitnesses.get) for name, fitnesses in results.items()}
    retest_runs = [
        replace(run, update_count=search.config.updates, is_final=False)
        for genome in set(best_genomes.values())
        for run in search.get_final_runs(genome)
    ]
    retest_fitnesses = compute_fitnesses(default, retest_runs)
    return {
        name: [len(results[name]), results[name][genome], retest_fitnesses[genome]]
        for name, genome in best_genomes.items()
    }


def compare_algorithms(table_name: str, seeds: list[int]) -> None:
    print(f"{table_name}: run count, best fitness in the search, and that genome's fitness on new seeds")
    results = [
        get_or_compute(f"{table_name}-{seed}-searches", partial(evaluate_algorithms, table_name, seed))
        for seed in seeds
    ]
    for name in results[0]:
        rows = [result[name] for result in results]
        cells = [f"{count:.0f} {best:.4f} {retest:.4f}" for count, best, retest in (*rows, np.mean(rows, axis=0))]
        print(f"  {name:8}", " | ".join(cells[:-1]), "| mean", cells[-1], flush=True)


if __name__ == "__main__":
    comparisons, parser = {"standard": compare_with_standard, "searches": compare_algorithms}, ArgumentParser()
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    options = parser.parse_args()
    for table_name in TABLE_FILES:
        comparisons[options.comparison](table_name, options.seeds)
