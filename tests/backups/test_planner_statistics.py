"""The tests' PostgreSQL has no autovacuum, like a real one in the first minute after a bulk insert."""

import pytest
from django.db import connection

from raters.models import CriterionChoice, Trial, Vote
from studies.models import Pair, StimulusMetric
from tests.support.transfers import capture_command, clear_installation

MODELS = (Pair, Trial, Vote, CriterionChoice)


def get_estimated_row_count(model):
    with connection.cursor() as cursor:
        cursor.execute("SELECT reltuples FROM pg_class WHERE oid = %s::regclass", [model._meta.db_table])
        return cursor.fetchone()[0]


@pytest.mark.scaled_out
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("write_arguments", "read_command"), [(["backup"], "restore"), (["pack", "marsupials"], "import")]
)
def test_planner_knows_the_row_counts(populated_study, tmp_path, write_arguments, read_command, monkeypatch):
    monkeypatch.setattr("backups.planner_statistics.MIN_ROW_COUNT", 100)
    capture_command(*write_arguments, tmp_path / "archive.zip")
    clear_installation()

    capture_command(read_command, tmp_path / "archive.zip")

    assert [get_estimated_row_count(model) for model in MODELS] == [model.objects.count() for model in MODELS]
    # -1 means that it was never analysed.
    assert get_estimated_row_count(StimulusMetric) == -1
