import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from generation.engine import evolve
from generation.engine.chains import Chain
from generation.engine.errors import EngineError
from generation.engine.evolgan import search_chains
from generation.engine.objective import Objective
from generation.engine.priors import sample_uniform

LATENT_DIM = 12


class IdentityGenerator:
    """Reshapes the latent vector into a 2×2 image."""

    latent_dim = LATENT_DIM

    def __call__(self, z):
        return z.reshape(-1, 3, 2, 2)


def score_with_ties(images):
    # Integer scores produce ties, and do not depend on a batch's rounding.
    return (images.double().flatten(1) * 3).round().abs().remainder(4).sum(1)


def score_sum(images):
    return images.double().flatten(1).sum(1)


def run_algorithm_1(seed, budget, alpha, scorer):
    """The paper's pseudo-code, line by line, with z₀ counted in the budget."""

    def score_latent(z):
        return scorer(IdentityGenerator()(torch.tensor(z)[None])).item()

    rng = Chain(seed, alpha, (budget,)).create_rng()
    z = np.random.RandomState(seed).standard_normal(LATENT_DIM).astype(np.float32)
    for _ in range(budget - 1):
        r = max(1 / LATENT_DIM, min(1, alpha * rng.random()))
        child = z.copy()
        mutation_mask = [rng.random() < r for _ in range(LATENT_DIM)]
        for j in range(LATENT_DIM):
            if mutation_mask[j]:
                child[j] = rng.standard_normal()
        if score_latent(z) < score_latent(child):
            z = child
    return z


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seeds=st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=6),
    budgets=st.sets(st.integers(1, 30), min_size=1, max_size=3),
    alpha=st.sampled_from([0, 0.01, 1 / 7, 1, 3, math.inf]),
    batch=st.integers(1, 7),
    scorer=st.sampled_from([score_with_ties, score_sum]),
)
def test_batched_search_matches_algorithm_1(seeds, budgets, alpha, batch, scorer):
    results = list(evolve(IdentityGenerator(), scorer, seeds, budgets, alpha, batch=batch))

    assert [(result.seed, result.budget) for result in results] == [
        (seed, budget) for seed in seeds for budget in sorted(budgets)
    ]
    for result in results:
        assert np.array_equal(result.z, run_algorithm_1(result.seed, result.budget, alpha, scorer))
        assert result.score == scorer(torch.tensor(result.z)[None]).item() >= result.score0


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seeds=st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=6),
    budgets=st.sets(st.integers(1, 30), min_size=1, max_size=3),
    alphas=st.lists(st.sampled_from([0, 1 / 7, math.inf]), min_size=1, max_size=2),
    speculative_batch_size=st.sampled_from([4, 8, 32]),
    scorer=st.sampled_from([score_with_ties, score_sum]),
)
def test_speculative_steps_give_the_results_of_single_steps(seeds, budgets, alphas, speculative_batch_size, scorer):
    chains = [Chain(seed, alpha, tuple(budgets)) for seed in seeds for alpha in alphas]
    stepwise, speculative = (Objective(IdentityGenerator(), scorer, batch=32) for _ in range(2))
    speculative.speculative_batch_size = speculative_batch_size

    for result, expected in zip(search_chains(speculative, chains), search_chains(stepwise, chains), strict=True):
        assert np.array_equal(result.z, run_algorithm_1(result.seed, result.budget, result.alpha, scorer))
        assert (result.evaluations, result.trajectory) == (expected.evaluations, expected.trajectory)


def test_one_chain_takes_three_steps_in_a_speculative_batch_of_eight():
    objective, batches = Objective(IdentityGenerator(), score_sum), []
    objective.speculative_batch_size = 8

    (result,) = search_chains(objective, [Chain(0, math.inf, (30,))], on_step=lambda: batches.append(None))

    assert (result.evaluations, len(batches)) == (30, 10)


def test_budget_one_returns_z0():
    (result,) = evolve(IdentityGenerator(), score_sum, [5], [1], alpha=1)

    assert (result.changed, result.evaluations, result.score) == (0, 1, result.score0)


class WideGenerator:
    latent_dim = 300

    def __call__(self, z):
        return z.reshape(-1, 3, 10, 10)


class IncreasingScorer:
    """Scores each image above the previous one, so that every mutation is selected: the worst case for Table 1."""

    def __init__(self):
        self.count = 0

    def __call__(self, images):
        self.count += len(images)
        return torch.arange(self.count - len(images), self.count)


@pytest.mark.parametrize("alpha", [0, 0.01, 0.05, 1, math.inf])
def test_changed_coordinates_stay_within_the_bounds_of_table_1(alpha):
    budget, d = 10, WideGenerator.latent_dim

    mean_changed_count = np.mean(
        [result.changed for result in evolve(WideGenerator(), IncreasingScorer(), range(300), [budget], alpha)]
    )

    assert mean_changed_count <= min(max(alpha, 1 / d) * budget * d, d)
    assert mean_changed_count >= {0: 0.9 * (budget - 1), 1: 0.98 * d, math.inf: d}.get(alpha, 0)


def test_empty_mutations_spend_budget_but_are_not_evaluated():
    scorer = IncreasingScorer()

    results = list(evolve(WideGenerator(), scorer, range(50), [101], alpha=0))

    assert np.mean([result.evaluations - 1 for result in results]) == pytest.approx(63.3, abs=2)
    rendered_count = 2 * len(results)
    assert scorer.count == sum(result.evaluations for result in results) + rendered_count


def test_independent_budgets_share_z0_but_not_their_results():
    def count_equal_results(independent):
        results = list(evolve(IdentityGenerator(), score_sum, range(100), [20, 40], math.inf, independent=independent))
        assert all(np.array_equal(a.z0, b.z0) for a, b in zip(results[::2], results[1::2], strict=True))
        return sum(np.array_equal(a.z, b.z) for a, b in zip(results[::2], results[1::2], strict=True))

    assert count_equal_results(independent=False) > 35
    assert count_equal_results(independent=True) < 4


def test_mutations_come_from_the_generators_own_prior():
    generator = IdentityGenerator()
    generator.prior = sample_uniform

    (result,) = evolve(generator, score_sum, [0], [400], alpha=0)

    assert 0.5 < result.z.min() <= result.z.max() <= 1


def test_batch_size_halves_after_an_out_of_memory_error():
    def score_with_memory_limit(images):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return score_sum(images)

    limited_scores, expected_scores = (
        [result.score for result in evolve(IdentityGenerator(), scorer, range(9), [9], 1)]
        for scorer in (score_with_memory_limit, score_sum)
    )

    assert limited_scores == expected_scores


@pytest.mark.parametrize(
    ("overrides", "expected_path", "expected_message"),
    [
        ({"budgets": [0]}, ("budgets",), "must have at least one value, each 1 or more, not [0]."),
        ({"alpha": math.nan}, ("alpha",), "must be a number from 0 to inf, not nan."),
        ({"seeds": [-1]}, ("seeds",), "each must be an integer from 0 to 4294967295, not -1."),
        ({"precision": "half"}, ("precision",), "must be float32, bfloat16 or int8, not 'half'."),
        ({"batch": 0}, ("batch",), "must be 1 or more, not 0."),
        ({"generator": score_sum}, ("generator",), "must be a callable with a latent_dim attribute."),
        ({"scorer": lambda images: torch.zeros(5)}, (), "The scorer returned 5 scores for 1 images."),
        (
            {"scorer": lambda images: score_sum(images) * math.nan},
            (),
            "The scorer returned a score that is not a finite number.",
        ),
    ],
)
def test_evolve_rejects_an_invalid_argument(overrides, expected_path, expected_message):
    arguments = {"generator": IdentityGenerator(), "scorer": score_sum, "seeds": [0], "budgets": [3], "alpha": 0}

    with pytest.raises(EngineError) as raised:
        list(evolve(**arguments | overrides))

    assert [(error.path, error.message) for error in raised.value.errors] == [(expected_path, expected_message)]
    assert not raised.value.retryable
