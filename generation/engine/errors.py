"""The errors that the engine reports to the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from evolgan_core.errors import UserError


class EngineError(UserError):
    """A model or a parameter is invalid. The message names the cause."""


class ClassLabelError(EngineError):
    """A conditional generator was loaded without a valid `class_label`."""


class TransientError(EngineError):
    """The cause is the state of this machine or its network, so a later attempt or another worker may succeed."""

    retryable = True


class DownloadError(TransientError):
    """A model's weights could not be downloaded."""


@contextmanager
def mark_errors_retryable() -> Iterator[None]:
    """For reading a file in this worker's models directory: it may be a partial copy, or valid on another worker."""
    try:
        yield
    except EngineError as error:
        error.retryable = True
        raise
