"""PostgreSQL must not scan the raters, trials or votes for a rater's request, whatever its statistics say."""

import re
from contextlib import suppress

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from evolgan_core.db.queries import fetch_rows
from raters import duration
from tests.support.rater_client import RaterClient

pytestmark = pytest.mark.scaled_out

RATER_COUNT = 2000
# Each further rater has a copy of the first one's block, trials, votes and choices.
COPY_RATER_SQL = f"""
    INSERT INTO raters_rater (study_id, token, pseudonym, enrolment_key, platform_id, consent_version, answers,
        completion_code, exclusion_reason, planned_exclusion, enrolled_at)
    SELECT study_id, md5('r' || n), n, n, '', '', answers, '', '', false, now()
    FROM raters_rater, generate_series(1, {RATER_COUNT}) n;
    INSERT INTO raters_block (study_id, rater_id, number, trial_kinds, unassigned_count, state, reserved_until)
    SELECT b.study_id, r.id, 1, trial_kinds, 0, 'done', now() FROM raters_block b, raters_rater r
    WHERE r.id != b.rater_id;
    INSERT INTO raters_trial (block_id, position, token, kind, pair_id, a_on_left)
    SELECT b.id, position, md5(b.id || '-' || position), kind, pair_id, a_on_left FROM raters_trial t, raters_block b
    WHERE b.id != t.block_id;
    INSERT INTO raters_vote (trial_id, response_ms, cast_at)
    SELECT id, 1500, now() FROM raters_trial EXCEPT SELECT trial_id, 1500, now() FROM raters_vote;
    INSERT INTO raters_criterionchoice (vote_id, criterion_id, choice)
    SELECT v.id, c.id, 'left' FROM raters_vote v, studies_criterion c ON CONFLICT DO NOTHING
"""
RELATIONS_SQL = "pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
# Only these tables are filled here. The others may have dead rows from earlier tests.
READ_ROW_COUNT_SQL = f"""
    SELECT SUM(pg_stat_get_xact_tuples_returned(oid)) FROM {RELATIONS_SQL} AND starts_with(
        COALESCE((SELECT indrelid FROM pg_index WHERE indexrelid = pg_class.oid), oid)::regclass::text, 'raters_'
    )
"""
# Values for pg_class. These updates are rolled back with the test, which those of ANALYZE would not be.
STATISTICS = {
    "never analysed, as after a restore": "reltuples = -1, relpages = 0",
    "analysed while empty": "reltuples = 0, relpages = 0",
    "analysed during an import's transaction": "reltuples = 0, relpages = 1",
    "analysed after the first rater": "reltuples = 4, relpages = 1",
}


def count_read_rows(sql):
    """Execute `sql` and roll it back. Return the number of table rows and index entries that it read."""
    [(initial_count,)] = fetch_rows(READ_ROW_COUNT_SQL)
    with suppress(OperationalError), transaction.atomic():
        connection.cursor().execute(f"SET LOCAL statement_timeout = '1s'; {sql}")
        transaction.set_rollback(True)
    return fetch_rows(READ_ROW_COUNT_SQL)[0][0] - initial_count


def test_no_query_of_a_rater_scans_a_large_table(make_study, client, monkeypatch):
    monkeypatch.setattr(duration, "MAX_TIMED_VOTES", 10)
    study = make_study(3, 30, size=8, trials_per_rater=3, rating={"checks": 1})
    with CaptureQueriesContext(connection) as queries:
        client.get(f"/s/{study.key}/")
        rater_client = RaterClient(study)
        rater_client.fetch_image(rater_client.get_trial_tokens()[0], "left")
        rater_client.answer_trials()
        assert "Thank you" in rater_client.get_page_html()
    # Of the inserts, only that of a vote's choices reads a table.
    statements = {re.sub(r"^INSERT INTO raters_criterionchoice .*\s+", "", query["sql"].strip()) for query in queries}
    connection.cursor().execute(COPY_RATER_SQL)

    scans = []
    for name, values in STATISTICS.items():
        fetch_rows(f"UPDATE pg_class SET {values} WHERE oid IN (SELECT oid FROM {RELATIONS_SQL}) RETURNING oid")
        for sql in statements:
            if sql.startswith(("SELECT", "UPDATE")) and (row_count := count_read_rows(sql)) >= RATER_COUNT:
                scans.append(f"{name}: {row_count} rows for {' '.join(sql.split())[:400]}")
    assert not scans, "\n".join(scans)
