"""Detect whether this machine can build Triton kernels, which both the fused kernels and torch.compile need."""

import logging
from functools import cache
from importlib import import_module

logger = logging.getLogger(__name__)


@cache
def can_build_kernels() -> bool:
    """Triton comes with torch on Linux, but it needs a C compiler and Python's headers at run time."""
    try:
        import_module("triton.runtime").driver.active.get_current_target()
    except Exception as error:
        logger.warning("The GPU will run without fused kernels, which is slower. Triton cannot start: %s", error)
        return False
    return True
