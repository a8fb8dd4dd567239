"""Algorithm 1 of Rozière et al. 2020 (arXiv 2009.13311): a (1+1) evolution strategy on a GAN's latent vector.

Many chains advance together, by one non-empty mutation each per batch, and a pending chain takes a finished one's slot.
When too few chains remain to saturate a GPU, each takes several steps per batch.
The host knows the whole schedule, so it synchronises with the device only to collect finished chains.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from generation.engine.chains import Chain
from generation.engine.objective import Objective
from generation.engine.priors import sample_initial_latent


@dataclass(frozen=True, eq=False)
class Result:
    """One chain at one budget. The scores and the images (H×W×3 uint8) are computed in float32."""

    seed: int
    budget: int
    alpha: float
    stream: int
    z0: np.ndarray = field(repr=False)
    z: np.ndarray = field(repr=False)
    score0: float
    score: float
    # The number of images that the search scored, including G(z₀). Empty mutations make it less than the budget.
    evaluations: int
    picture0: np.ndarray = field(repr=False)
    picture: np.ndarray = field(repr=False)
    # (Budget spent, score) at the start and after each improvement, in the search's precision.
    trajectory: list[tuple[int, float]] = field(repr=False)
    prompt: str = ""

    @property
    def changed(self) -> int:
        """The number of coordinates in which `z` differs from `z0`."""
        return int(np.count_nonzero(self.z != self.z0))


def evolve(
    generator: Any,
    scorer: Callable[..., Any],
    seeds: Iterable[int],
    budgets: Iterable[int],
    alpha: float = 0,
    *,
    prompts: Iterable[str] = ("",),
    independent: bool = False,
    precision: str | None = None,
    batch: int | None = None,
) -> Iterator[Result]:
    """Evolve each seed's latent vector. Results are in the order of `prompts`, then of `seeds`, then by budget.

    Each seed is searched once per prompt. A generator or a scorer gets the prompts if its `takes_prompt` is true.
    One chain serves all `budgets`. Set `independent` to give each its own chain, as comparisons between budgets need.
    `precision` is "float32", "bfloat16" or "int8". The default is the fastest for this hardware and this search.
    `batch` is the maximum number of images in one forward pass.
    """
    sorted_budgets = tuple(sorted(set(budgets)))
    Chain(0, alpha, sorted_budgets)  # Validates `alpha` and `budgets` now, rather than at the first result.
    streams = [((budget,), budget) for budget in sorted_budgets] if independent else [(sorted_budgets, 0)]
    prompt_list = [prompts] if isinstance(prompts, str) else list(prompts)
    # With one prompt, `seeds` may be an endless iterator.
    seeds = list(seeds) if len(prompt_list) > 1 else seeds
    chains = (Chain(seed, alpha, *stream, prompt) for prompt in prompt_list for seed in seeds for stream in streams)
    objective = Objective(generator, scorer, precision, batch)
    if isinstance(seeds, Sized):
        budget_per_seed = len(prompt_list) * sum(max(stream_budgets) for stream_budgets, _ in streams)
        objective = objective.adapt_to_budget(len(seeds) * budget_per_seed)
    return search_chains(objective, chains)


class _ChainState:
    """The host-side state of a chain in progress."""

    def __init__(self, chain: Chain, objective: Objective) -> None:
        self.chain = chain
        self.z0 = sample_initial_latent(chain.seed, objective.latent_dim, objective.prior)
        self.mutations = chain.iterate_mutations(objective.latent_dim, objective.prior)
        # The next evaluation: the budget spent after it, and its mutation. The first replaces every coordinate.
        self.next_step: tuple[float, np.ndarray] = (1, self.z0)
        self.pending_budgets = sorted(chain.budgets)
        # (Budget, evaluation count, parent) for each exhausted budget.
        self.snapshots: list[tuple[int, int, Tensor]] = []
        # After each evaluation: the budget spent, and the parent's score. The scores are read from the device later.
        self.spent_budgets: list[float] = []
        self.scores: list[float] = []

    def take_mutations(self, out: np.ndarray) -> list[tuple[int, int, int]]:
        """Fill the rows of `out`. Return (budget, evaluation count, row index) for each budget that they exhaust."""
        exhausted_budgets = []
        for row_index in range(len(out)):
            spent_budget, out[row_index] = self.next_step
            if self.pending_budgets:
                self.spent_budgets.append(spent_budget)
                self.next_step = next(self.mutations, (np.inf, self.z0))
            while self.pending_budgets and self.pending_budgets[0] < self.next_step[0]:
                exhausted_budgets.append((self.pending_budgets.pop(0), len(self.spent_budgets), row_index))
        return exhausted_budgets

    def get_improvements(self) -> list[tuple[int, float]]:
        scores = np.array(self.scores[: len(self.spent_budgets)])
        indices = np.flatnonzero(np.diff(scores, prepend=-np.inf) > 0)
        return [(int(self.spent_budgets[index]), self.scores[index]) for index in indices]


def search_chains(
    objective: Objective, chains: Iterable[Chain], on_step: Callable[[], None] = lambda: None
) -> Iterator[Result]:
    """Run `chains`, which may differ in any field, and yield their results in order. `on_step` may raise to stop."""
    pending_states = (_ChainState(chain, objective) for chain in chains)
    states = list(islice(pending_states, objective.batch_size))
    unreported_states = list(states)
    parents = torch.zeros(len(states), objective.latent_dim, device=objective.state_device)
    scores = torch.zeros(len(states), dtype=torch.float64, device=objective.state_device)
    unread_scores: list[tuple[list[_ChainState], Tensor]] = []

    while states:
        on_step()
        # Taking `depth` steps in one batch costs 2**depth - 1 evaluations per chain.
        evaluations_per_chain = min(objective.speculative_batch_size, objective.batch_size) // len(states)
        depth = max(1, (evaluations_per_chain + 1).bit_length() - 1)
        is_starting = _copy_to_device(np.array([not state.spent_budgets for state in states]), parents.device)
        mutations = np.empty((len(states), depth, objective.latent_dim), np.float32)
        exhausted_budgets = [state.take_mutations(rows) for state, rows in zip(states, mutations, strict=True)]
        device_mutations = _copy_to_device(mutations, parents.device)
        prompts = [state.chain.prompt for state in states]
        path, path_scores = _take_steps(objective, parents, scores, device_mutations, is_starting, prompts)
        parents, scores = path[:, -1], path_scores[:, -1]
        unread_scores.append((list(states), path_scores))

        for slot, state in enumerate(states):
            for budget, evaluation_count, step in exhausted_budgets[slot]:
                state.snapshots.append((budget, evaluation_count, path[slot, step].clone()))
            if not state.pending_budgets and (successor := next(pending_states, None)):
                states[slot] = successor
                unreported_states.append(successor)
        active_slots = [slot for slot, state in enumerate(states) if state.pending_budgets]
        if len(active_slots) < len(states):
            indices = _copy_to_device(np.array(active_slots, np.int64), parents.device)
            states, parents, scores = [states[slot] for slot in active_slots], parents[indices], scores[indices]

        finished_count = next(
            (index for index, state in enumerate(unreported_states) if state.pending_budgets), len(unreported_states)
        )
        if finished_count >= objective.render_batch_size or not states:
            _read_scores(unread_scores)
            yield from _build_results(objective, unreported_states[:finished_count])
            del unreported_states[:finished_count]


def _take_steps(
    objective: Objective, parents: Tensor, scores: Tensor, mutations: Tensor, is_starting: Tensor, prompts: list[str]
) -> tuple[Tensor, Tensor]:
    """Return each chain's parent and score after each of its `mutations` (chains × depth × latent_dim), in one batch.

    Candidate i is the parent with the mutations whose bits are set in i, so the batch holds every child that any
    sequence of selections could need. The selections are then made in order, exactly as in a sequential search.
    """
    candidates = parents[:, None]
    for mutation in mutations.split(1, dim=1):
        candidates = torch.cat([candidates, torch.where(mutation.isnan(), candidates, mutation)], dim=1)
    child_prompts = [prompt for prompt in prompts for _ in range(candidates.shape[1] - 1)]
    child_scores = objective(candidates[:, 1:].flatten(0, 1), child_prompts).view(len(parents), -1)
    candidate_scores = torch.cat([scores[:, None], child_scores], dim=1)

    # A new chain's first child is its z₀, which replaces the slot's previous parent unconditionally.
    path = [(is_starting | (child_scores[:, 0] > scores)).long()[:, None]]
    for step in range(1, mutations.shape[1]):
        parent, child = path[-1], path[-1] + 2**step
        path.append(torch.where(candidate_scores.gather(1, child) > candidate_scores.gather(1, parent), child, parent))
    indices = torch.cat(path, dim=1)
    return candidates.take_along_dim(indices[:, :, None], 1), candidate_scores.gather(1, indices)


def _read_scores(unread_scores: list[tuple[list[_ChainState], Tensor]]) -> None:
    """Copy every step's scores from the device to the chain states, and clear `unread_scores`."""
    for states, path_scores in unread_scores:
        for state, scores in zip(states, path_scores.tolist(), strict=True):
            state.scores += scores
    unread_scores.clear()


def _copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    # A copy from pageable memory would block until all the work queued on the GPU has finished.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def _build_results(objective: Objective, states: list[_ChainState]) -> Iterator[Result]:
    latents = iter(torch.stack([z for state in states for _, _, z in state.snapshots]).cpu().numpy())
    snapshots = [(state, budget, count, next(latents)) for state in states for budget, count, _ in state.snapshots]
    # Each distinct latent is rendered once, so an unchanged z gives exactly the pixels of z₀.
    distinct_latents = {
        (state.chain.prompt, latent.tobytes()): latent for state, _, _, z in snapshots for latent in (state.z0, z)
    }
    prompts = [prompt for prompt, _ in distinct_latents]
    images, scores = objective.render_images(np.stack(list(distinct_latents.values())), prompts)
    renderings = dict(zip(distinct_latents, zip(images, scores, strict=True), strict=True))
    improvements = {state: state.get_improvements() for state in states}

    for state, budget, evaluation_count, z in snapshots:
        image0, score0 = renderings[state.chain.prompt, state.z0.tobytes()]
        image, score = renderings[state.chain.prompt, z.tobytes()]
        trajectory = [point for point in improvements[state] if point[0] <= budget]
        if score <= score0:
            # Rounding in the search may select a worse child, but Algorithm 1 never ends below z₀.
            z, image, score, trajectory = state.z0, image0, score0, trajectory[:1]
        yield Result(
            seed=state.chain.seed,
            budget=budget,
            alpha=state.chain.alpha,
            stream=state.chain.stream,
            z0=state.z0,
            z=z,
            score0=score0,
            score=score,
            evaluations=evaluation_count,
            picture0=image0,
            picture=image,
            trajectory=trajectory,
            prompt=state.chain.prompt,
        )
