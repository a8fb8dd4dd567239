"""Read pickles and torch's non-zip format as plain data. No name in a file is ever imported."""

import io
import pickle
import re
from collections import Counter, OrderedDict
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from generation.engine.resource_limits import ResourceLimitError, check_pickle

# A pickle of torch's magic number, with which the non-zip format starts.
LEGACY_TORCH_SIGNATURE = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
# Classes whose instances only hold settings, in torch files of either format.
SETTINGS_CLASSES = ("models.utils.config.BaseConfig", "argparse.Namespace")
STORAGE_DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
    "torch.ComplexFloatStorage": torch.complex64,
    "torch.ComplexDoubleStorage": torch.complex128,
}


class Placeholder:
    """Replaces an instance of a class that is not imported, and only keeps its attributes."""


class ForbiddenGlobalError(Exception):
    """The argument is the name of a global that the file would call."""


def load_pickle(file: IO[bytes], file_size: int) -> Any:
    return _RestrictedUnpickler(file, _ByteLimit(file_size)).load()


def load_legacy_torch(file: IO[bytes], file_size: int) -> Any:
    return _read_legacy_torch(file, _ByteLimit(file_size))


class _ByteLimit:
    """A file's storages cannot exceed its size, unless it reuses bytes or declares false lengths."""

    def __init__(self, remaining: int) -> None:
        self.remaining = remaining

    def consume(self, byte_count: int, error: Exception) -> None:
        self.remaining -= byte_count
        if self.remaining < 0:
            raise error


def _read_legacy_torch(file: IO[bytes], limit: _ByteLimit) -> Any:
    """The format is five pickles, and then each storage as a little-endian int64 element count and its bytes."""
    _magic_number, _protocol_version, _system_info = (_RestrictedUnpickler(file, limit).load() for _ in range(3))
    unpickler = _RestrictedUnpickler(file, limit)
    content = unpickler.load()
    for key in _RestrictedUnpickler(file, limit).load():
        element_count, buffer = unpickler.buffers.pop(key)
        header = file.read(8)
        if len(header) < 8 or file.readinto(buffer) < len(buffer):  # type: ignore[attr-defined]
            raise EOFError(f"it ends inside storage {key}")
        if (stored_count := int.from_bytes(header, "little")) != element_count:
            raise pickle.UnpicklingError(f"storage {key} has {stored_count:,} elements, not {element_count:,}")
    if unpickler.buffers:
        raise pickle.UnpicklingError(f"{len(unpickler.buffers):,} storages have no data")
    return content


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], limit: _ByteLimit) -> None:
        offset = file.tell()
        check_pickle(file)
        file.seek(offset)
        super().__init__(file, encoding="latin1")
        self.limit = limit
        self.storages: dict[str, Tensor] = {}
        # Each storage's element count and memory, for the caller to fill.
        self.buffers: dict[str, tuple[int, np.ndarray]] = {}

    def persistent_load(self, persistent_id: Any) -> Tensor:
        _kind, dtype, key, _device, element_count, _view = persistent_id
        if key not in self.storages:
            if element_count < 0:
                raise pickle.UnpicklingError(f"storage {key} has {element_count:,} elements")
            self.limit.consume(element_count * dtype.itemsize, EOFError("it is shorter than the tensors it declares"))
            self.storages[key] = torch.zeros(element_count, dtype=dtype)
            self.buffers[key] = element_count, self.storages[key].view(torch.uint8).numpy()
        return self.storages[key]

    def find_class(self, module: str, name: str) -> Any:
        """Each name gets a new replacement, so that a file cannot alter an object that outlives this call."""
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        match qualified_name := f"{module}.{name}":
            case _ if qualified_name in STORAGE_DTYPES:
                return STORAGE_DTYPES[qualified_name]
            case _ if qualified_name in SETTINGS_CLASSES:
                return type(name, (Placeholder,), {})
            case "dnnlib.tflib.network.Network" | "numpy.ndarray":
                return type(name, (Placeholder,), {})
            case "dnnlib.util.EasyDict" | "dnnlib.EasyDict":
                return type(name, (dict,), {})
            case "torch.nn.modules.container.ModuleList" | "torch.nn.modules.container.Sequential":
                return type(name, (Placeholder,), {})
            case "collections.OrderedDict":
                # Python 2 passes the items as an argument.
                return lambda items=(): OrderedDict(items)
            case "collections.Counter":
                return lambda *_: Counter()
            case "builtins.set":
                return lambda *_: set()
            case (
                "torch_utils.persistence._reconstruct_persistent_obj"
                | "torch._utils._rebuild_parameter"
                | "torch._utils._rebuild_parameter_with_state"
                | "torch.Size"
                | "torch.device"
                | "builtins.complex"
                | "_codecs.encode"
            ):
                return lambda content, *_: content
            case "torch.storage._load_from_bytes":
                # torch's own function runs an unrestricted load on the nested bytes.
                return lambda content: self._load_nested(content)
            case "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: Tensor.as_strided(storage, size, stride, offset)
            case "numpy.dtype":
                return lambda code, *_: _Dtype(code)
            case "numpy.core.multiarray._reconstruct":
                return lambda *_: PickledArray()
            case "numpy.core.multiarray.scalar":
                return lambda dtype, content: dtype.decode(content).item()
        raise ForbiddenGlobalError(qualified_name)

    def _load_nested(self, content: bytes) -> Any:
        self.limit.consume(len(content), ResourceLimitError("it loads the same bytes repeatedly"))
        return load_legacy_torch(io.BytesIO(content), len(content))


class _Dtype:
    """Accepts numeric dtypes only, since an object array could contain arbitrary objects."""

    def __init__(self, code: str) -> None:
        if not re.fullmatch(r"[fiub][1248]", code):
            raise ForbiddenGlobalError(f"numpy.dtype({code!r})")
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code

    def decode(self, content: bytes) -> np.ndarray:
        return np.frombuffer(content, self.code)


class PickledArray:
    """Replaces a pickled ndarray, which is decoded into `value`."""

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, is_fortran_order, content = state
        self.value = dtype.decode(content).reshape(shape, order="F" if is_fortran_order else "C")
