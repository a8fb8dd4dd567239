from collections import Counter

from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.sweep.database import SMALL, DatabaseSize, populate_database, populate_leaderboard
from tests.sweep.pages import build_leaderboard_requests, build_page_requests

# One query loads all the example pairs of a section, and is omitted if the votes happen to give none.
IGNORED_SQL = ('WHERE "studies_pair"."id" IN (',)
LARGER = DatabaseSize(
    seed_count=7, vote_count=400, budgets=(2, 3), generator_count=2, trial_count=SMALL.trial_count, other_row_count=3
)


def capture_queries_by_page(size, slug, client):
    queries_by_page = {}
    page_requests = build_page_requests(populate_database(size, slug), client)
    page_requests |= build_leaderboard_requests(populate_leaderboard(size, f"{slug}-ranked"))
    for name, page_request in page_requests.items():
        with CaptureQueriesContext(connection) as queries:
            page_request.fetch(client)
        queries_by_page[name] = [
            query["sql"] for query in queries if not any(sql in query["sql"] for sql in IGNORED_SQL)
        ]
    return queries_by_page


def test_no_page_makes_more_queries_for_more_rows(db, admin_client):
    small = capture_queries_by_page(SMALL, "small", admin_client)
    larger = capture_queries_by_page(LARGER, "larger", admin_client)

    assert len(larger) > 50
    failures = [
        f"{name}: {len(small[name])}, then {len(queries)}, mostly {Counter(s[:150] for s in queries).most_common(1)}"
        for name, queries in larger.items()
        if len(queries) > len(small[name])
    ]
    assert not failures, "\n".join(failures)
