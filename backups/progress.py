"""Progress reporting for long archive operations."""

from collections.abc import Callable

# The arguments are the name of the step, its completed count and its total count.
type ProgressCallback = Callable[[str, int, int], None]


def ignore_progress(step: str, completed_count: int, total_count: int) -> None:
    pass
