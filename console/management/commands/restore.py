from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.archive_command import describe_contents, format_summary, show_progress
from console.management.base import ProductCommand
from console.permissions import COMMAND_LINE_ACTOR
from console.services.backups import restore_backup


class Command(ProductCommand):
    help = "Restore a backup from this or an earlier release into an empty installation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.zip")
        parser.add_argument("--replace", action="store_true", help="replace the studies and accounts that exist here")

    def handle(self, *_: Any, file: Path, replace: bool, **__: Any) -> None:
        with show_progress() as report_progress:
            result = restore_backup(COMMAND_LINE_ACTOR, file, replace=replace, report_progress=report_progress)
        manifest = result.manifest
        summary = f"Restored {describe_contents(manifest)}, as they were at {manifest.format_created_at()}."
        self.write_line(format_summary(summary, manifest.notes))
        if result.undo_path:
            self.write_line(f"To undo this, run: restore --replace {result.undo_path}")
