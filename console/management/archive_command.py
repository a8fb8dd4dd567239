"""The terminal output that the backup, restore, pack and import commands share."""

from collections.abc import Iterator
from contextlib import contextmanager

from backups.archive import Manifest
from backups.progress import ProgressCallback
from console.management.base import create_progress_bar
from console.terminal import replace_unprintable
from evolgan_core.formatting import format_count


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show a progress bar only in a terminal, so that a scheduled backup logs a single line."""
    bar = create_progress_bar()
    bar.disable, bar.live.transient = not bar.console.is_terminal, True
    with bar:
        task = bar.add_task("Starting")
        yield lambda step, completed, total: bar.update(task, description=step, completed=completed, total=total)


def describe_contents(manifest: Manifest) -> str:
    study_count, vote_count = (manifest.tables[label].row_count for label in ("studies.study", "raters.vote"))
    counts = f"{format_count(vote_count, 'answer')} and {format_count(manifest.file_count, 'file')}"
    if manifest.kind == "study":
        return counts
    return f"{study_count:,} {'study' if study_count == 1 else 'studies'}, {counts}"


def format_summary(summary: str, notes: list[str]) -> str:
    """An archive's notes are untrusted, and may contain terminal escape sequences."""
    return "\n".join(map(replace_unprintable, [summary, *notes]))
