"""Save and restore the state of a run that is stopped between two updates."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch

from evolgan_core.files.atomic import write_atomically


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def attach_checkpoint(trainer: Stateful, path: Path | None, on_step: Callable[[], None]) -> Callable[[], None]:
    """Restore `trainer` from `path` if it exists. Return `on_step`, wrapped to save to `path` when it raises.

    An exception from the trainer itself saves nothing, since its state may be partly updated.
    """
    if path is None:
        return on_step
    if path.exists():
        trainer.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))

    def save_on_stop() -> None:
        try:
            on_step()
        except Exception:
            with write_atomically(path) as file:
                torch.save(trainer.state_dict(), file)
            raise

    return save_on_stop
