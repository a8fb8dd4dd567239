import pytest
from django.db import DatabaseError, connection, transaction

from evolgan_core.db.queries import fetch_rows
from evolgan_core.outages import is_outage
from tests.support.processes import wait_until


@pytest.mark.scaled_out
@pytest.mark.django_db(transaction=True)
def test_session_that_postgresql_ends_in_a_frozen_transaction_is_an_outage():
    observer = connection.copy()

    def has_session_ended(process_id):
        with observer.cursor() as cursor:
            return not cursor.execute("SELECT 1 FROM pg_stat_activity WHERE pid = %s", [process_id]).fetchone()

    def freeze_in_transaction():
        with transaction.atomic():
            [(process_id, _)] = fetch_rows(
                "SELECT pg_backend_pid(), set_config('idle_in_transaction_session_timeout', '1', true)"
            )
            wait_until(lambda: has_session_ended(process_id))
            fetch_rows("SELECT 1")

    with pytest.raises(DatabaseError) as raised:
        freeze_in_transaction()

    observer.close()
    connection.close()
    assert is_outage(raised.value)
