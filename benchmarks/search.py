"""Compare the search's throughput with the paper's method, on a GPU if there is one. It needs no Django.

python -m benchmarks.search [full | flowers | flowers-256 | short | gain | steps] [--float32 | --int8] [--seeds N]

`full` is StyleGAN2 config-f at 256 px with Koncept512, on random weights. `short` times single searches from a cold
start. `gain` is the share of the score gain that reduced precision keeps, and `steps` is that share within each step.
"""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import update_bn

from benchmarks.paper_baseline import create_random_weights, run_baseline_search, run_reference_stylegan2

from generation.engine import evolve, load_generator, load_scorer
from generation.engine.backbones import load_pretrained
from generation.engine.catalogue import BUNDLED_DIRECTORY
from generation.engine.chains import Chain
from generation.engine.cpu.search import MIN_TOTAL_BUDGET
from generation.engine.evolgan import search_chains
from generation.engine.generators.fastgan import FastGan
from generation.engine.generators.stylegan2 import StyleGan2
from generation.engine.hardware import get_default_device, get_device_name
from generation.engine.objective import Objective
from generation.engine.priors import sample_initial_latent
from generation.engine.scorers import realism
from generation.engine.scorers.inception import KONCEPT_INPUT_SIZE, Koncept512, create_backbone, create_koncept_head

DEVICE, BUDGET = get_default_device(), 40
ScoreFunction = Callable[[Tensor], Tensor]


def copy_to_device(value: Any) -> Any:
    if is_dataclass(value):
        return replace(value, **{item.name: copy_to_device(getattr(value, item.name)) for item in fields(value)})
    if isinstance(value, list):
        return list(map(copy_to_device, value))
    return value.to(DEVICE) if isinstance(value, Tensor) else value


def build_full_size_models(precision: str | None = None) -> tuple[Objective, ScoreFunction]:
    weights = create_random_weights()
    backbone, head = create_backbone().to(DEVICE), create_koncept_head().eval().to(DEVICE)
    generator = StyleGan2(weights).to(DEVICE)
    # With default statistics the activations would decay to nearly zero, on which a GPU runs faster than on real data.
    update_bn([F.interpolate(generator(torch.randn(2, generator.latent_dim)), KONCEPT_INPUT_SIZE)], backbone)
    objective = Objective(generator, Koncept512(deepcopy(backbone.eval()), deepcopy(head)).to(DEVICE), precision)
    weights = copy_to_device(weights)

    def score_latent(z: Tensor) -> Tensor:
        image = F.interpolate(run_reference_stylegan2(weights, z), KONCEPT_INPUT_SIZE, mode="bilinear")
        return head(backbone(image).mean((2, 3)))

    return objective, score_latent


def load_flower_models(dataset: str, precision: str | None = None) -> tuple[Objective, ScoreFunction]:
    objective = Objective(load_generator(dataset), load_scorer("realism", dataset=dataset), precision)
    generator, scorer = FastGan(objective.generator.size).eval().to(DEVICE), deepcopy(objective.scorer)
    generator.load_state_dict(load_file(BUNDLED_DIRECTORY / dataset / "generator.safetensors"))
    scorer.embedding.backbone.network = (
        load_pretrained(realism.BACKBONE, num_classes=0, global_pool="").eval().to(DEVICE)
    )
    return objective, lambda z: scorer(generator(z))


@dataclass(frozen=True)
class Timing:
    pair_count: int
    evaluation_count: int
    seconds: float
    render_seconds: float


def measure_baseline_rate(score_latent: ScoreFunction, latent_dim: int, seed_count: int, budget: int = BUDGET) -> float:
    """Return the baseline's evaluations per second."""
    start_time = time.perf_counter()
    for _ in range(seed_count):
        run_baseline_search(score_latent, latent_dim, budget, DEVICE)
    return seed_count * budget / (time.perf_counter() - start_time)


def time_searches(objective: Objective, seed_groups: Iterable[Iterable[int]], budget: int = BUDGET) -> Timing:
    """Run one search for each group of seeds, sequentially."""
    render, render_seconds = objective.render_images, []

    def render_timed(*arguments: Any) -> Any:
        # The results were copied from the device just before this, so no search is still queued there.
        render_start_time = time.perf_counter()
        rendered = render(*arguments)
        render_seconds.append(time.perf_counter() - render_start_time)
        return rendered

    start_time = time.perf_counter()
    with patch.object(objective, "render_images", render_timed):
        searches = (search_chains(objective, [Chain(seed, 0, (budget,)) for seed in seeds]) for seeds in seed_groups)
        counts = [result.evaluations for results in searches for result in results]
    return Timing(len(counts), sum(counts), time.perf_counter() - start_time, sum(render_seconds))


def print_timing(title: str, timing: Timing, baseline_rate: float) -> None:
    print(f"{title}, in {timing.seconds:.3g} s:")
    search_seconds = timing.seconds - timing.render_seconds
    for name, rate, baseline in (
        ("evaluations/s in the search", timing.evaluation_count / search_seconds, baseline_rate),
        ("evaluations/s, with the final float32 rendering", timing.evaluation_count / timing.seconds, baseline_rate),
        ("pairs/s, with that rendering", timing.pair_count / timing.seconds, baseline_rate / BUDGET),
    ):
        print(f"  {rate:,.4g} {name} ({rate / baseline:.2f}×)")


def compare_throughput(
    objective: Objective,
    score_latent: ScoreFunction,
    seed_count: int,
    baseline_seed_count: int,
    baseline_budget: int = BUDGET,
) -> None:
    """The baseline's rate does not depend on its budget. A small `baseline_budget` also skips the single seeds."""
    timings = {}
    if DEVICE.type == "cuda":
        timings[f"{seed_count} other seeds first, with compilation"] = time_searches(
            objective, [range(seed_count, 2 * seed_count)]
        )
        time_searches(objective, [range(objective.batch_size), [0]], budget=8)
    measure_baseline_rate(score_latent, objective.latent_dim, 1, budget=3)

    measure_rate = partial(
        measure_baseline_rate, score_latent, objective.latent_dim, baseline_seed_count, baseline_budget
    )
    first_rate = measure_rate()
    # On a CPU the engine has no warm-up, so this includes its calibration.
    timings[f"{seed_count} seeds"] = time_searches(objective, [range(seed_count)])
    if baseline_budget == BUDGET:
        timings[f"{baseline_seed_count} seeds, one at a time"] = time_searches(
            objective, [[seed] for seed in range(baseline_seed_count)]
        )
    # The baseline runs before and after, in case the machine's other load changes.
    last_rate = measure_rate()
    rate = (first_rate + last_rate) / 2
    print(
        f"The paper's method: {rate:.2f} evaluations/s ({first_rate:.2f} before, {last_rate:.2f} after), "
        f"{rate / BUDGET:.4f} pairs/s, without rendering"
    )
    print(f"The engine, in {objective.precision}, α = 0, budget {BUDGET}")
    for title, timing in timings.items():
        print_timing(title, timing, rate)


def load_flowers() -> tuple[Any, Any]:
    return load_generator("flowers"), load_scorer("realism", dataset="flowers")


def compare_short_searches(repeat_count: int = 3) -> None:
    """Each call of `evolve` converts the models again, so every time includes any calibration."""
    models = load_flowers()

    def time_search(budget: int, precision: str | None) -> float:
        start_time = time.perf_counter()
        list(evolve(*models, [0], [budget], precision=precision))
        return time.perf_counter() - start_time

    for budget in (BUDGET, MIN_TOTAL_BUDGET):
        times = [[time_search(budget, precision) for precision in (None, "float32")] for _ in range(repeat_count)]
        default_seconds, float32_seconds = np.median(times, axis=0)
        print(f"One seed at budget {budget}: {default_seconds:.2f} s by default, {float32_seconds:.2f} s in float32")


def print_gain_ratio(title: str, reduced_gains: np.ndarray, exact_gains: np.ndarray) -> None:
    """Each array has one gain per seed. The standard error is that of a ratio of paired means."""
    mean_gain = exact_gains.mean()
    ratio = reduced_gains.mean() / mean_gain
    standard_error = (reduced_gains - ratio * exact_gains).std(ddof=1) / len(exact_gains) ** 0.5 / mean_gain
    print(f"{title} keeps {ratio:.1%} ± {standard_error:.1%} of a gain of {mean_gain:.4f}", flush=True)


def compare_gain(seed_count: int) -> None:
    objectives = [Objective(*load_flowers(), precision) for precision in (None, "float32")]
    for alpha in (0, 1):
        chains = [Chain(seed, alpha, (BUDGET,)) for seed in range(seed_count)]
        reduced_gains, exact_gains = (
            np.array([result.score - result.score0 for result in search_chains(objective, chains)])
            for objective in objectives
        )
        print_gain_ratio(f"α = {alpha}: {objectives[0].precision}", reduced_gains, exact_gains)


def compare_step_gain(generator: Any, scorer: Any, seed_count: int) -> None:
    """Compare each selection at α = 0 with float32's, from the same parent. Whole searches diverge, adding noise."""
    reduced, exact = Objective(generator, scorer), Objective(generator, scorer, "float32")
    reduced_gains, exact_gains = np.zeros((2, seed_count))

    def score_latent(z: np.ndarray) -> np.ndarray:
        return np.array([objective(torch.from_numpy(z[None]).to(DEVICE)).item() for objective in (reduced, exact)])

    for seed in range(seed_count):
        parent = sample_initial_latent(seed, exact.latent_dim, exact.prior)
        parent_scores = score_latent(parent)
        for _, mutation in Chain(seed, 0, (BUDGET,)).iterate_mutations(exact.latent_dim, exact.prior):
            child = np.where(np.isnan(mutation), parent, mutation)
            child_scores = score_latent(child)
            reduced_difference, exact_difference = child_scores - parent_scores
            exact_gains[seed] += max(exact_difference, 0)
            if reduced_difference > 0:
                reduced_gains[seed] += exact_difference
                parent, parent_scores = child, child_scores
    print_gain_ratio(f"Within each step, {reduced.precision}", reduced_gains, exact_gains)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["full", "flowers", "gain"])
    parser.add_argument("--float32", dest="precision", action="store_const", const="float32")
    parser.add_argument("--int8", dest="precision", action="store_const", const="int8")
    parser.add_argument("--seeds", type=int, help="the number of seeds in each case")
    options = parser.parse_args()
    torch.manual_seed(0)
    is_cuda = DEVICE.type == "cuda"
    for name in options.cases:
        print(f"{name}, on {get_device_name(DEVICE)}")
        if name == "full":
            compare_throughput(
                *build_full_size_models(options.precision),
                seed_count=options.seeds or (512 if is_cuda else 8),
                baseline_seed_count=10 if is_cuda else 1,
                baseline_budget=BUDGET if is_cuda else 8,
            )
        elif name.startswith("flowers"):
            compare_throughput(
                *load_flower_models(name, options.precision),
                seed_count=options.seeds or (512 if is_cuda else 32),
                baseline_seed_count=10 if is_cuda else 2,
            )
        elif name == "short":
            compare_short_searches()
        elif name == "steps":
            compare_step_gain(*load_flowers(), seed_count=options.seeds or 32)
        else:
            compare_gain(seed_count=options.seeds or (1024 if is_cuda else 64))


if __name__ == "__main__":
    main()
