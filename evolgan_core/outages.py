"""Distinguish a temporary outage of the database, the disk or the bucket from an error in the operation itself."""

import errno

from django.db import InterfaceError, OperationalError

# PostgreSQL ended a session that stayed too long in a transaction, as a frozen worker's does. The driver raises
# InternalError for these, not OperationalError.
SESSION_TIMEOUT_SQLSTATES = ("25P03", "25P04")


class StorageUnavailableError(ConnectionError):
    """The storage is unreachable. This does not imply that any file is missing."""


class ServiceUnavailableError(Exception):
    """A part of the site is temporarily unavailable, and the request may be retried."""


def is_outage(error: BaseException) -> bool:
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    is_session_timeout = getattr(error.__cause__, "sqlstate", None) in SESSION_TIMEOUT_SQLSTATES
    return (
        is_disk_full
        or is_session_timeout
        or isinstance(error, OperationalError | InterfaceError | StorageUnavailableError | ServiceUnavailableError)
    )


def describe_outage(error: BaseException) -> str:
    if isinstance(error, ServiceUnavailableError):
        return str(error)
    if isinstance(error, OSError):
        return f"Files cannot be stored or read: {error.strerror}."
    return f"The database cannot be used: {' '.join(str(error).split())}"
