"""Run on Apple silicon's GPU, through MPS, only what gives the CPU's results there.

MPS lacks some operators, and has returned wrong values from others without an error, depending on the version of macOS.
"""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

CPU, MPS = torch.device("cpu"), torch.device("mps")
# Rounding in float32 is about a thousand times smaller.
MAX_OUTPUT_ERROR = 1e-3
# Adam's first update is the sign of each gradient, which rounding flips for the few that are nearly zero.
MAX_UPDATE_ERROR = 0.3


def is_mps_available() -> bool:
    return torch.backends.mps.is_available()


def select_matching_device(
    name: str, compute_output: Callable[[torch.device], Tensor], max_error: float
) -> torch.device:
    """Return MPS if `compute_output` is within the relative `max_error` of its result on the CPU, and else the CPU."""
    expected = compute_output(CPU)
    try:
        error = float((compute_output(MPS).cpu() - expected).norm() / expected.norm())
    except Exception as exception:
        # torch raises NotImplementedError, TypeError or RuntimeError, depending on what MPS lacks.
        logger.warning("%s runs on the CPU, because it fails on MPS: %s", name, exception)
        return CPU
    if error <= max_error:
        return MPS
    logger.warning("%s runs on the CPU, because its relative error on MPS is %.2g, over %g.", name, error, max_error)
    return CPU


@torch.no_grad()
def select_model_device(model: Any) -> torch.device:
    """A model without `compute_probe_output`, such as a plug-in, cannot be checked and stays on the CPU."""
    if not hasattr(model, "compute_probe_output"):
        return CPU
    return select_matching_device(
        type(model).__name__, lambda device: model.to(device).compute_probe_output(), MAX_OUTPUT_ERROR
    )
