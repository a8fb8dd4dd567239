import errno
import fcntl
import os
import sqlite3
from unittest.mock import Mock

import pytest
from django.core.files.base import ContentFile
from django.db import connection

from evolgan_core.files.atomic import write_atomically
from evolgan_core.storage.filesystem import DurableStorage
from evolgan_study.sqlite import has_wal_fix
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.processes import BackgroundProcess, run_command
from tests.support.web import post_one_vote

MACOS_F_FULLFSYNC = 51
# Python on Linux for ARM: no pysqlite3, and a standard sqlite3 that reports the given version.
SITE_CUSTOMIZE = """
import sqlite3, sys
sys.modules["pysqlite3"] = None
sqlite3.sqlite_version_info = sqlite3.dbapi2.sqlite_version_info = {version}
"""
PRINT_PRAGMAS = """
from django.db import connection
print(*(connection.cursor().execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")))
"""


@pytest.mark.parametrize(
    ("affected_version", "fixed_version"),
    [((3, 44, 5), (3, 44, 6)), ((3, 50, 6), (3, 50, 7)), ((3, 51, 2), (3, 51, 3)), ((3, 45, 9), (3, 54, 0))],
)
def test_has_wal_fix_accepts_only_fixed_versions(affected_version, fixed_version):
    assert not has_wal_fix(affected_version)
    assert has_wal_fix(fixed_version)


def create_variables_without_pysqlite3(directory, version):
    (directory / "sitecustomize.py").write_text(SITE_CUSTOMIZE.format(version=version))
    return {"PYTHONPATH": directory, "EVOLGAN_DATA_DIR": directory / "data"}


def test_a_fixed_standard_sqlite_uses_wal(tmp_path):
    variables = create_variables_without_pysqlite3(tmp_path, (3, 51, 3))

    assert run_command("shell", "--no-imports", "-c", PRINT_PRAGMAS, **variables).stdout == "wal 2\n"


def test_an_affected_standard_sqlite_stores_votes_with_the_rollback_journal(tmp_path):
    variables = create_variables_without_pysqlite3(tmp_path, (3, 40, 1))
    write_image_directory(tmp_path / "renders", CONDITIONS[:2], 2)
    (tmp_path / "study.toml").write_text('slug = "renders"\nimages = [{folder = "renders", baseline = "original"}]')
    assert run_command("seed", tmp_path / "study.toml", "--open", **variables).returncode == 0

    with BackgroundProcess("serve", "--no-worker", "--port", 0, **variables) as server:
        post_one_vote(server.wait_for_output(r"Rate: (\S+)"))

    script = PRINT_PRAGMAS + "from raters.models import Vote; print(Vote.objects.count())"
    assert run_command("shell", "--no-imports", "-c", script, **variables).stdout == "delete 3\n1\n"
    assert "(evolgan.W003) SQLite 3.40.1" in run_command("check", "--deploy", **variables).stderr


@pytest.mark.embedded
def test_sqlite_requests_a_full_sync(db):
    assert connection.cursor().execute("PRAGMA fullfsync").fetchone() == (1,)


@pytest.mark.embedded
def test_the_reported_variable_limit_is_the_enforced_one(db):
    limit = connection.features.max_query_params

    assert connection.connection.execute(f"SELECT ?{limit}", [0] * limit).fetchone() == (0,)
    with pytest.raises(sqlite3.OperationalError, match="variable number"):
        connection.connection.execute(f"SELECT ?{limit + 1}")


@pytest.fixture
def macos_fcntl(monkeypatch):
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", MACOS_F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", mock := Mock())
    return mock


def test_storage_fully_syncs_a_file_and_its_directories_on_macos(macos_fcntl, tmp_path):
    calls = []
    macos_fcntl.side_effect = lambda descriptor, command: calls.append((os.fstat(descriptor).st_ino, command))

    DurableStorage(tmp_path).save("ab/image.png", ContentFile(b"content"))

    expected_paths = (tmp_path / "ab/image.png", tmp_path / "ab", tmp_path)
    assert calls == [(path.stat().st_ino, MACOS_F_FULLFSYNC) for path in expected_paths]


def test_a_failed_full_sync_raises_unless_it_is_unsupported(macos_fcntl, tmp_path):
    macos_fcntl.side_effect = [OSError(errno.ENOTSUP, "unsupported"), OSError(errno.EIO, "I/O error")]

    with write_atomically(tmp_path / "stored"):
        pass
    with pytest.raises(OSError, match="I/O error"), write_atomically(tmp_path / "failed"):
        pass

    assert [path.name for path in tmp_path.iterdir()] == ["stored"]
