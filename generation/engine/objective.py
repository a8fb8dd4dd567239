"""The objective Q(G(z)): in reduced precision for the search, and in float32 for the images that raters see."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from generation.engine.cpu.search import MIN_TOTAL_BUDGET, create_per_core_objective
from generation.engine.cuda.graphs import GraphedFunction
from generation.engine.errors import EngineError
from generation.engine.hardware import get_fastest_dtype, is_out_of_memory, use_exact_float32
from generation.engine.model import Model
from generation.engine.pixels import convert_to_pixels
from generation.engine.priors import Prior, sample_normal

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
PRECISIONS = (*DTYPES, "int8")
SEARCH_BATCH_SIZES = {"cpu": 8, "cuda": 128}
RENDER_BATCH_SIZES = {"cpu": 1, "cuda": 16}
SPECULATIVE_BATCH_SIZE = 8
# A graph keeps its activations allocated. Above this size, GPU time exceeds launch time, so a graph gains nothing.
MAX_GRAPHED_BATCH_SIZE = 32


class Objective:
    """Scores latent vectors with a generator and a scorer. `batch` is the search's maximum batch size."""

    def __init__(
        self, generator: Any, scorer: Callable[..., Any], precision: str | None = None, batch: int | None = None
    ) -> None:
        if not callable(generator) or not hasattr(generator, "latent_dim"):
            message = "must be a callable with a latent_dim attribute."
            raise EngineError(message, path=("generator",), code="invalid_type")
        if precision is not None and precision not in PRECISIONS:
            message = f"must be {', '.join(PRECISIONS[:-1])} or {PRECISIONS[-1]}, not {precision!r}."
            raise EngineError(message, path=("precision",), code="invalid_choice")
        if batch is not None and batch < 1:
            raise EngineError(f"must be 1 or more, not {batch}.", path=("batch",), code="out_of_range")
        self.generator, self.scorer = generator, scorer
        self.latent_dim: int = generator.latent_dim
        self.prior: Prior = getattr(generator, "prior", sample_normal)
        self.device = _get_device(generator)
        is_cuda = self.device.type == "cuda"
        # The device of the search's latents and scores. The scores are float64, which MPS lacks.
        self.state_device = self.device if is_cuda else torch.device("cpu")
        # A built-in generator may be on MPS while its scorer is on the CPU.
        self.scorer_device = _get_device(scorer) if isinstance(generator, Model) and not is_cuda else self.device
        self.batch_size = batch or SEARCH_BATCH_SIZES.get(self.device.type, 8)
        # A text-to-image pipeline saturates a GPU with few images, so padding its batches would only waste time.
        is_text_to_image = getattr(generator, "takes_prompt", False)
        self.render_batch_size = 1 if is_text_to_image else RENDER_BATCH_SIZES.get(self.device.type, 1)

        dtype = DTYPES.get(precision or "") or get_fastest_dtype(self.device)
        self._fallback_options = (_get_dtype_name(dtype), batch) if precision is None else None
        self._per_core_objective = create_per_core_objective(generator, scorer, dtype, precision)
        if self._per_core_objective:
            self.precision, self._is_graphed = self._per_core_objective.precision, False
            # Each image has one core, so speculative children use the cores that a few chains would leave idle.
            self.speculative_batch_size = core_count = torch.get_num_threads()
            self.batch_size = batch or math.ceil(self.batch_size / core_count) * core_count
        elif precision == "int8":
            message = "int8 needs an x86 CPU with AVX2, a built-in GAN, and realism, Koncept512 or NIMA as the scorer."
            raise EngineError(message, path=("precision",), code="unsupported")
        else:
            self._cast_models(dtype)

    def adapt_to_budget(self, total_budget: int) -> "Objective":
        """Return the fastest objective for a single search whose chains' budgets sum to `total_budget`.

        A study does not use this, since its results would then depend on how its seeds are split into jobs.
        """
        if self._per_core_objective and self._fallback_options and total_budget < MIN_TOTAL_BUDGET:
            return Objective(self.generator, self.scorer, *self._fallback_options)
        return self

    def _cast_models(self, dtype: torch.dtype) -> None:
        models: list[Any] = [self.generator, self.scorer]
        # A callable that is not a Model, such as a plug-in, runs in its own precision.
        cast_flags = [isinstance(model, Model) and dtype != torch.float32 for model in models]
        self._search_models = [
            model.copy_with_precision(dtype) if is_cast else model
            for model, is_cast in zip(models, cast_flags, strict=True)
        ]
        self.precision = _get_dtype_name(dtype if any(cast_flags) else torch.float32)

        self._is_graphed = self.device.type == "cuda" and all(
            isinstance(model, Model) and model.is_capturable and model.device == self.device for model in models
        )
        # The search fills a batch of up to this size with speculative children, which then cost almost no time.
        self.speculative_batch_size = SPECULATIVE_BATCH_SIZE if self._is_graphed else 1
        if self._is_graphed:
            self._evaluate_graphed = GraphedFunction(self._evaluate_batch, self.device)

    @torch.no_grad()
    def __call__(self, z: Tensor, prompts: Sequence[str] = ()) -> Tensor:
        """Return the search's scores. Each out-of-memory error halves `batch_size` permanently."""
        while True:
            try:
                if self._is_graphed:
                    return torch.cat([self._evaluate_padded(batch) for batch in z.split(self.batch_size)])
                return torch.cat(
                    [self._evaluate_batch(*batch) for batch in _split_batches(z, prompts, self.batch_size)]
                )
            except RuntimeError as error:
                self.batch_size = _halve_batch_size(min(self.batch_size, len(z)), error)

    def _evaluate_batch(self, z: Tensor, prompts: Sequence[str] = ()) -> Tensor:
        if self._per_core_objective:
            return self._per_core_objective(z)
        generator, scorer = self._search_models
        return self._score_images(scorer, call_model(generator, z.to(self.device), prompts), prompts)

    def _evaluate_padded(self, z: Tensor) -> Tensor:
        """Pad to one of a few batch sizes, since each new size needs its own cuDNN plans and graph."""
        padded_size = min(self.batch_size, max(self.speculative_batch_size, 1 << (len(z) - 1).bit_length()))
        evaluate = self._evaluate_graphed if padded_size <= MAX_GRAPHED_BATCH_SIZE else self._evaluate_batch
        return evaluate(_pad_batch(z, padded_size))[: len(z)]

    def render_images(self, latents: np.ndarray, prompts: Sequence[str] = ()) -> tuple[list[np.ndarray], list[float]]:
        """Return each latent's image (H×W×3 uint8) and score, both computed in float32."""
        while True:
            try:
                return self._render_batches(torch.from_numpy(latents).to(self.device), prompts)
            except RuntimeError as error:
                self.render_batch_size = _halve_batch_size(self.render_batch_size, error)

    @torch.no_grad()
    def _render_batches(self, latents: Tensor, prompts: Sequence[str]) -> tuple[list[np.ndarray], list[float]]:
        images: list[np.ndarray] = []
        scores: list[float] = []
        with use_exact_float32():
            for z, batch_prompts in _split_batches(latents, prompts, self.render_batch_size):
                # Rounding depends on the batch size, so every batch is padded to the same size.
                padded_prompts = [*batch_prompts, *list(batch_prompts[:1]) * (self.render_batch_size - len(z))]
                output = call_model(self.generator, _pad_batch(z, self.render_batch_size), padded_prompts)
                scores += self._score_images(self.scorer, output, padded_prompts)[: len(z)].tolist()
                images += list(convert_to_pixels(torch.as_tensor(output)[: len(z)]))
        if not np.isfinite(scores).all():
            raise EngineError("The scorer returned a score that is not a finite number.")
        return images, scores

    def _score_images(self, scorer: Callable[..., Any], images: Tensor, prompts: Sequence[str]) -> Tensor:
        if self.scorer_device != self.device:
            images = images.to(self.scorer_device)
        scores = torch.as_tensor(call_model(scorer, images, prompts), device=self.state_device).flatten()
        if len(scores) != len(images):
            raise EngineError(f"The scorer returned {len(scores)} scores for {len(images)} images.")
        return scores.double()


def call_model(model: Callable[..., Any], batch: Tensor, prompts: Sequence[str]) -> Any:
    """Call a generator or a scorer. Only one whose `takes_prompt` is true gets the prompts."""
    if not getattr(model, "takes_prompt", False):
        return model(batch)
    if not (prompts and all(prompts)):
        raise EngineError("The generator or the scorer needs a prompt.", path=("prompts",), code="required")
    return model(batch, list(prompts))


def _split_batches(z: Tensor, prompts: Sequence[str], size: int) -> list[tuple[Tensor, Sequence[str]]]:
    return [(z[start : start + size], prompts[start : start + size]) for start in range(0, len(z), size)]


def _pad_batch(z: Tensor, size: int) -> Tensor:
    return z if len(z) == size else torch.cat([z, z[:1].expand(size - len(z), -1)])


def _halve_batch_size(batch_size: int, error: RuntimeError) -> int:
    """Re-raise `error` unless it is an out-of-memory error that a smaller batch may avoid."""
    if batch_size == 1 or not is_out_of_memory(error):
        raise error
    return batch_size // 2


def _get_dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _get_device(model: Any) -> torch.device:
    parameter = next(model.parameters(), None) if isinstance(model, nn.Module) else None
    return torch.device(getattr(model, "device", "cpu") if parameter is None else parameter.device)
