"""Save a small installation of this release, for later releases to open: `python -m tests.data.make`."""

import io
import json
import os
import shutil
import tempfile
from importlib import import_module
from pathlib import Path

import django
from django.core.management import call_command

from evolgan_core.version import __version__

RELEASE_DIRECTORY = Path(__file__).parent / __version__
PASSWORD = "of a test, and no secret"
PACKED_SLUGS = ("evolved", "uploaded", "ranked", "prompted")


def run_quietly(*arguments):
    call_command(*map(str, arguments), stdout=io.StringIO())


def main():
    RELEASE_DIRECTORY.mkdir()
    (RELEASE_DIRECTORY / "studies").mkdir()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory, data_directory = Path(temporary_directory), Path(temporary_directory, "data")
        os.environ.update(EVOLGAN_DATA_DIR=str(data_directory), DJANGO_SETTINGS_MODULE="evolgan_study.settings")
        os.environ["EVOLGAN_ALLOWED_HOSTS"] = "testserver"
        django.setup()
        run_quietly("collectstatic", "--no-input")
        run_quietly("migrate")
        # This module can be imported only after django.setup().
        unfinished_block = import_module("tests.data.contents").populate_installation(work_directory)
        (RELEASE_DIRECTORY / "midway.json").write_text(json.dumps(unfinished_block, indent=1) + "\n")
        for slug in PACKED_SLUGS:
            run_quietly("export", slug, "--out", work_directory / slug)
            (RELEASE_DIRECTORY / "exports" / slug).mkdir(parents=True)
            for path in (work_directory / slug).glob("*.csv"):
                # It has the descriptions of the columns, and no data.
                if path.name != "dictionary.csv":
                    shutil.copy(path, RELEASE_DIRECTORY / "exports" / slug)
            run_quietly("pack", slug, RELEASE_DIRECTORY / "studies" / f"{slug}.zip")
        run_quietly("backup", RELEASE_DIRECTORY / "backup.zip")
        shutil.copytree(data_directory / "files", RELEASE_DIRECTORY / "directory" / "files")
        with django.db.connection.cursor() as cursor:
            # Most tables and indexes fill a fraction of one page, so smaller pages halve the file.
            cursor.execute("PRAGMA page_size = 1024")
            cursor.execute("VACUUM INTO %s", [str(RELEASE_DIRECTORY / "directory" / "db.sqlite3")])
        django.db.connection.close()


if __name__ == "__main__":
    main()
