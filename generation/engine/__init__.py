"""EvolGAN as a PyTorch library. It needs neither Django nor Celery.

>>> generator, scorer = load_generator("flowers"), load_scorer("realism", dataset="flowers")
>>> results = list(evolve(generator, scorer, seeds=range(8), budgets=[40, 320], alpha=0))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from generation.engine.evolgan import Result, evolve
    from generation.engine.generators.loading import load_generator
    from generation.engine.scorers.loading import load_scorer

__all__ = ["Result", "evolve", "load_generator", "load_scorer"]

_EXPORT_MODULES = {
    "Result": "evolgan",
    "evolve": "evolgan",
    "load_generator": "generators.loading",
    "load_scorer": "scorers.loading",
}


def __getattr__(name: str) -> Any:
    # Imported lazily, so that the web process can read the catalogue without importing torch.
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
