"""The entry point of `evolgan-study` and `manage.py`."""

import gc
import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import OperationalError

from evolgan_core.db.upgrade import migrate_if_needed, prepare_migration
from evolgan_core.errors import UserError

COMMANDS_WITHOUT_DATABASE = {
    "analyze",
    "check",
    "help",
    "makemessages",
    "makemigrations",
    "plan",
    "sample",
    "showmigrations",
}


def main() -> None:
    # Imports allocate many objects and no garbage. At the default threshold, collections take 20% of a short command.
    gc.set_threshold(200_000)
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "evolgan_study.settings")
    try:
        django.setup()
        _run_command(sys.argv[1] if len(sys.argv) > 1 else "help")
    except (ImproperlyConfigured, UserError) as error:
        sys.exit(f"Error: {error}")
    except OperationalError as error:
        sys.exit(f"Error: The database cannot be reached or used: {' '.join(str(error).split())}")
    # Freezing skips the collection at exit. torch loads Triton, whose nanobind reports uncollected objects as leaks.
    if "torch" not in sys.modules:
        gc.freeze()


def _run_command(command: str) -> None:
    if command in COMMANDS_WITHOUT_DATABASE or {"-h", "--help", "--version"} & set(sys.argv):
        execute_from_command_line()
    elif command == "migrate":
        with prepare_migration():
            execute_from_command_line()
    else:
        migrate_if_needed()
        execute_from_command_line()
