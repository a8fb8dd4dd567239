"""Reduce the batch size and the evaluation sample counts of training and tuning. They dominate a short run's time.

`python -m tests.support.small_samples ARGUMENTS` runs a product command with the reduced values.
"""

import gc

import pytest

from evolgan_study.cli import main

MAX_BATCH_SIZE = 4
IMAGE_SAMPLE_COUNTS = {
    "generation.engine.training.run.EVALUATION_SAMPLE_COUNT": 16,
    "generation.engine.training.trainer.BATCH_NORM_SAMPLE_COUNT": 16,
}
TABLE_SAMPLE_COUNTS = {
    "generation.engine.tuning.tables.problem.EVALUATION_ROW_COUNT": 1024,
    "generation.engine.tuning.tables.problem.FINAL_EVALUATION_ROW_COUNT": 2048,
    "generation.engine.tuning.tables.report.SAMPLE_COUNT": 2,
    "generation.engine.tuning.tables.report.PLOTTED_ROW_COUNT": 2048,
}


def set_sample_counts(monkeypatch, sample_counts):
    for target, count in sample_counts.items():
        monkeypatch.setattr(target, count)


def limit_batch_size(monkeypatch):
    from generation.engine.training.trainer import Trainer  # noqa: PLC0415 (Only callers should import torch.)

    initialize = Trainer.__init__

    def initialize_with_small_batch(self, *arguments, **options):
        initialize(self, *arguments, **options)
        self.batch_size = min(self.batch_size, MAX_BATCH_SIZE)

    monkeypatch.setattr(Trainer, "__init__", initialize_with_small_batch)


if __name__ == "__main__":
    gc.disable()  # As `main` does for its own imports, skip collections while torch is imported.
    set_sample_counts(pytest.MonkeyPatch(), IMAGE_SAMPLE_COUNTS | TABLE_SAMPLE_COUNTS)
    limit_batch_size(pytest.MonkeyPatch())
    gc.enable()
    main()
