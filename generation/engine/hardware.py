"""Select the device and the precision for the available hardware."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from generation.engine import mps

logger = logging.getLogger(__name__)


@cache
def get_default_device() -> torch.device:
    """Return CUDA or the CPU. MPS is selected for each model, after a check."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        # is_available() is also true for a GPU that this build of torch has no kernels for.
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        logger.warning(
            "torch %s has no kernels for the %s (sm_%d%d), only for %s, so the CPU is used. "
            "To use the GPU, install a build of torch that supports it.",
            torch.__version__,
            torch.cuda.get_device_name(),
            *torch.cuda.get_device_capability(),
            ", ".join(torch.cuda.get_arch_list()),
        )
        return torch.device("cpu")
    return torch.device("cuda")


def move_to_device(model: Any, device: str | torch.device | None) -> Any:
    """Put a module in eval mode on `device`, or on the fastest device. Other callables are returned unchanged."""
    if not isinstance(model, torch.nn.Module):
        return model
    model.eval()
    return model.to(device or (mps.select_model_device(model) if mps.is_mps_available() else get_default_device()))


def draw_random(
    sample: Callable[..., Tensor], *shape: int, device: torch.device | None, rng: torch.Generator | None = None
) -> Tensor:
    """Call `torch.rand` or `torch.randn`. MPS gets the CPU's numbers, so that its results can be compared."""
    is_cuda = device is not None and device.type == "cuda"
    return sample(shape, generator=rng, device=device if is_cuda else None).to(device)


def get_fastest_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def is_out_of_memory(error: Exception) -> bool:
    # The CPU's allocator, NVIDIA's libraries and MPS report it only in the message.
    messages = ("can't allocate memory", "ALLOC_FAILED", "MPS backend out of memory")
    has_message = any(message in str(error) for message in messages)
    return has_message or isinstance(error, torch.OutOfMemoryError | MemoryError)


def get_device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


@contextmanager
def use_exact_float32() -> Iterator[None]:
    """Disable TF32, with which cuDNN rounds the inputs of a float32 convolution to a 10-bit mantissa."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        yield
