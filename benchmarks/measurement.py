"""Measure the time and memory of a function or a command."""

import statistics
import time
from collections.abc import Callable

from benchmarks.installation import COMMAND
from benchmarks.resource_usage import measure_process


def measure_seconds(action: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median duration of `action`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_command(*arguments: object, **variables: object) -> tuple[float, float]:
    """Return a command's elapsed seconds and the peak memory of it and its descendants, in MB."""
    usage = measure_process([*COMMAND, *map(str, arguments)], variables)
    return usage.seconds, usage.megabytes
