"""Keep PostgreSQL's planner informed of an archive's rows. SQLite's planner needs no statistics.

Until autovacuum has run, PostgreSQL may plan as if the tables were still empty, and join them in quadratic time.
"""

from django.db import connection

from backups.archive import Manifest
from backups.rows import ModelClass
from backups.staging import get_staged_rows

# Any plan is fast on a smaller archive.
MIN_ROW_COUNT = 2000


def update_statistics(model: ModelClass, manifest: Manifest) -> None:
    """Call this after inserting the staged rows of `model`, so that the rest of the transaction benefits too."""
    # Analysing a table that is still empty would cause those plans once it fills.
    if connection.vendor == "postgresql" and manifest.count_rows() >= MIN_ROW_COUNT and get_staged_rows(model).exists():
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {connection.ops.quote_name(model._meta.db_table)}")
