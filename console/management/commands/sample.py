from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.base import ProductCommand, create_progress_bar
from evolgan_core.errors import UserError
from generation.engine.tuning.tables.model import CHUNK_ROW_COUNT, load_table_model
from generation.tuning.writing import write_sample


class Command(ProductCommand):
    help = "Write any number of synthetic rows from the model that a table search produced."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("model", type=Path, metavar="MODEL", help="tune's output directory, or the model file")
        parser.add_argument("--rows", type=int, required=True, metavar="N")
        parser.add_argument("--seed", type=int, default=0, help="a different seed gives different rows (default 0)")
        parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")

    def handle(self, *_: Any, rows: int, seed: int, **options: Any) -> None:
        model, output_path = load_table_model(options["model"]), options["out"]
        if output_path.exists():
            raise UserError(
                f"{output_path} already exists. Remove it, or choose another name.", path=("--out",), code="file_exists"
            )
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with create_progress_bar() as progress_bar:
            task_id = progress_bar.add_task("Sampling", total=rows)
            write_sample(model, output_path, rows, seed, lambda: progress_bar.advance(task_id, CHUNK_ROW_COUNT))
        self.write_line(f"Wrote {rows:,} synthetic rows to {output_path}.")
