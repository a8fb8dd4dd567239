from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.archive_command import describe_contents, format_summary, show_progress
from console.management.base import ProductCommand, find_study
from console.permissions import COMMAND_LINE_ACTOR
from console.services.backups import pack_study


class Command(ProductCommand):
    help = "Write one study, with its images and votes, to a zip that another installation can import."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("file", type=Path, metavar="FILE.zip")
        parser.add_argument("--platform-ids", action="store_true", help="include raters' ids, codes and the blocklist")
        parser.add_argument("--overwrite", action="store_true", help="replace FILE.zip, once the new one is complete")

    def handle(self, *_: Any, slug: str, file: Path, platform_ids: bool, overwrite: bool, **__: Any) -> None:
        study = find_study(slug)
        with show_progress() as report_progress:
            manifest = pack_study(
                COMMAND_LINE_ACTOR,
                study,
                file,
                include_platform_ids=platform_ids,
                overwrite=overwrite,
                report_progress=report_progress,
            )
        self.write_line(format_summary(f"Wrote {slug}, with {describe_contents(manifest)}, to {file}.", manifest.notes))
