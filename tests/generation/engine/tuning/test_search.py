"""The genetic algorithm, with a formula in place of training."""

import math
import threading
from collections import Counter
from itertools import pairwise
from random import Random
from statistics import fmean

import pytest
import torch

from generation.engine.errors import EngineError
from generation.engine.tuning import photos
from generation.engine.tuning.config import TABLE_PRESETS, SearchConfig
from generation.engine.tuning.genes import compute_selection_weights, cross_genomes
from generation.engine.tuning.problem import RunResult
from generation.engine.tuning.runner import run_search, train_runs
from generation.engine.tuning.search import Search
from generation.engine.tuning.tables.problem import TABLE_SPACE

CONFIG = SearchConfig(population=20, generations=8, updates=1, final_updates=2, finalists=3, retests=2)


def compute_centrality(run):
    """Return a negative fitness that is highest at the centre of every gene's range."""
    genes = zip(TABLE_SPACE.genes, run.genome, strict=True)
    return -sum(((value - gene.minimum) / (gene.maximum - gene.minimum) - 0.5) ** 2 for gene, value in genes)


class FormulaProblem:
    space, is_thread_safe = TABLE_SPACE, False

    def __init__(self, fitness=compute_centrality, max_run_count=math.inf):
        self.fitness, self.max_run_count, self.trained_runs = fitness, max_run_count, []

    def train(self, run, on_step, checkpoint_path):
        if len(self.trained_runs) >= self.max_run_count:
            raise KeyboardInterrupt
        self.trained_runs.append(run)
        return RunResult(self.fitness(run), {"weights": run.key.encode()} if run.is_final else {})


def run_to_completion(problem, directory, config=CONFIG):
    run_search(search := Search(config, TABLE_SPACE), problem, directory)
    return search


def test_population_improves_and_best_fitness_never_decreases(tmp_path):
    history = run_to_completion(FormulaProblem(), tmp_path).history

    assert all(later.best_fitness >= earlier.best_fitness for earlier, later in pairwise(history))
    assert history[-1].best_fitness > history[0].best_fitness
    assert history[-1].mean_fitness > history[0].mean_fitness / 2


def test_selection_weights_follow_rank_even_for_negative_fitnesses():
    assert compute_selection_weights([-3.0, None, -1.0, -2.0]) == [1, 0, 3, 2]
    assert compute_selection_weights([None, None]) == [1, 1]


def test_one_point_crossover_has_probability_0_6():
    rng = Random(0)
    children = [cross_genomes((0,) * 6, (1,) * 6, rng) for _ in range(4000)]

    assert all(list(first) == sorted(first) and second == tuple(1 - x for x in first) for first, second in children)
    assert Counter(sum(first) for first, _ in children).keys() == set(range(6))
    assert fmean(any(first) for first, _ in children) == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("space", [TABLE_SPACE, photos.PHOTO_SPACE])
def test_mutation_has_probability_0_1_and_respects_gene_ranges(space):
    rng = Random(0)
    parents = [space.sample_genome(rng) for _ in range(10_000)]
    children = [space.mutate_genome(parent, rng) for parent in parents]

    # A mutation may select no gene, or be clamped to the same value.
    assert 0.075 < fmean(child != parent for child, parent in zip(children, parents, strict=True)) < 0.1
    for gene, values in zip(space.genes, zip(*children, space.standard_genome, strict=True), strict=True):
        assert gene.minimum <= min(values) <= max(values) <= gene.maximum


def test_repeated_genome_is_trained_once(tmp_path):
    search = run_to_completion(problem := FormulaProblem(), tmp_path)
    candidates = [run.genome for run in problem.trained_runs if not run.is_final]

    assert len(set(candidates)) == len(candidates) == sum(generation.trained_count for generation in search.history)
    assert len(candidates) < 0.7 * CONFIG.population * (CONFIG.generations + 1)


def test_search_depends_on_the_seed_but_not_on_the_order_of_results(tmp_path):
    reversed_search = Search(CONFIG, TABLE_SPACE)
    while runs := reversed_search.ask():
        reversed_search.tell(runs[-1], compute_centrality(runs[-1]))

    assert reversed_search.build_summary() == run_to_completion(FormulaProblem(), tmp_path / "a").build_summary()
    assert (
        reversed_search.winner
        != run_to_completion(FormulaProblem(), tmp_path / "b", CONFIG.with_overrides(seed=1)).winner
    )


def test_interrupted_search_repeats_no_run_and_has_the_same_result(tmp_path):
    uninterrupted_search, trained_runs, search = (
        run_to_completion(uninterrupted_problem := FormulaProblem(), tmp_path / "complete"),
        [],
        None,
    )
    while not search:
        try:
            search = run_to_completion(problem := FormulaProblem(max_run_count=7), tmp_path / "stopped")
        except KeyboardInterrupt:
            continue
        finally:
            trained_runs += problem.trained_runs

    assert trained_runs == uninterrupted_problem.trained_runs
    assert search.build_summary() == uninterrupted_search.build_summary()


@pytest.mark.parametrize("diverged_fitness", [None, math.nan, math.inf])
def test_diverged_candidate_ranks_last_and_the_search_continues(tmp_path, diverged_fitness):
    search = run_to_completion(
        FormulaProblem(lambda run: diverged_fitness if run.genome[0] > 200 else compute_centrality(run)), tmp_path
    )

    assert search.history[0].diverged_count > search.history[-1].diverged_count
    assert max(batch_size for batch_size, *_ in search.finalists) <= 200


def test_search_raises_if_every_finalist_diverges(tmp_path):
    with pytest.raises(EngineError, match="Every finalist diverged"):
        run_to_completion(FormulaProblem(lambda run: None), tmp_path).build_summary()


def test_new_seeds_choose_the_winner_and_its_weights_are_kept(tmp_path):
    search = run_to_completion(
        problem := FormulaProblem(lambda run: compute_centrality(run) * (-1 if run.is_final else 1)), tmp_path
    )
    seeds = [{run.seed for run in problem.trained_runs if run.is_final == is_final} for is_final in (False, True)]
    best_run = search.get_best_final_run(search.winner)

    assert search.winner == search.finalists[-1]
    assert len(seeds[1] - seeds[0]) == CONFIG.retests
    assert (tmp_path / best_run.key / "weights").read_text() == best_run.key


def test_thesis_preset_has_the_thesis_size_and_config_checks_ranges():
    assert (TABLE_PRESETS["thesis"].population, TABLE_PRESETS["thesis"].generations) == (250, 20)
    with pytest.raises(EngineError, match="population: The value must be from 2 to 1,000, not 1"):
        CONFIG.with_overrides(population=1)


def test_thread_safe_runs_train_concurrently_on_one_core_each():
    barrier, original_thread_count = threading.Barrier(2, timeout=30), torch.get_num_threads()
    problem = FormulaProblem(lambda run: barrier.wait() * 0 + torch.get_num_threads())
    problem.is_thread_safe, caller_thread_counts = True, set()
    torch.set_num_threads(2)
    try:
        results = train_runs(
            problem, Search(CONFIG, TABLE_SPACE).ask()[:4], lambda: caller_thread_counts.add(torch.get_num_threads())
        )
        assert [result.fitness for _, result in results] == [1] * 4
        assert caller_thread_counts == {2}
    finally:
        torch.set_num_threads(original_thread_count)
