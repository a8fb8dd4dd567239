"""The base class and the helpers of every command."""

import errno
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from console.terminal import replace_unprintable
from evolgan_core.errors import UserError
from studies.models import Study


class ProductCommand(BaseCommand):
    """Reports a UserError, a file error or Ctrl-C as a message without a traceback."""

    # Django's system checks import every view, which would add a second to each start.
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except UserError as error:
            raise CommandError("\n".join(map(replace_unprintable, str(error).split("\n")))) from error
        except OSError as error:
            if error.filename is None:
                if error.errno != errno.ENOSPC:
                    raise
                raise CommandError("The disk is full. Free some space, and run the command again.") from error
            raise CommandError(f"{error.filename}: {error.strerror}.") from error
        except KeyboardInterrupt:
            raise CommandError("Stopped.", returncode=130) from None

    def write_line(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def create_progress_bar() -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False)


def find_study(slug: str) -> Study:
    if study := Study.objects.filter(slug=slug).first():
        return study
    existing_slugs = ", ".join(Study.objects.order_by("slug").values_list("slug", flat=True))
    hint = f"There are: {existing_slugs}." if existing_slugs else "None has been seeded yet."
    raise UserError(f"There is no study {slug!r}. {hint}", code="not_found")
