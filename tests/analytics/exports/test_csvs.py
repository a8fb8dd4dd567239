import csv
import io

import pytest

from analytics.exports import answers
from analytics.exports.csvs import ColumnMismatchError, StudyExport
from analytics.exports.dictionary import CSV_FILES
from raters.models import Vote
from tests.support.simulation import store_counts

LOG_COLUMNS = CSV_FILES["log.csv"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (LOG_COLUMNS | {"extra": ""}, r"missing columns \['extra'\] and unknown columns \[\]"),
        ({"at": "", "action": ""}, r"missing columns \[\] and unknown columns \['actor'\]"),
    ],
)
def test_missing_or_unknown_column_is_an_error(make_study, monkeypatch, columns, message):
    export = StudyExport(make_study())
    monkeypatch.setitem(CSV_FILES, "log.csv", columns)

    with pytest.raises(ColumnMismatchError, match=message):
        export.write_csv("log.csv", io.StringIO())


@pytest.mark.parametrize("include_platform_ids", [False, True])
def test_platform_id_column_is_written_only_on_request(make_study, include_platform_ids):
    study = make_study()
    store_counts(study, [(1, 1)])
    study.raters.update(platform_id="worker-17")

    StudyExport(study, include_platform_ids=include_platform_ids).write_csv("raters.csv", file := io.StringIO())

    assert ("worker-17" in file.getvalue()) == include_platform_ids


def test_votes_are_written_in_id_order_across_batches(make_study, monkeypatch):
    monkeypatch.setattr(answers, "VOTE_BATCH_SIZE", 2)
    study, other_study = make_study(size=8), make_study(slug="other", size=8)
    for voted_study in (study, other_study, study):
        store_counts(voted_study, [(10, 21)], rater_count=4)
    study.raters.filter(pk=study.raters.first().pk).update(exclusion_reason="too fast")

    StudyExport(study).write_csv("votes.csv", file := io.StringIO())

    votes = Vote.objects.filter(trial__block__rater__in=study.raters.filter(exclusion_reason="")).order_by("pk")
    rows = csv.DictReader(io.StringIO(file.getvalue()))
    assert [(row["rater"], int(row["position"]) - 1) for row in rows] == list(
        votes.values_list("trial__block__rater__pseudonym", "trial__position")
    )
