"""Shared by the tuning benchmarks: the reference tables, and the default search on them, cached between runs."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from generation.engine.tuning.config import TABLE_PRESETS
from generation.engine.tuning.genes import Genome
from generation.engine.tuning.runner import run_search
from generation.engine.tuning.search import Search
from generation.engine.tuning.tables.model import TableModel, load_table_model
from generation.engine.tuning.tables.problem import TableProblem
from generation.tuning.reading import ParseOptions, read_splits

TABLE_FILES = {"adult": "adult/adult.csv", "credit": "give_me_some_credit/cs-training.csv.zip"}
# The generator and the fitness were developed on the splits of seeds 0 to 13.
SEEDS = (14, 15, 16)
CACHE_DIRECTORY = Path(tempfile.gettempdir(), "evolgan-tuning-benchmark")


def load_problem(table_name: str, seed: int) -> TableProblem:
    path = Path(os.environ["EVOLGAN_REFERENCE_DATA"], "tables", TABLE_FILES[table_name])
    return TableProblem(read_splits(path, seed, ParseOptions()))


def get_or_compute(name: str, compute: Callable[[], Any]) -> Any:
    """Cache a slow JSON result. Delete CACHE_DIRECTORY to compute it again."""
    path = CACHE_DIRECTORY / f"{name}.json"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


class DefaultSearch:
    """The search that `tune FILE --seed SEED` runs."""

    def __init__(self, table_name: str, seed: int) -> None:
        self.problem, self.directory = load_problem(table_name, seed), CACHE_DIRECTORY / f"{table_name}-{seed}"
        self.search = Search(TABLE_PRESETS["quick"].with_overrides(seed=seed), self.problem.space)
        start_time = time.process_time()
        run_search(self.search, self.problem, self.directory)
        # Summed over all cores.
        self.cpu_seconds = get_or_compute(f"{table_name}-{seed}-seconds", lambda: time.process_time() - start_time)

    def load_model(self, genome: Genome) -> TableModel:
        return load_table_model(self.directory / self.search.get_best_final_run(genome).key)
