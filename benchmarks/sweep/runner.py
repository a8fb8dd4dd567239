"""Run each case in a fork of one warm process, on the same database."""

import gc
import multiprocessing
import os
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.template.loader import get_template

from benchmarks.installation import DATA_DIRECTORY
from benchmarks.resource_usage import Usage, measure_call
from benchmarks.sweep.inputs import EXPERIMENT, FINISHED, Size
from benchmarks.sweep.site import Case, Site

from evolgan_core.db.upgrade import migrate_if_needed
from evolgan_study.static_files import collect_static_files
from tests.sweep.pages import PageRequest

DATABASE_PATH = Path(settings.DATABASES["default"]["NAME"])


def call_in_fork(function: Callable[[], object]) -> object:
    """Return the result of `function`, or the text of its exception's traceback."""

    def send_result(sender: Connection) -> None:
        try:
            sender.send(function())
        except Exception:
            sender.send(traceback.format_exc(limit=-3))

    # SQLite's connections must not cross a fork.
    connection.close()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=send_result, args=[sender])
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "The process died."
    finally:
        process.join()


def _copy_installation(source: Path, target: Path) -> None:
    """Replace `target`. Files in subdirectories are never written in place, so they are hard links if possible."""

    def copy_file(source_path: str, target_path: str) -> None:
        (shutil.copy2 if Path(source_path).parent == source or not can_link else os.link)(source_path, target_path)

    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(mode=0o700, parents=True)
    can_link = source.stat().st_dev == target.stat().st_dev
    shutil.copytree(source, target, copy_function=copy_file, dirs_exist_ok=True)


def _populate_installation(size: Size) -> None:
    # It imports torch, whose threads do not survive a fork.
    import_module("benchmarks.sweep.population").populate_installation(size)
    connection.close()


def _load_installation(size: Size, cache_directory: Path | None) -> None:
    connection.close()
    cached_directory = cache_directory and cache_directory / size.name
    if cached_directory and cached_directory.exists():
        _copy_installation(cached_directory, DATA_DIRECTORY)
        migrate_if_needed()
    else:
        shutil.rmtree(DATA_DIRECTORY)
        DATA_DIRECTORY.mkdir(mode=0o700)
        migrate_if_needed()
        if error := call_in_fork(partial(_populate_installation, size)):
            raise RuntimeError(f"The {size.name} installation could not be populated:\n{error}")
        if cached_directory:
            _copy_installation(DATA_DIRECTORY, partial_directory := cached_directory.with_suffix(".partial"))
            partial_directory.rename(cached_directory)
    collect_static_files()


def _warm_up(site: Site) -> None:
    """Compile the templates and finish the lazy imports, which a web process does only once."""
    template_directory = settings.ASSETS_DIR / "templates"
    for template_path in template_directory.rglob("*.html"):
        get_template(template_path.relative_to(template_directory).as_posix())
    for path in ("", "results/", "raters/", "export/forest.pdf"):
        PageRequest(f"/studies/{FINISHED}/{path}").fetch(site.browser)
    site.pages[EXPERIMENT]["study form"].fetch(site.browser)
    site.api.get("/studies")
    # A collection would otherwise copy every inherited page of memory into each fork.
    gc.freeze()


@contextmanager
def _restore_database(snapshot_path: Path) -> Iterator[None]:
    """A fork exits without a checkpoint, so deleting the write-ahead log usually undoes its changes."""
    modified_time = DATABASE_PATH.stat().st_mtime_ns
    yield
    for suffix in ("-wal", "-shm"):
        Path(f"{DATABASE_PATH}{suffix}").unlink(missing_ok=True)
    if DATABASE_PATH.stat().st_mtime_ns != modified_time:
        shutil.copyfile(snapshot_path, DATABASE_PATH)


def _measure_case(case: Case, site: Site) -> Usage:
    connection.ensure_connection()
    action, results = case.prepare(site), []
    usage = measure_call(lambda: results.append(action()))
    return results[0] if isinstance(results[0], Usage) else usage


def run_cases(cases: Sequence[Case], size: Size, cache_directory: Path | None) -> Iterator[tuple[Case, object]]:
    """Yield each case with its Usage, or with the text of its error."""
    _load_installation(size, cache_directory)
    with tempfile.TemporaryDirectory(prefix="evolgan-sweep-", dir=DATA_DIRECTORY.parent) as directory:
        site = Site(size, Path(directory) / "output")
        _warm_up(site)
        connection.close()
        snapshot_path = shutil.copyfile(DATABASE_PATH, Path(directory) / "snapshot.sqlite3")
        for case in cases:
            site.output_directory.mkdir()
            with _restore_database(snapshot_path):
                outcome = call_in_fork(partial(_measure_case, case, site))
            shutil.rmtree(site.output_directory)
            yield case, outcome
