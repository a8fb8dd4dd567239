"""The search problem for photographs: short runs of the image WGAN-GP, evaluated like any training checkpoint."""

import json
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from generation.engine.training.pokegan import DEFAULT_POKEGAN_CONFIG, PokeGanTrainer
from generation.engine.training.run import GENERATOR_FILE, TrainingDivergedError, TrainingMetrics, TrainingRun
from generation.engine.training.wasserstein import WassersteinConfig
from generation.engine.tuning.checkpoints import attach_checkpoint
from generation.engine.tuning.genes import Gene, SearchSpace, genome_to_dict
from generation.engine.tuning.problem import RunResult
from generation.engine.tuning.search import CandidateRun

# An image costs about 1,000 times as much as a table row, so batches are smaller than the thesis's. The other ranges
# cover the usual settings of image WGAN-GPs, and include the standard settings.
PHOTO_SPACE = SearchSpace(
    genes=(
        Gene(8, 64, (4, 16)),
        Gene(5e-5, 2e-3, (5e-5, 5e-4), decimals=5),
        Gene(0.0, 0.9, (0.05, 0.15), decimals=2),
        Gene(0.7, 0.999, (0.05, 0.15), decimals=3),
        Gene(1, 5, (1, 1)),
        Gene(5, 15, (1, 1)),
    ),
    standard_genome=astuple(DEFAULT_POKEGAN_CONFIG),
)
CONTACT_SHEET_FILE = "samples.jpg"
METRICS_FILE = "checkpoint.json"


class _CandidateTrainer(PokeGanTrainer):
    is_finished = False

    def state_dict(self) -> dict[str, Any]:
        """Evaluation saves the trainer's state. A finished run never resumes, so it skips that cost."""
        return {} if self.is_finished else super().state_dict()


class PhotoProblem:
    """The fitness is the negated kernel distance."""

    space = PHOTO_SPACE
    # Convolutions use every core, and the trainer uses torch's global random number generator.
    is_thread_safe = False

    def __init__(self, photos: np.ndarray) -> None:
        self.photos, self.directory = photos, TemporaryDirectory(prefix="evolgan-tuning-")
        # All candidates share one TrainingRun, since embedding the photographs can take longer than training one.
        self.training_run = TrainingRun(photos, Path(self.directory.name), wasserstein_config=DEFAULT_POKEGAN_CONFIG)

    def train(
        self, run: CandidateRun, on_step: Callable[[], None] = lambda: None, checkpoint_path: Path | None = None
    ) -> RunResult:
        training_run, start_time = self.training_run, time.monotonic()
        config = WassersteinConfig(**genome_to_dict(run.genome))
        trainer = _CandidateTrainer(self.photos, training_run.device, run.seed, config)
        training_run.trainer, training_run.history = trainer, []
        on_step = attach_checkpoint(trainer, checkpoint_path, on_step)
        while trainer.step_count < run.update_count:
            trainer.step()
            on_step()
        trainer.is_finished, training_run.seconds = True, time.monotonic() - start_time
        try:
            metrics = training_run.save_checkpoint()
        except TrainingDivergedError:
            return RunResult(None)
        (sheet_path,) = training_run.directory.glob("samples-*.jpg")
        files = {
            GENERATOR_FILE: training_run.generator_path.read_bytes(),
            CONTACT_SHEET_FILE: sheet_path.read_bytes(),
            METRICS_FILE: json.dumps(metrics.to_dict()).encode(),
        }
        sheet_path.unlink()
        return RunResult(-metrics.kernel_distance, files if run.is_final else {})

    def build_report(
        self, tuned_directory: Path, standard_directory: Path | None, seed: int, on_step: Callable[[], None]
    ) -> dict[str, Any]:
        def describe_run(directory: Path) -> dict[str, Any]:
            sheet = b64encode((directory / CONTACT_SHEET_FILE).read_bytes()).decode()
            return _read_metrics(directory).to_dict() | {"sheet": sheet}

        photo_count, size, *_ = self.photos.shape
        return {
            "count": photo_count,
            "size": size,
            "tuned": describe_run(tuned_directory),
            "standard": standard_directory and describe_run(standard_directory),
        }

    def restore_training_run(self, run: CandidateRun, directory: Path) -> TrainingRun:
        """Return the TrainingRun as it was at the end of the final run whose files are in `directory`."""
        self.training_run.generator_path.write_bytes((directory / GENERATOR_FILE).read_bytes())
        self.training_run.seed, self.training_run.history = run.seed, [_read_metrics(directory)]
        return self.training_run


def _read_metrics(directory: Path) -> TrainingMetrics:
    return TrainingMetrics.from_dict(json.loads((directory / METRICS_FILE).read_text()))
