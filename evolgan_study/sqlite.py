"""Select the SQLite driver, and the connection options under which it cannot lose a committed write."""

import sys
from functools import cached_property, partial
from typing import Any

# The first version without the WAL-reset bug (sqlite.org/wal.html), and the backports of its fix.
WAL_FIX_VERSION = (3, 51, 3)
WAL_FIX_BACKPORTS = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}

# The limits that Django reads: name -> (identifier in sqlite3.h, compile option that sets the limit).
SQLITE_LIMITS = {"SQLITE_LIMIT_COLUMN": (2, "MAX_COLUMN"), "SQLITE_LIMIT_VARIABLE_NUMBER": (9, "MAX_VARIABLE_NUMBER")}


def has_wal_fix(version: tuple[int, ...]) -> bool:
    return version >= WAL_FIX_BACKPORTS.get((version[0], version[1]), WAL_FIX_VERSION)


def install_driver() -> tuple[int, ...]:
    """Make `import sqlite3` return pysqlite3 where it is installed. Return the SQLite version that Django will use."""
    try:
        import pysqlite3  # noqa: PLC0415
    except ModuleNotFoundError:  # It has no wheel for Linux on ARM.
        import sqlite3  # noqa: PLC0415

        return sqlite3.sqlite_version_info

    class Connection(pysqlite3.Connection):
        def getlimit(self, category: int) -> int:
            """Django calls this method, which pysqlite3 lacks. Without `setlimit`, a limit is its compile option."""
            return self.limits[category]

        @cached_property
        def limits(self) -> dict[int, int]:
            options = dict(row[0].partition("=")[::2] for row in self.execute("PRAGMA compile_options"))
            return {category: int(options[option]) for category, option in SQLITE_LIMITS.values()}

    for name, (category, _) in SQLITE_LIMITS.items():
        setattr(pysqlite3, name, category)
    pysqlite3.connect = pysqlite3.dbapi2.connect = partial(pysqlite3.dbapi2.connect, factory=Connection)
    sys.modules["sqlite3"] = pysqlite3
    return pysqlite3.sqlite_version_info


def get_connection_options(version: tuple[int, ...]) -> dict[str, Any]:
    """Return Django's database OPTIONS for this SQLite `version`."""
    pragmas: dict[str, str | int] = {
        # On macOS, fsync does not flush the drive's cache, and F_FULLFSYNC does. Other systems ignore this pragma.
        "fullfsync": "ON",
        # A withdrawn rater's rows are overwritten, not only unlinked.
        "secure_delete": "ON",
    }
    if has_wal_fix(version):
        pragmas |= {
            "journal_mode": "WAL",
            # A commit has reached the disk before a vote is acknowledged.
            "synchronous": "FULL",
            # An enrolment changes about 150 pages, so the default of 1,000 would checkpoint every few enrolments.
            "wal_autocheckpoint": 8000,
            "journal_size_limit": 2**26,
        }
    else:
        # The rollback journal does not have the bug, but a reader blocks writers. EXTRA also syncs the journal's
        # deletion, which is the commit.
        pragmas |= {"journal_mode": "DELETE", "synchronous": "EXTRA"}
    return {
        # A deferred transaction fails at once if it meets another writer after a read. An immediate one waits.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "; ".join(f"PRAGMA {name}={value}" for name, value in pragmas.items()),
    }
