"""Format the values that occur in messages, tables and the methods text."""

import math
from collections.abc import Iterable

EMPTY_VALUE = "–"
# (unit, its length in seconds, the smallest count that is shown in it)
DURATION_UNITS = (("day", 86400, 2), ("hour", 3600, 1.5), ("minute", 60, 1.5))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[object]) -> str:
    """Join the distinct `items` as "a, b and c"."""
    *leading_items, last_item = dict.fromkeys(map(str, items))
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest suitable unit, with one decimal below 10: "2.5 hours", "12 minutes"."""
    for unit, unit_seconds, min_count in DURATION_UNITS:
        if (count := seconds / unit_seconds) >= min_count:
            return f"{round(count, 1) if count < 10 else round(count):,g} {unit}s"
    count = round(seconds)
    return f"{count} second{'s' * (count != 1)}"


def format_alpha(alpha: float | None) -> str:
    return EMPTY_VALUE if alpha is None else "∞" if math.isinf(alpha) else f"{alpha:.4g}"
