"""The size and the seed of a search."""

from dataclasses import dataclass, replace
from typing import Self

from generation.engine.errors import EngineError

# The inclusive range of each field of SearchConfig.
FIELD_RANGES = {
    "population": (2, 1_000),
    "generations": (0, 200),
    "updates": (1, 1_000_000),
    "final_updates": (1, 1_000_000),
    "finalists": (1, 20),
    "retests": (1, 20),
    "seed": (0, 2**31 - 1),
}


@dataclass(frozen=True)
class SearchConfig:
    """The field names are also the options of `tune` and keys of report.json."""

    population: int
    # The number of generations after the initial random population.
    generations: int
    # The number of generator updates for a candidate, and for a finalist.
    updates: int
    final_updates: int
    finalists: int
    # The number of new seeds on which each finalist is trained.
    retests: int
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in FIELD_RANGES.items():
            if not minimum <= (value := getattr(self, name)) <= maximum:
                message = f"The value must be from {minimum} to {maximum:,}, not {value:,}."
                raise EngineError(message, path=(name,), code="out_of_range")

    def with_overrides(self, **overrides: int | None) -> Self:
        """Return a copy with the overrides that are not None."""
        return replace(self, **{name: value for name, value in overrides.items() if value is not None})


TABLE_PRESETS = {
    "quick": SearchConfig(population=20, generations=4, updates=100, final_updates=600, finalists=3, retests=2),
    "thesis": SearchConfig(population=250, generations=20, updates=300, final_updates=3_000, finalists=5, retests=3),
}
PHOTO_PRESETS = {
    "quick": SearchConfig(population=6, generations=2, updates=15, final_updates=30, finalists=2, retests=1),
    "thesis": TABLE_PRESETS["thesis"],
}
