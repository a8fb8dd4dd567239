import pytest
from django.contrib.auth.models import User
from django.db import IntegrityError, connection, transaction

from evolgan_core.db.page_cache import BULK_CACHE_KIBIBYTES, enlarge_page_cache


def get_cache_size():
    if connection.vendor != "sqlite":
        return None
    return connection.connection.execute("PRAGMA cache_size").fetchone()[0]


def test_the_cache_size_is_restored_after_a_failed_transaction(admin_user):
    initial_size, sizes = get_cache_size(), []

    @transaction.atomic
    @enlarge_page_cache()
    def create_duplicate_user():
        sizes.append(get_cache_size())
        User.objects.create(username=admin_user.username)

    with pytest.raises(IntegrityError):
        create_duplicate_user()

    assert sizes == [initial_size and -BULK_CACHE_KIBIBYTES]
    assert get_cache_size() == initial_size
