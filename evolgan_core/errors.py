"""Errors in a user's input or request. Each carries the path of the offending key, for a form to mark its field."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

MAX_LISTED_ERRORS = 20
MAX_LINE_LENGTH = 1_000

# Keys and zero-based list indices, from the root of the input: ("images", 0, "folder").
type ErrorPath = tuple[str | int, ...]


class ErrorDetail(NamedTuple):
    path: ErrorPath
    code: str
    message: str

    def __str__(self) -> str:
        # An unknown key in the path is user input, and may have any length.
        return f"{_truncate_lines(format_path(self.path))}: {self.message}" if self.path else self.message


class UserError(ValueError):
    """The input or the request is invalid. Each message names the value, the cause and the fix."""

    # Whether a job that raised this may succeed on a later attempt with the same input.
    retryable = False

    def __init__(self, message: str, *, path: ErrorPath = (), code: str = "invalid") -> None:
        super().__init__(message)
        self.errors = [ErrorDetail(path, code, _truncate_lines(message))]

    @classmethod
    def from_errors(cls, errors: Sequence[ErrorDetail]) -> Self:
        error = cls(errors[0].message)
        error.errors = [detail._replace(message=_truncate_lines(detail.message)) for detail in errors]
        return error

    def replace_in_messages(self, old: str, new: str) -> None:
        """Edit every message in place, such as to hide a temporary path. Paths and codes do not change."""
        self.errors = [detail._replace(message=detail.message.replace(old, new)) for detail in self.errors]

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


def format_path(path: ErrorPath) -> str:
    """Format ("images", 0, "folder") as images[1].folder. Readers of a study file count its blocks from 1."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def raise_if_errors(errors: Iterable[ErrorDetail | str], max_count: int = MAX_LISTED_ERRORS) -> None:
    """Raise one UserError that lists the first `max_count` distinct errors. A string is an error without a path."""
    details = [
        ErrorDetail((), "invalid", error) if isinstance(error, str) else error for error in dict.fromkeys(errors)
    ]
    if len(details) > max_count:
        details[max_count:] = [ErrorDetail((), "truncated", f"… and {len(details) - max_count:,} more.")]
    if details:
        raise UserError.from_errors(details)


@contextmanager
def prefix_error_paths(*prefix: str | int) -> Iterator[None]:
    """Prepend `prefix` to the path of each error in a UserError that the block raises."""
    try:
        yield
    except UserError as error:
        error.errors = [detail._replace(path=(*prefix, *detail.path)) for detail in error.errors]
        raise


def _truncate_lines(message: str) -> str:
    """A message may quote a name or a cell of any length."""
    half_length = MAX_LINE_LENGTH // 2
    return "\n".join(
        line if len(line) <= MAX_LINE_LENGTH else f"{line[:half_length]} … {line[-half_length:]}"
        for line in message.split("\n")
    )
