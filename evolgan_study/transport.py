"""Celery's filesystem transport, extended to tolerate a crash and the deletion of its directory."""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps

from evolgan_core.files.atomic import write_atomically


class Channel(filesystem.Channel):
    def _ensure_directory(self) -> Path:
        directory = Path(self.data_folder_in)
        directory.mkdir(exist_ok=True)
        return directory

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # A partly written message would crash every worker that reads it.
        with write_atomically(self._ensure_directory() / f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg") as file:
            file.write(dumps(payload).encode())

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        self._ensure_directory()
        return super()._get(queue)

    def _size(self, queue: str) -> int:
        self._ensure_directory()
        return super()._size(queue)


class Transport(filesystem.Transport):
    Channel = Channel
