"""The search problem for a table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from generation.engine.hardware import get_fastest_dtype
from generation.engine.training.wasserstein import WassersteinConfig
from generation.engine.tuning.checkpoints import attach_checkpoint
from generation.engine.tuning.genes import Gene, SearchSpace, genome_to_dict
from generation.engine.tuning.problem import RunResult
from generation.engine.tuning.search import CandidateRun
from generation.engine.tuning.tables.fitness import FitnessFunction
from generation.engine.tuning.tables.model import (
    CHUNK_ROW_COUNT,
    FORMAT_VERSION,
    MODEL_FILE,
    TableModel,
    TableModelCard,
    are_weights_bounded,
    load_table_model,
)
from generation.engine.tuning.tables.report import build_table_report
from generation.engine.tuning.tables.splits import TableSplits
from generation.engine.tuning.tables.training import TableTrainer, TrainingData

# The ranges and mutation steps are the thesis's. The standard genome is from ydata-synthetic's examples of that time.
TABLE_SPACE = SearchSpace(
    genes=(
        Gene(20, 500, (25, 50)),
        Gene(1e-5, 5e-3, (5e-5, 2.5e-3), decimals=5),
        Gene(0.01, 0.99, (0.05, 0.15), decimals=2),
        Gene(0.7, 0.999, (0.05, 0.15), decimals=3),
        Gene(2, 5, (1, 1)),
        Gene(7, 12, (1, 1)),
    ),
    standard_genome=(128, 5e-4, 0.5, 0.9, 2, 10),
)
# The number of synthetic rows on which a run is calibrated and evaluated.
EVALUATION_ROW_COUNT = 2 * CHUNK_ROW_COUNT
FINAL_EVALUATION_ROW_COUNT = 12 * CHUNK_ROW_COUNT


class TableProblem:
    space = TABLE_SPACE
    is_thread_safe = True

    def __init__(self, splits: TableSplits, dtype: torch.dtype | None = None) -> None:
        """The networks are small, so they train on the CPU even if there is a GPU."""
        self.splits, self.dtype = splits, dtype or get_fastest_dtype(torch.device("cpu"))
        self.training_data = TrainingData(splits)
        self.fitness_function = FitnessFunction(splits.columns, splits.validation)

    def train(
        self, run: CandidateRun, on_step: Callable[[], None] = lambda: None, checkpoint_path: Path | None = None
    ) -> RunResult:
        genes = genome_to_dict(run.genome)
        trainer = TableTrainer(self.training_data, WassersteinConfig(**genes), run.seed, self.dtype)
        if not trainer.train(run.update_count, attach_checkpoint(trainer, checkpoint_path, on_step)):
            return RunResult(None)
        row_count = FINAL_EVALUATION_ROW_COUNT if run.is_final else EVALUATION_ROW_COUNT
        if not are_weights_bounded(weights := trainer.calibrate_weights(row_count)):
            return RunResult(None)
        card = TableModelCard(
            format=FORMAT_VERSION,
            column_names=self.splits.column_names,
            columns=self.splits.columns,
            id_columns=self.splits.id_columns,
            settings=genes,
            inequalities=self.splits.inequalities,
        )
        # A final run is evaluated in the precision in which users sample it.
        model = TableModel(card, weights, torch.float32 if run.is_final else self.dtype)
        fitness = self.fitness_function(model.sample_values(row_count, run.seed))
        return RunResult(fitness, {MODEL_FILE: model.to_bytes()} if run.is_final else {})

    def build_report(
        self, tuned_directory: Path, standard_directory: Path | None, seed: int, on_step: Callable[[], None]
    ) -> dict[str, Any]:
        standard_model = load_table_model(standard_directory) if standard_directory else None
        return build_table_report(self.splits, load_table_model(tuned_directory), standard_model, seed, on_step)
