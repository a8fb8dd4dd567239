"""Read untrusted checkpoints as plain data. No name in a file is ever imported or executed."""

import errno
import io
import logging
import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from generation.engine.errors import EngineError, TransientError
from generation.engine.hardware import is_out_of_memory
from generation.engine.resource_limits import ResourceLimitError, check_contents, check_pickle
from generation.engine.unpickling import (
    LEGACY_TORCH_SIGNATURE,
    SETTINGS_CLASSES,
    ForbiddenGlobalError,
    PickledArray,
    Placeholder,
    load_legacy_torch,
    load_pickle,
)

logger = logging.getLogger(__name__)

MAX_FILE_SIZE = 4 * 2**30
MAX_WEIGHT_COUNT = 2**30
MAX_DETAIL_LENGTH = 200
ZIP_SIGNATURE = b"PK\x03\x04"


class _TorchLoadError(Exception):
    """torch rejected an archive whose checksums are correct."""


def read_checkpoint(path: Path) -> Any:
    """Return the contents of a safetensors file, a torch file, or one of NVIDIA's pickles."""
    try:
        with _BoundedReader(io.FileIO(path)) as file, warnings.catch_warnings(action="ignore"):
            content = _read_content(path, file)
            check_contents(content, file.size)
    except EngineError:
        raise
    except Exception as error:
        raise create_read_error(path, error) from error
    return content


def create_read_error(path: Path, error: Exception) -> EngineError:
    """Log an exception from reading `path`, and return the error that tells the user its cause."""
    _log_exception(path, error)
    detail = _format_detail(error)
    if isinstance(error, ResourceLimitError):
        return EngineError(f"{path} exceeds the limits for a checkpoint: {detail}.")
    if isinstance(error, ForbiddenGlobalError):
        return EngineError(
            f"{path} contains code: loading it would call {detail}. It was rejected, and nothing in it was executed."
        )
    if is_out_of_memory(error):
        return TransientError(f"{path} could not be loaded, because there is not enough memory ({detail}).")
    if isinstance(error, _TorchLoadError):
        return EngineError(f"{path} is an intact zip file, but torch {torch.__version__} cannot load it ({detail}).")
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        # EINVAL is a seek to a negative offset that the file specified.
        return TransientError(f"{path} could not be read: {os.strerror(error.errno)}.")
    return EngineError(f"{path} is truncated or damaged ({detail}). Download or copy it again.")


def _log_exception(path: Path, error: Exception) -> None:
    """Log one line, since a command logs to its terminal. The DEBUG level adds the traceback."""
    traceback_source = error if logger.isEnabledFor(logging.DEBUG) else None
    original = error.__cause__ if isinstance(error, _TorchLoadError) else error
    message = "Loading %s raised %s: %s"
    logger.warning(message, path, type(original).__name__, _format_detail(error), exc_info=traceback_source)


def _format_detail(error: Exception) -> str:
    return " ".join(str(error).split())[:MAX_DETAIL_LENGTH] or type(error).__name__


class _BoundedReader(io.BufferedReader):
    """Limits each read to the file size. A corrupt length would otherwise allocate that much memory first."""

    def __init__(self, raw: io.FileIO) -> None:
        super().__init__(raw)
        self.size = os.fstat(raw.fileno()).st_size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self.size))


def _read_content(path: Path, file: _BoundedReader) -> Any:
    if file.size > MAX_FILE_SIZE:
        raise EngineError(f"{path} is larger than {MAX_FILE_SIZE >> 30} GB, the limit for a checkpoint.")
    header = file.read(len(LEGACY_TORCH_SIGNATURE))
    file.seek(0)
    if header.startswith(ZIP_SIGNATURE):
        _check_archive(file, file.size)
        return _load_archive(file)
    if header == LEGACY_TORCH_SIGNATURE:
        return load_legacy_torch(file, file.size)
    if header[8:10] == b'{"':
        return load_file(path)
    if header.startswith(pickle.PROTO):
        return load_pickle(file, file.size)
    raise EngineError(f"{path} has an unknown format: it is not a safetensors file, a torch file or a pickle.")


def _check_archive(file: IO[bytes], file_size: int) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        # torch itself never compresses.
        if sum(member.file_size for member in members) > 2 * file_size:
            raise ResourceLimitError("it decompresses to far more than the file size")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise zipfile.BadZipFile("a member has an unknown compression method")
        # torch.load checks no CRC, so a flipped bit would silently change a weight.
        if damaged_name := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged_name} fails its CRC check")
        for member in members:
            if member.filename.lower().endswith(".pkl"):
                check_pickle(io.BytesIO(archive.read(member)))


def _load_archive(file: IO[bytes]) -> Any:
    file.seek(0)
    try:
        with torch.serialization.safe_globals([(Placeholder, name) for name in SETTINGS_CLASSES]):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and (match := re.search(r"GLOBAL (\S+\.\S+)", str(error))):
            raise ForbiddenGlobalError(match[1]) from error
        if is_out_of_memory(error):
            raise
        # torch puts a paragraph of advice before the unpickler's own message.
        raise _TorchLoadError(str(error).rpartition("WeightsUnpickler error:")[2]) from error


def convert_weights(values_by_name: Mapping[str, Any]) -> dict[str, Tensor]:
    """Convert a checkpoint's tensors and pickled NumPy arrays to float32 tensors, and validate them."""
    weights = {
        name: torch.from_numpy(value.value.astype(np.float32))
        if isinstance(value, PickledArray)
        else torch.as_tensor(value)
        for name, value in values_by_name.items()
        if value is not None
    }
    # A few bytes can describe a very large tensor.
    if sum(value.numel() for value in weights.values()) > MAX_WEIGHT_COUNT:
        raise ValueError(f"it has more than {MAX_WEIGHT_COUNT:,} weights")
    if not all(value.isfinite().all() for value in weights.values()):
        raise ValueError("some of its weights are not finite")
    return {name: value.detach().float() for name, value in weights.items()}


@contextmanager
def translate_structure_errors(path: Path, expected_content: str) -> Iterator[None]:
    """Report an error from building a network as an EngineError: `path` does not contain `expected_content`."""
    try:
        yield
    except EngineError:
        raise
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError, ArithmeticError, MemoryError) as error:
        if is_out_of_memory(error):
            raise create_read_error(path, error) from error
        _log_exception(path, error)
        detail = f"it has no key {error}" if isinstance(error, KeyError) else _format_detail(error)
        raise EngineError(f"{path} does not contain {expected_content} ({detail}).") from error
