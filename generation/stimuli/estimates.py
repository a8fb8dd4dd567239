"""Estimate the time to generate a design's images, from measured throughput, or else from an assumed one."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Count

from evolgan_core.formatting import format_count
from generation.datasets.registry import get_dataset_cards, get_installed_scorer_cards
from generation.engine.sampling import SAMPLING_RANGES
from generation.models import SearchThroughput, Worker
from generation.stimuli.assumed_rates import ASSUMED_LATENT_DIM, Rate, get_assumed_rate
from studies.models import Stimulus, Study
from studies.seeding.design import Design
from studies.spec.schema import EVOLGAN_SOURCE

# Rendering and scoring one image in float32 takes about as long as this many evaluations of the search.
RENDER_COST = 3

# The throughput key of a recipe, and a scorer.
type ObjectiveKey = tuple[str, str]


@dataclass(frozen=True)
class GenerationEstimate:
    # With `worker_count` workers. None if an objective has neither a measured nor an assumed rate.
    seconds: float | None
    # Includes RENDER_COST for each image. It is 0 if there is nothing to generate.
    evaluation_count: int
    worker_count: int
    unmeasured_objectives: list[ObjectiveKey]
    has_measured_objective: bool

    def describe_rate(self) -> str:
        workers = format_count(self.worker_count, "worker")
        if not self.unmeasured_objectives:
            return f"at the rate measured here, with {workers}"
        basis = "partly measured here and partly assumed" if self.has_measured_objective else "assumed"
        return f"at a rate {basis} for two CPU cores, with {workers}"


def get_throughput_key(recipe: Mapping[str, Any]) -> str:
    """Return the value of SearchThroughput.dataset, with the sampler settings that determine the speed."""
    return " ".join([recipe["dataset"], *(f"{name}={recipe[name]:g}" for name in SAMPLING_RANGES if name in recipe)])


def estimate_evaluated_fraction(alpha: float, latent_dim: int) -> float:
    """Return the fraction of Algorithm 1's steps that change a coordinate. The number changed is about Poisson."""
    max_poisson_mean = alpha * latent_dim
    if max_poisson_mean <= 1:
        return 1 - math.exp(-1)
    return 1 - (2 * math.exp(-1) - math.exp(-max_poisson_mean)) / max_poisson_mean


def estimate_generation_time(design: Design, stored_counts: Mapping[str, int]) -> GenerationEstimate:
    """`stored_counts` maps a condition's label to the number of images that it already has."""
    chains = _group_snapshots_by_chain(design, stored_counts)
    objectives = list(dict.fromkeys((dataset, scorer) for dataset, scorer, *_ in chains))
    measured_rates = _get_measured_rates()
    unmeasured_objectives = [objective for objective in objectives if objective not in measured_rates]
    rates = (_get_assumed_rates(design) if unmeasured_objectives else {}) | measured_rates
    seconds = evaluation_count = 0.0
    for (dataset, scorer, _, alpha, _), snapshots in chains.items():
        rate = rates.get((dataset, scorer))
        chain_count = _estimate_evaluation_count(snapshots, alpha, rate.latent_dim if rate else ASSUMED_LATENT_DIM)
        evaluation_count += chain_count
        seconds += chain_count * rate.seconds_per_evaluation if rate else 0
    worker_count = max(1, Worker.objects.alive().count())
    return GenerationEstimate(
        seconds=seconds / worker_count if rates.keys() >= set(objectives) else None,
        evaluation_count=round(evaluation_count),
        worker_count=worker_count,
        unmeasured_objectives=unmeasured_objectives,
        has_measured_objective=len(unmeasured_objectives) < len(objectives),
    )


def estimate_remaining_time(design: Design, study: Study) -> GenerationEstimate:
    """Estimate the stimuli of `study` that have no image yet, in all waves. `design` must be the study's design."""
    generated_stimuli = Stimulus.objects.filter(condition__study=study).exclude(digest="")
    return estimate_generation_time(
        design, dict(generated_stimuli.values_list("condition__label").annotate(Count("pk")))
    )


def _get_measured_rates() -> dict[ObjectiveKey, Rate]:
    rows = SearchThroughput.objects.filter(evaluation_count__gt=0)
    return {(row.dataset, row.scorer): Rate(row.seconds / row.evaluation_count, row.latent_dim) for row in rows}


def _get_assumed_rates(design: Design) -> dict[ObjectiveKey, Rate]:
    generators, scorers, rates = get_dataset_cards(), get_installed_scorer_cards(), {}
    for condition in design.conditions:
        if condition.source_type == EVOLGAN_SOURCE:
            recipe, scorer = condition.recipe, scorers[condition.scorer] if condition.scorer else None
            if rate := get_assumed_rate(generators[recipe["dataset"]], scorer, recipe.get("steps")):
                rates[get_throughput_key(recipe), condition.scorer] = rate
    return rates


def _group_snapshots_by_chain(
    design: Design, stored_counts: Mapping[str, int]
) -> dict[tuple[str, str, str, float, int], list[tuple[int, int]]]:
    """Map (dataset, scorer, name, alpha, stream) to the (budget, missing seed count) of each condition."""
    streams = design.assign_streams()
    searched_datasets = {condition.dataset for condition in design.conditions if condition.scorer}
    snapshots = defaultdict(list)
    for condition in design.conditions:
        # A search also renders its dataset's baseline.
        needs_search = condition.source_type == EVOLGAN_SOURCE and (
            condition.scorer or condition.dataset not in searched_datasets
        )
        seed_count = len(design.stimulus_keys[condition.label]) - stored_counts.get(condition.label, 0)
        if needs_search and seed_count > 0:
            dataset, stream = get_throughput_key(condition.recipe), streams[condition.label]
            # A vote budget draws different seeds for each condition, so few of its searches serve two conditions.
            name = condition.label if design.pair_count < design.possible_pair_count else condition.dataset
            chain_key = (dataset, condition.scorer, name, condition.alpha or 0, stream)
            snapshots[chain_key].append((condition.budget or 1, seed_count))
    return snapshots


def _estimate_evaluation_count(snapshots: list[tuple[int, int]], alpha: float, latent_dim: int) -> float:
    """One chain serves all of a seed's budgets, so each seed costs its highest budget plus its renders."""
    evaluation_count = float(RENDER_COST * sum(seed_count for _, seed_count in snapshots))
    covered_seed_count = 0
    for budget, seed_count in sorted(snapshots, reverse=True):
        seed_cost = 1 + RENDER_COST + (budget - 1) * estimate_evaluated_fraction(alpha, latent_dim)
        evaluation_count += seed_cost * max(0, seed_count - covered_seed_count)
        covered_seed_count = max(covered_seed_count, seed_count)
    return evaluation_count
