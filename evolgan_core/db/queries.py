"""Raw queries, for the paths on which the ORM's overhead would limit the number of raters."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from django.db import connection, models

KEY_JOIN_PATTERN = re.compile(r"JOIN (?P<table>\w+) (?P<alias>\w+) ON (?P=alias)\.id = (?P<key>\w+\.\w+)")


def force_key_lookups(sql: str) -> str:
    """Make each `JOIN table alias ON alias.id = other.column` of `sql` a lookup by primary key, in the written order.

    If its statistics say that the tables are empty, PostgreSQL joins them by nested scans, which take minutes.
    OFFSET 0 keeps it from merging a subquery into the join. SQLite has no such statistics.
    """
    # The vendor must not be cached: on PostgreSQL, an import runs the same queries on its SQLite staging database.
    return sql if connection.vendor == "sqlite" else _rewrite_key_joins(sql)


@cache
def _rewrite_key_joins(sql: str) -> str:
    return KEY_JOIN_PATTERN.sub(r"CROSS JOIN LATERAL (SELECT * FROM \1 WHERE id = \3 OFFSET 0) \2", sql)


def format_ids(ids: Iterable[int]) -> str:
    """Return the SQL inside `IN (...)`. There may be more ids than SQLite accepts parameters."""
    return ",".join(f"{value:d}" for value in ids) or "NULL"


def fetch_rows(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def fetch_instance[M: models.Model](model: type[M], clauses: str, *parameters: Any, lock: bool = False) -> M | None:
    """Return the first row of `model` that the SQL `clauses`, which follow WHERE, select.

    `lock` acts as `select_for_update(no_key=True)`.
    """
    sql = f"SELECT * FROM {model._meta.db_table} WHERE {clauses} LIMIT 1"
    if lock and connection.features.has_select_for_update:
        sql += " FOR NO KEY UPDATE"
    return next(iter(model._default_manager.raw(sql, parameters)), None)
