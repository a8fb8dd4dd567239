import pytest

from evolgan_core.db import checkpoints
from evolgan_core.db.queries import fetch_rows
from raters.models import Attempt

pytestmark = [pytest.mark.embedded, pytest.mark.django_db(transaction=True)]


def test_wal_restarts_although_a_write_follows_the_first_checkpoint(monkeypatch):
    def insert_row():
        Attempt.objects.create(key=Attempt.objects.count(), count=1, expires_at="2030-01-01T00:00Z")

    def acquire_lock_after_write(acquire_write_lock=checkpoints.acquire_write_lock):
        insert_row()
        return acquire_write_lock()

    monkeypatch.setattr(checkpoints, "MIN_RESTART_PAGE_COUNT", 1)
    monkeypatch.setattr(checkpoints, "acquire_write_lock", acquire_lock_after_write)
    fetch_rows("PRAGMA wal_checkpoint(TRUNCATE)")
    insert_row()
    [(_, pages_per_insert, _)] = fetch_rows(checkpoints.CHECKPOINT_SQL)
    for _ in range(5):
        insert_row()

    checkpoints.checkpoint_wal()
    insert_row()

    [(_, page_count, _)] = fetch_rows(checkpoints.CHECKPOINT_SQL)
    assert (page_count, Attempt.objects.count()) == (pages_per_insert, 8)
