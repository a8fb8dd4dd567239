"""The system checks that `check --deploy` runs in addition to Django's."""

from typing import Any

from django.conf import settings
from django.core import checks
from django.core.files.storage import default_storage
from django.db import connection

from evolgan_core.outages import StorageUnavailableError
from evolgan_study.scaled_out import MISSING_SECRET_KEY_MESSAGE
from evolgan_study.sqlite import has_wal_fix


def check_public_url(**_: Any) -> list[checks.CheckMessage]:
    messages: list[checks.CheckMessage] = []
    if not settings.BEHIND_PROXY:
        hint = (
            "Set EVOLGAN_PUBLIC_URL to a URL such as https://study.example.org. "
            "That also resolves Django's HTTPS warnings."
        )
        messages.append(checks.Warning("The site has no public HTTPS URL.", hint, id="evolgan.W001"))
    if "*" in settings.ALLOWED_HOSTS:
        hint = "List the host names in EVOLGAN_ALLOWED_HOSTS instead of *."
        messages.append(checks.Warning("The site accepts any host name.", hint, id="evolgan.W002"))
    return messages


def check_journal_mode(**_: Any) -> list[checks.CheckMessage]:
    if connection.vendor != "sqlite" or has_wal_fix(version := connection.get_database_version()):
        return []
    text = (
        f"SQLite {'.'.join(map(str, version))} can lose a commit in WAL mode, so the database uses the rollback "
        "journal. Votes wait while a report, export or backup reads it."
    )
    hint = "Use a Python with SQLite 3.51.3 or later, such as conda-forge's, or set DATABASE_URL to PostgreSQL."
    return [checks.Warning(text, hint, id="evolgan.W003")]


def check_bucket(**_: Any) -> list[checks.CheckMessage]:
    if not settings.STORAGE_URL:
        return []
    messages: list[checks.CheckMessage] = []
    if not settings.SECRET_KEY_IS_SHARED:
        messages.append(checks.Error(MISSING_SECRET_KEY_MESSAGE, id="evolgan.E001"))
    try:
        if default_storage.is_public():  # type: ignore[attr-defined]
            text = f"Anyone can read or list {settings.STORAGE_URL}, which holds the images and checkpoints."
            hint = "Disable the bucket's public access. Raters do not need it."
            messages.append(checks.Error(text, hint, id="evolgan.E002"))
    except StorageUnavailableError as error:
        hint = "Create the bucket, and check the AWS_ variables."
        messages.append(checks.Error(str(error.strerror), hint, id="evolgan.E003"))
    return messages
