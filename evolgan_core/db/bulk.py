"""Bulk inserts without model instances. Building an instance per row would hold the write lock ten times as long."""

from collections.abc import Iterable, Sequence
from itertools import batched, chain
from typing import Any

from django.db import connection, models

BATCH_SIZE = 100


def insert_rows(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert `rows`, whose values must be plain numbers or text. Other columns take their database defaults."""
    quote_name = connection.ops.quote_name
    insert_clause = f"INSERT INTO {quote_name(model._meta.db_table)} ({', '.join(map(quote_name, columns))}) VALUES "
    row_placeholder = f"({', '.join(['%s'] * len(columns))})"
    with connection.cursor() as cursor:
        for batch in batched(rows, BATCH_SIZE, strict=False):
            cursor.execute(insert_clause + ", ".join([row_placeholder] * len(batch)), list(chain.from_iterable(batch)))
