"""Rank the cases by their time, its growth and their memory."""

from collections.abc import Callable, Iterator, Mapping

from benchmarks.resource_usage import Usage

# Below this CPU time, a ratio is mostly noise.
MIN_GROWTH_CPU_SECONDS = 0.05

# By case name, the usage at each size that was measured, smallest first.
type Results = Mapping[str, list[Usage]]


def format_usage(usage: Usage) -> str:
    return f"{usage.seconds:8.3f} s {usage.cpu_seconds:8.3f} s CPU {usage.megabytes:6,.0f} MB"


def compute_growth(usages: list[Usage]) -> float:
    """Return the ratio of the CPU times, which other processes disturb less than the elapsed times."""
    return usages[-1].cpu_seconds / max(usages[0].cpu_seconds, MIN_GROWTH_CPU_SECONDS)


RANKINGS: dict[str, Callable[[list[Usage]], float]] = {
    "elapsed time": lambda usages: usages[-1].seconds,
    "CPU time": lambda usages: usages[-1].cpu_seconds,
    "growth of the CPU time": compute_growth,
    "memory": lambda usages: usages[-1].megabytes,
}


def format_rankings(results: Results, row_count: int) -> Iterator[str]:
    """Yield the lines of each ranking, worst first. A row has the usage at each size."""
    for title, get_value in RANKINGS.items():
        candidates = [name for name in results if get_value is not compute_growth or len(results[name]) > 1]
        if names := sorted(candidates, key=lambda name: -get_value(results[name]))[:row_count]:
            yield f"\nWorst by {title}"
        for name in names:
            growth = f"{compute_growth(results[name]):6.1f}×" if len(results[name]) > 1 else ""
            yield f"{name:52}{' |'.join(map(format_usage, results[name]))}{growth}"
