"""A resumable training run in a directory. It saves periodic checkpoints and keeps the best generator."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import nn

from evolgan_core.files.atomic import write_atomically
from generation.engine.contact_sheets import create_contact_sheet
from generation.engine.errors import EngineError
from generation.engine.layers import cast_network
from generation.engine.pixels import convert_to_pixels
from generation.engine.scorers.realism import ImageEmbedding, save_realism_features
from generation.engine.training.copy_detection import CopyDetector
from generation.engine.training.pokegan import PokeGanTrainer
from generation.engine.training.projected import ProjectedTrainer
from generation.engine.training.quality import compute_kernel_distance
from generation.engine.training.trainer import Trainer, select_training_device
from generation.engine.training.wasserstein import WassersteinConfig

# The interval between checkpoints grows from the first value to the second, so that the first samples appear early.
FIRST_SLICE_SECONDS, MAX_SLICE_SECONDS = 15, 60
EVALUATION_SAMPLE_COUNT, PREVIEW_SAMPLE_COUNT = 256, 16
# The realism scorer and the kernel distance use at most this many photographs, evenly spaced over the set.
MAX_REFERENCE_PHOTOS = 4096
STATE_FILE, GENERATOR_FILE = "checkpoint.pt", "generator.safetensors"
# The stored key of each field of TrainingMetrics, in checkpoint.pt, the database and archives.
METRICS_KEYS = ("seconds", "pictures", "distance", "copies")


class TrainingDivergedError(EngineError):
    """The generator's output is no longer finite."""


class TrainingMetrics(NamedTuple):
    """The progress and the quality at one checkpoint."""

    seconds: float
    image_count: int
    kernel_distance: float
    # The fraction of samples that are near-copies of a training photograph.
    copy_fraction: float = 0.0

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            **{field: stored[key] for field, key in zip(cls._fields, METRICS_KEYS, strict=True) if key in stored}
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(zip(METRICS_KEYS, self, strict=True))


class TrainingRun:
    def __init__(
        self, photos: np.ndarray, directory: Path, seed: int = 0, wasserstein_config: WassersteinConfig | None = None
    ) -> None:
        """With `wasserstein_config`, train the paper's PokeGAN. Otherwise train the default recipe."""

        def create_trainer(device: torch.device) -> Trainer:
            if wasserstein_config:
                return PokeGanTrainer(photos, device, seed, wasserstein_config)
            return ProjectedTrainer(photos, device, seed)

        self.directory, self.seed, self.device = directory, seed, select_training_device(create_trainer)
        self.generator_path, self.realism_path = directory / GENERATOR_FILE, directory / "realism.safetensors"
        self.state_path = directory / STATE_FILE
        self.trainer = create_trainer(self.device)
        self.embedding, self.copy_detector = ImageEmbedding().to(self.device), CopyDetector(photos)
        cast_network(self.embedding.backbone.network, self.trainer.dtype)
        self.seconds = 0.0
        self.history: list[TrainingMetrics] = []
        # The latest checkpoint's first samples, each with its nearest photograph.
        self.sample_pairs: list[tuple[np.ndarray, np.ndarray]] = []
        if self.state_path.exists():
            state = torch.load(self.state_path, map_location="cpu", weights_only=True)
            self.trainer.load_state_dict(state["trainer"])
            self.features, self.history = state["features"], list(map(TrainingMetrics.from_dict, state["history"]))
            self.seconds = state.get("seconds", self.checkpoint_seconds)
        else:
            self.features = self.embedding.embed_pixels(photos[:: -(-len(photos) // MAX_REFERENCE_PHOTOS)])
        save_realism_features(self.features, self.realism_path)

    @property
    def checkpoint_seconds(self) -> float:
        """The training time at the latest checkpoint. It is less than `seconds` during a slice."""
        return self.history[-1].seconds if self.history else 0.0

    @property
    def best_metrics(self) -> TrainingMetrics:
        return min(self.history, key=lambda metrics: metrics.kernel_distance)

    def train_until(self, seconds: float, on_step: Callable[[], None] = lambda: None) -> None:
        """Train until the total training time, without checkpoints, is `seconds`. `on_step` may raise to stop."""
        while self.checkpoint_seconds < seconds:
            self.train_slice(seconds, on_step)

    def train_slice(self, seconds: float, on_step: Callable[[], None] = lambda: None) -> None:
        """Train until the next checkpoint or a total of `seconds`, and save it. Time in `on_step` does not count."""
        slice_seconds = min(max(self.checkpoint_seconds, FIRST_SLICE_SECONDS), MAX_SLICE_SECONDS)
        end_seconds = min(seconds, self.checkpoint_seconds + slice_seconds)
        while self.seconds < end_seconds:
            start_time = time.monotonic()
            self.trainer.step()
            self.seconds += time.monotonic() - start_time
            on_step()
        self.save_checkpoint()

    @torch.no_grad()
    def save_checkpoint(self) -> TrainingMetrics:
        """Evaluate the averaged generator. Write a contact sheet, the state, and the weights if they are the best."""
        network = self.trainer.build_averaged_generator()
        samples = self._generate_samples(network)
        kernel_distance = compute_kernel_distance(self.embedding.embed_pixels(samples), self.features)
        nearest_photos, copy_fraction = self.copy_detector.find_nearest(samples)
        image_count = self.trainer.step_count * self.trainer.batch_size
        metrics = TrainingMetrics(self.seconds, image_count, kernel_distance, copy_fraction)
        self.history.append(metrics)

        self.sample_pairs = list(zip(samples[:PREVIEW_SAMPLE_COUNT], nearest_photos, strict=False))
        self._save_contact_sheet(self.directory / f"samples-{image_count:09d}.jpg")
        if self.best_metrics is metrics:
            _save_weights(network, self.generator_path)
        self.save_state()
        return metrics

    def save_state(self) -> None:
        """Write the state to resume from, even during a slice. This evaluates nothing and draws no random numbers."""
        history = [metrics.to_dict() for metrics in self.history]
        state: dict[str, Any] = {"trainer": self.trainer.state_dict(), "features": self.features, "history": history}
        if self.seconds != self.checkpoint_seconds:
            state["seconds"] = self.seconds
        with write_atomically(self.state_path, mode=0o666) as file:
            torch.save(state, file)

    def _generate_samples(self, network: nn.Module) -> np.ndarray:
        frozen_generator = self.trainer.frozen_class(network.state_dict()).to(self.device)
        generator = frozen_generator.copy_with_precision(self.trainer.dtype)
        batches = []
        for z in self.trainer.sample_latents(EVALUATION_SAMPLE_COUNT, torch.Generator().manual_seed(0)).split(16):
            images = generator(z)
            if not images.isfinite().all():
                message = f"Training diverged after {self.trainer.step_count:,} steps. Try another seed."
                raise TrainingDivergedError(message)
            batches.append(convert_to_pixels(images))
        return np.concatenate(batches)

    def _save_contact_sheet(self, path: Path) -> None:
        column_count = PREVIEW_SAMPLE_COUNT // 2
        halves = self.sample_pairs[:column_count], self.sample_pairs[column_count:]
        rows = [row for pairs in halves for row in zip(*pairs, strict=True)]
        create_contact_sheet(rows, ["Samples", "Nearest"] * 2).save(path, quality=90)


def _save_weights(network: nn.Module, path: Path) -> None:
    """Store kernels in half precision, which halves the file size. They are read back as float32."""
    state = {name: value.half() if value.ndim > 1 else value for name, value in network.state_dict().items()}
    with write_atomically(path) as file:
        file.write(safetensors.torch.save({name: value.cpu().contiguous() for name, value in state.items()}))
