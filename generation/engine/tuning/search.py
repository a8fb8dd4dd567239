"""The genetic algorithm, with an ask-and-tell interface. It does no training.

Its state is a function of the config and the fitnesses. To resume a search, replay the results into a new instance.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from random import Random
from statistics import fmean
from typing import Any, Self

from generation.engine.errors import EngineError
from generation.engine.tuning.config import SearchConfig
from generation.engine.tuning.genes import Genome, SearchSpace, compute_selection_weights, cross_genomes, genome_to_dict

ELITE_COUNT = 2
# For progress estimates: the typical fraction of a generation that no earlier generation contained.
NEW_GENOME_FRACTION = 0.5
# The fixed cost of one optimiser step, as an equivalent number of samples.
STEP_OVERHEAD_SAMPLES = 60


@dataclass(frozen=True)
class CandidateRun:
    """One training of one genome."""

    genome: Genome
    seed: int
    update_count: int
    # A final run retests a finalist, and its weights are kept.
    is_final: bool = False

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(tuple(data["genome"]), data["seed"], data["updates"], data["final"])

    def to_dict(self) -> dict[str, Any]:
        """Return the form that a job's parameters store."""
        return {"genome": self.genome, "seed": self.seed, "updates": self.update_count, "final": self.is_final}

    @property
    def key(self) -> str:
        return "_".join(map(str, ("final" if self.is_final else "search", self.seed, self.update_count, *self.genome)))

    @property
    def estimated_cost(self) -> float:
        """Approximately proportional to the training time."""
        batch_size, *_, critic_step_count, _ = self.genome
        return self.update_count * (batch_size + STEP_OVERHEAD_SAMPLES) * (critic_step_count + 1)


@dataclass(frozen=True)
class GenerationSummary:
    # Over the candidates that did not diverge. None if all of them did.
    best_fitness: float | None
    mean_fitness: float | None
    diverged_count: int
    # The number of genomes that no earlier generation contained.
    trained_count: int

    def to_dict(self) -> dict[str, Any]:
        """Return an entry of the report's `history`."""
        return {
            "best": self.best_fitness,
            "mean": self.mean_fitness,
            "diverged": self.diverged_count,
            "trained": self.trained_count,
        }


class Search:
    """Maximises the fitness. A fitness of None means that the training diverged, and ranks last."""

    def __init__(self, config: SearchConfig, space: SearchSpace) -> None:
        self.config, self.space, self._rng = config, space, Random(config.seed)
        # All candidates share one training seed, which reduces the noise in their ranking.
        self._seed, *self._retest_seeds = Random(f"seeds {config.seed}").sample(range(2**31), 1 + config.retests)
        self.fitness_by_run: dict[CandidateRun, float | None] = {}
        self.history: list[GenerationSummary] = []
        self.population = [space.sample_genome(self._rng) for _ in range(config.population)]
        self.finalists: list[Genome] = []
        self._elite: list[Genome] = []
        # An ordered set.
        self._seen_genomes: dict[Genome, None] = {}

    def ask(self) -> list[CandidateRun]:
        """Return the runs that can train now, in any order, with the longest first. Empty once the search ends."""
        while not (pending_runs := self._get_pending_runs()) and not self.finalists:
            self._advance_generation()
        return sorted(pending_runs, key=lambda run: -run.estimated_cost)

    def tell(self, run: CandidateRun, fitness: float | None) -> None:
        self.fitness_by_run[run] = fitness if fitness is not None and math.isfinite(fitness) else None

    def replay_results(self, fitness_by_key: Mapping[str, float | None]) -> list[CandidateRun]:
        """Tell every fitness that `fitness_by_key` has for a requested run, and return the runs still pending."""
        while known_runs := [run for run in self.ask() if run.key in fitness_by_key]:
            for run in known_runs:
                self.tell(run, fitness_by_key[run.key])
        return self.ask()

    def get_candidate_run(self, genome: Genome) -> CandidateRun:
        return CandidateRun(genome, self._seed, self.config.updates)

    def get_final_runs(self, genome: Genome) -> list[CandidateRun]:
        return [CandidateRun(genome, seed, self.config.final_updates, is_final=True) for seed in self._retest_seeds]

    def get_mean_final_fitness(self, genome: Genome) -> float:
        return fmean(map(self._get_sortable_fitness, self.get_final_runs(genome)))

    def get_best_final_run(self, genome: Genome) -> CandidateRun | None:
        """Return None if every final run of `genome` diverged."""
        best_run = max(self.get_final_runs(genome), key=self._get_sortable_fitness)
        return None if self.fitness_by_run[best_run] is None else best_run

    @property
    def winner(self) -> Genome:
        def get_sort_key(genome: Genome) -> tuple[float, float]:
            # If every finalist diverged on some seed, all means are -inf and the best single run decides.
            best_fitness = max(map(self._get_sortable_fitness, self.get_final_runs(genome)))
            return self.get_mean_final_fitness(genome), best_fitness

        winner = max(self.finalists, key=get_sort_key)
        if self.get_best_final_run(winner) is None:
            message = "Every finalist diverged. Search again with a larger population or another seed."
            raise EngineError(message, code="diverged")
        return winner

    def build_summary(self) -> dict[str, Any]:
        """Return the history as JSON data. Once the search has ended, add its finalists, with the winner first."""

        def describe_genome(genome: Genome) -> dict[str, Any]:
            fitnesses = [self.fitness_by_run[run] for run in self.get_final_runs(genome)]
            return {"genes": genome_to_dict(genome), "retests": fitnesses}

        pending_runs = self.ask()
        summary = {"plan": asdict(self.config), "history": [generation.to_dict() for generation in self.history]}
        if pending_runs:
            return summary
        other_finalists = [genome for genome in self.finalists if genome != self.winner]
        finalists = [
            describe_genome(genome) | {"fitness": self.fitness_by_run[self.get_candidate_run(genome)]}
            for genome in (self.winner, *sorted(other_finalists, key=self.get_mean_final_fitness, reverse=True))
        ]
        return summary | {"finalists": finalists, "standard": describe_genome(self.space.standard_genome)}

    @property
    def stage_name(self) -> str:
        return "Finalists" if self.finalists else f"Generation {len(self.history)} of {self.config.generations}"

    @property
    def progress(self) -> float:
        """An estimate, from 0 to 1."""
        config, stage_index = self.config, len(self.history)
        new_runs = [run for run in self._get_stage_runs() if run.is_final or run.genome not in self._seen_genomes]
        initial_cost = config.population * config.updates
        stage_costs = [
            initial_cost,
            *[NEW_GENOME_FRACTION * initial_cost] * config.generations,
            (config.finalists + 1) * config.retests * config.final_updates,
        ]
        stage_progress = fmean(run in self.fitness_by_run for run in new_runs) if new_runs else 1
        return (sum(stage_costs[:stage_index]) + stage_progress * stage_costs[stage_index]) / sum(stage_costs)

    def _get_stage_runs(self) -> list[CandidateRun]:
        if self.finalists:
            genomes = dict.fromkeys([*self.finalists, self.space.standard_genome])
            return [run for genome in genomes for run in self.get_final_runs(genome)]
        return [self.get_candidate_run(genome) for genome in dict.fromkeys(self.population)]

    def _get_pending_runs(self) -> list[CandidateRun]:
        return [run for run in self._get_stage_runs() if run not in self.fitness_by_run]

    def _advance_generation(self) -> None:
        trained_count = len(set(self.population) - self._seen_genomes.keys())
        self._seen_genomes |= dict.fromkeys(self.population)
        # The elite parents replace the worst children, unless they are among the children already.
        missing_elite = [genome for genome in self._elite if genome not in self.population]
        survivors = self._sort_by_fitness(self.population + missing_elite)[: self.config.population]
        fitnesses = [self.fitness_by_run[self.get_candidate_run(genome)] for genome in survivors]
        finite_fitnesses = [fitness for fitness in fitnesses if fitness is not None]
        self.history.append(
            GenerationSummary(
                best_fitness=max(finite_fitnesses, default=None),
                mean_fitness=fmean(finite_fitnesses) if finite_fitnesses else None,
                diverged_count=len(fitnesses) - len(finite_fitnesses),
                trained_count=trained_count,
            )
        )
        if len(self.history) > self.config.generations:
            self.finalists = self._sort_by_fitness(self._seen_genomes)[: self.config.finalists]
        else:
            self._elite = list(dict.fromkeys(survivors))[:ELITE_COUNT]
            self.population = self._breed_children(survivors, compute_selection_weights(fitnesses))

    def _breed_children(self, parents: list[Genome], weights: list[int]) -> list[Genome]:
        children: list[Genome] = []
        while len(children) < len(parents):
            first, second = self._rng.choices(parents, weights, k=2)
            offspring = cross_genomes(first, second, self._rng)
            children += [self.space.mutate_genome(child, self._rng) for child in offspring]
        return children[: len(parents)]

    def _sort_by_fitness(self, genomes: Iterable[Genome]) -> list[Genome]:
        return sorted(genomes, key=lambda genome: -self._get_sortable_fitness(self.get_candidate_run(genome)))

    def _get_sortable_fitness(self, run: CandidateRun) -> float:
        fitness = self.fitness_by_run[run]
        return -math.inf if fitness is None else fitness
