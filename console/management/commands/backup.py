from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.archive_command import describe_contents, format_summary, show_progress
from console.management.base import ProductCommand
from console.permissions import COMMAND_LINE_ACTOR
from console.services.backups import create_backup


class Command(ProductCommand):
    help = "Write all data in this installation to one zip. Raters can continue to vote meanwhile."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.zip")
        parser.add_argument("--overwrite", action="store_true", help="replace FILE.zip, once the new one is complete")

    def handle(self, *_: Any, file: Path, overwrite: bool, **__: Any) -> None:
        with show_progress() as report_progress:
            manifest = create_backup(COMMAND_LINE_ACTOR, file, overwrite=overwrite, report_progress=report_progress)
        self.write_line(format_summary(f"Wrote {describe_contents(manifest)} to {file}.", manifest.notes))
