from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.archive_command import format_summary, show_progress
from console.management.base import ProductCommand
from console.permissions import COMMAND_LINE_ACTOR
from console.services.backups import import_study


class Command(ProductCommand):
    help = "Add a study that another installation has packed. It needs neither the study's dataset nor a worker."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.zip")
        parser.add_argument("--slug", default="", help="a new slug, if the study's own is taken here")

    def handle(self, *_: Any, file: Path, slug: str, **__: Any) -> None:
        with show_progress() as report_progress:
            result = import_study(COMMAND_LINE_ACTOR, file, slug=slug, report_progress=report_progress)
        self.write_line(format_summary(result.summary, result.notes))
