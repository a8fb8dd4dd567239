"""The worker function of the EvolGAN source. Each seed is stored as it finishes, so a stop loses little work."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from django.db import connections

from evolgan_core.errors import UserError
from evolgan_core.version import __version__
from generation.datasets.loading import load_objective
from generation.datasets.registry import get_dataset_card, get_installed_scorer_cards
from generation.engine.chains import Chain
from generation.engine.evolgan import Result
from generation.engine.hardware import get_device_name
from generation.engine.model import Generator
from generation.engine.objective import Objective
from generation.jobs.pending_stimuli import get_pending_stimuli
from generation.jobs.queue import guard_with_lease
from generation.models import Job
from generation.stimuli.job import commit_scene
from generation.stimuli.scenes import get_latent_seed
from generation.stimuli.timing import run_timed_search
from studies.images.storage import prevent_image_deletion, store_image
from studies.lifecycle import log_event
from studies.models import Condition, Stimulus

# The search blocks when this many finished seeds are waiting to be stored.
MAX_PENDING_WRITES = 128


def generate_evolgan_stimuli(job: Job, on_step: Callable[[], None]) -> None:
    assert job.wave is not None
    for digest in job.parameters.get("repair", ()):
        on_step()
        _repair_image(job, digest)
    conditions = job.wave.study.conditions.filter(dataset=job.parameters["dataset"]).in_bulk()
    # The baseline's empty scorer sorts last. By then the searches have usually stored the baseline's images.
    for scorer in sorted({condition.scorer for condition in conditions.values()}, reverse=True):
        stimuli = list(get_pending_stimuli(job).filter(condition__scorer=scorer).select_related("scene"))
        for stimulus in stimuli:
            stimulus.condition = conditions[stimulus.condition_id]
        if stimuli:
            _StimulusBatch(job, stimuli).generate_stimuli(on_step)


@prevent_image_deletion()
def _repair_image(job: Job, digest: str) -> None:
    """Render a missing or damaged image again from its stored latent."""
    assert job.wave is not None
    stimuli = Stimulus.objects.filter(wave__study=job.wave.study, digest=digest, z__isnull=False)
    if (stimulus := stimuli.select_related("condition", "scene").first()) is None:
        return
    condition = stimulus.condition
    objective = load_objective(scorer="", **condition.recipe)
    _check_weights_hash("generator_sha256", stimulus.provenance, _build_provenance(objective, condition), condition)
    (pixels,), _ = objective.render_images(
        np.frombuffer(stimulus.z or b"", "<f4")[None].copy(), [stimulus.scene.caption]
    )
    if (new_digest := store_image(pixels, job.wave.study.image_encoding).digest) != digest:
        with guard_with_lease(job):
            stimuli.update(digest=new_digest)
            message = (
                f"Rendered the lost image {digest} again. This machine rounds differently, so it is now {new_digest}."
            )
            log_event(job.wave.study, "worker", message)


class _StimulusBatch:
    """The pending stimuli of one job that share a scorer."""

    def __init__(self, job: Job, stimuli: list[Stimulus]) -> None:
        self.job = job
        # All the batch's conditions have this one's dataset, recipe and scorer.
        self.condition = stimuli[0].condition
        study = self.condition.study
        self.stimuli = {_get_result_key(stimulus): stimulus for stimulus in stimuli}
        self.objective = load_objective(scorer=self.condition.scorer, **self.condition.recipe)
        self.provenance = _build_provenance(self.objective, self.condition)
        self.dataset_conditions = study.conditions.filter(dataset=self.condition.dataset)
        self.baseline = self.dataset_conditions.filter(is_baseline=True).first()
        self._check_weights_unchanged()

    def generate_stimuli(self, on_step: Callable[[], None]) -> None:
        pending_writes: deque[Future[None]] = deque()
        # Encoding and committing run beside the search, which would otherwise leave a GPU idle.
        writer = ThreadPoolExecutor(1)
        try:
            for results in self._search_seeds(on_step):
                pending_writes.append(writer.submit(self._store_seed, results))
                while pending_writes and (pending_writes[0].done() or len(pending_writes) > MAX_PENDING_WRITES):
                    pending_writes.popleft().result()
            for write in pending_writes:
                write.result()
        finally:
            # This waits for the pending writes, so an interrupted job keeps its finished seeds.
            writer.submit(connections.close_all)
            writer.shutdown()

    def _search_seeds(self, on_step: Callable[[], None]) -> Iterator[list[Result]]:
        """Yield the results of each seed as soon as they are complete."""
        chain_budgets = defaultdict(list)
        for prompt, seed, alpha, stream, budget in sorted(self.stimuli):
            chain_budgets[prompt, seed, alpha, stream].append(budget)
        chains = [
            Chain(seed, alpha, tuple(budgets), stream, prompt)
            for (prompt, seed, alpha, stream), budgets in chain_budgets.items()
        ]
        # groupby would hold a finished seed until the next one's first result, and lose it if `on_step` raised.
        expected_counts = Counter((prompt, seed) for prompt, seed, *_ in self.stimuli)
        recipe, seed_results = self.condition.recipe, []
        for result in run_timed_search(recipe, self.condition.scorer, self.objective, chains, on_step):
            seed_results.append(result)
            if len(seed_results) == expected_counts[result.prompt, result.seed]:
                yield seed_results
                seed_results = []

    @prevent_image_deletion()
    def _store_seed(self, results: list[Result]) -> None:
        first = results[0]
        stimuli = [
            self.stimuli[result.prompt, result.seed, result.alpha, result.stream, result.budget] for result in results
        ]
        scene_id = stimuli[0].scene_id
        baseline_row = self._store_image(first, first.z0, first.picture0, first.score0, evaluation_count=1)
        rows = [
            self._store_image(result, result.z, result.picture, result.score, result.evaluations)
            | self._get_trajectory_field(result)
            for result in results
        ]
        baseline = Stimulus.objects.filter(scene=scene_id, condition=self.baseline)
        with commit_scene(self.job, scene_id):
            baseline.filter(digest="").update(**baseline_row)
            # Another machine may have rendered z₀ with different rounding, but equal latents must share one image.
            baseline_digest: Mapping[str, object] = baseline.values("digest").first() or {}
            for stimulus, row in zip(stimuli, rows, strict=True):
                fields = row if row["changed_coordinate_count"] else {**row, **baseline_digest}
                Stimulus.objects.filter(pk=stimulus.pk, digest="").update(**fields)

    def _store_image(
        self, result: Result, z: np.ndarray, pixels: np.ndarray, score: float, evaluation_count: int
    ) -> dict[str, Any]:
        """Store `pixels`, and return the field values of its Stimulus row."""
        scores = {"score0": result.score0, "score": score} if self.condition.scorer else {}
        return {
            **vars(store_image(pixels, self.condition.study.image_encoding)),
            **scores,
            "evaluation_count": evaluation_count,
            "changed_coordinate_count": int(np.count_nonzero(z != result.z0)),
            "z0": result.z0.astype("<f4").tobytes(),
            "z": z.astype("<f4").tobytes(),
            "provenance": self.provenance,
        }

    def _get_trajectory_field(self, result: Result) -> dict[str, Any]:
        points = [[budget, float(f"{score:.6g}")] for budget, score in result.trajectory if math.isfinite(score)]
        return {"trajectory": points} if self.condition.scorer else {}

    def _check_weights_unchanged(self) -> None:
        for key, conditions in (
            ("generator_sha256", self.dataset_conditions),
            ("scorer_sha256", self.dataset_conditions.filter(scorer=self.condition.scorer, is_baseline=False)),
        ):
            stored_stimuli = Stimulus.objects.filter(condition__in=conditions).exclude(digest="")
            for stored_provenance in stored_stimuli.values_list("provenance", flat=True)[:1]:
                _check_weights_hash(key, stored_provenance, self.provenance, self.condition)


def _get_result_key(stimulus: Stimulus) -> tuple[str, int, float, int, int]:
    """Return the (prompt, seed, alpha, stream, budget) of the search result for `stimulus`."""
    condition, scene = stimulus.condition, stimulus.scene
    return scene.caption, get_latent_seed(scene.key), condition.alpha or 0.0, condition.stream, condition.budget or 1


def _check_weights_hash(
    key: str, stored_provenance: dict[str, Any] | None, provenance: dict[str, Any], condition: Condition
) -> None:
    if stored_provenance and stored_provenance[key] != provenance[key]:
        raise UserError(
            f"The {key.removesuffix('_sha256')} for {condition.dataset} is not the file that generated this "
            f"study's other images (SHA-256 {stored_provenance[key][:12]}…). Restore that file, then retry.",
            code="weights_changed",
        )


def _get_sampler_provenance(generator: Any) -> dict[str, Any]:
    """Return the settings that a diffusion pipeline ran with, including its defaults."""
    if not isinstance(generator, Generator):
        return {}
    scheduler_name = getattr(generator, "scheduler_name", None)
    return generator.sampling.get_values() | ({"scheduler": scheduler_name} if scheduler_name else {})


def _build_provenance(objective: Objective, condition: Condition) -> dict[str, Any]:
    return {
        "generator": condition.recipe["dataset"],
        "generator_title": get_dataset_card(condition.recipe["dataset"]).title,
        "generator_sha256": getattr(objective.generator, "sha256", ""),
        "truncation": condition.recipe["truncation"],
        "class_label": condition.recipe["class_label"],
        **_get_sampler_provenance(objective.generator),
        "scored_by": condition.scorer,
        "scorer_title": get_installed_scorer_cards()[condition.scorer].title if condition.scorer else "",
        "scorer_sha256": getattr(objective.scorer, "sha256", ""),
        "precision": objective.precision,
        "device": get_device_name(objective.device),
        "torch": str(torch.__version__),
        "version": __version__,
    }
