"""The interface between the search and a type of data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from generation.engine.tuning.genes import SearchSpace
from generation.engine.tuning.search import CandidateRun


@dataclass(frozen=True)
class RunResult:
    # None if the training diverged.
    fitness: float | None
    # A finalist's weights and related files, by file name.
    files: dict[str, bytes] = field(default_factory=dict)

    def write_files(self, directory: Path) -> None:
        for name, content in self.files.items():
            directory.mkdir(exist_ok=True)
            (directory / name).write_bytes(content)


class Problem(Protocol):
    space: SearchSpace
    # Whether several runs may train concurrently, one per thread.
    is_thread_safe: bool

    def train(self, run: CandidateRun, on_step: Callable[[], None], checkpoint_path: Path | None) -> RunResult:
        """Train and evaluate `run`. The result depends only on `run`, even if it resumes from `checkpoint_path`.

        `on_step` may raise to stop the training, which then saves its state to `checkpoint_path`.
        """

    def build_report(
        self, tuned_directory: Path, standard_directory: Path | None, seed: int, on_step: Callable[[], None]
    ) -> dict[str, Any]:
        """Return JSON data that compares two final runs. `standard_directory` is None if that run diverged."""
