"""The six genes, and the thesis's crossover, mutation and selection operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

CROSSOVER_PROBABILITY = 0.6
MUTATION_PROBABILITY = 0.1
# The probability that each gene changes, given that its genome mutates.
GENE_MUTATION_PROBABILITY = 1 / 3

# One value per gene, in the order of GENE_LABELS.
Genome = tuple[float, ...]
GENE_LABELS = {
    "batch": "Batch size",
    "learning_rate": "Learning rate",
    "beta1": "Adam's β₁",
    "beta2": "Adam's β₂",
    "critic_steps": "Critic steps",
    "penalty": "Penalty weight",
}


@dataclass(frozen=True)
class Gene:
    minimum: float
    maximum: float
    # The smallest and the largest absolute change that a mutation makes.
    mutation_range: tuple[float, float]
    # None for an integer gene.
    decimals: int | None = None

    def sample(self, rng: Random) -> float:
        if self.decimals is None:
            return rng.randint(int(self.minimum), int(self.maximum))
        return self.clamp(rng.uniform(self.minimum, self.maximum))

    def mutate(self, value: float, rng: Random) -> float:
        return self.clamp(value + rng.choice((-1, 1)) * rng.uniform(*self.mutation_range))

    def clamp(self, value: float) -> float:
        """Restrict `value` to the gene's range and precision."""
        return round(min(max(value, self.minimum), self.maximum), self.decimals)


@dataclass(frozen=True)
class SearchSpace:
    genes: tuple[Gene, ...]
    # The baseline for the winner. It is not a member of any population.
    standard_genome: Genome

    def sample_genome(self, rng: Random) -> Genome:
        return tuple(gene.sample(rng) for gene in self.genes)

    def mutate_genome(self, genome: Genome, rng: Random) -> Genome:
        if rng.random() >= MUTATION_PROBABILITY:
            return genome
        return tuple(
            gene.mutate(value, rng) if rng.random() < GENE_MUTATION_PROBABILITY else value
            for gene, value in zip(self.genes, genome, strict=True)
        )


def genome_to_dict(genome: Genome) -> dict[str, Any]:
    return dict(zip(GENE_LABELS, genome, strict=True))


def cross_genomes(first: Genome, second: Genome, rng: Random) -> tuple[Genome, Genome]:
    """Apply one-point crossover with CROSSOVER_PROBABILITY."""
    if rng.random() >= CROSSOVER_PROBABILITY:
        return first, second
    index = rng.randrange(1, len(first))
    return first[:index] + second[index:], second[:index] + first[index:]


def compute_selection_weights(fitnesses: Sequence[float | None]) -> list[int]:
    """Return each candidate's roulette-wheel weight: its ascending rank, or 0 if it diverged.

    Raw fitnesses such as 0.96 and 0.98 would give almost equal weights, and negative ones are not valid weights.
    """
    finite_fitnesses = [fitness for fitness in fitnesses if fitness is not None]
    if not finite_fitnesses:
        return [1] * len(fitnesses)
    return [0 if fitness is None else 1 + sum(other < fitness for other in finite_fitnesses) for fitness in fitnesses]
