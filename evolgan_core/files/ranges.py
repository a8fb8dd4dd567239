"""Read a range of bytes of a file as a file of its own."""

import errno
import io
from pathlib import Path
from typing import IO, Any


def open_range(path: Path, offset: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_RangeReader(io.FileIO(path), offset, size))


class _RangeReader(io.RawIOBase):
    def __init__(self, file: io.FileIO, offset: int, size: int) -> None:
        self._file, self._offset, self._size, self._position = file, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset + self._position)
        byte_count = self._file.readinto(memoryview(buffer)[: max(0, self._size - self._position)]) or 0
        self._position += byte_count
        return byte_count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, f"Cannot seek to the position {position}")
        self._position = position
        return position

    def close(self) -> None:
        self._file.close()
        super().close()
