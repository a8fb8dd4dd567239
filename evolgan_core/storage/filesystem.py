"""The default storage backend: a directory on the local file system."""

import os
import shutil
from pathlib import Path

from django.core.files import File
from django.core.files.storage import FileSystemStorage

from evolgan_core.files.atomic import sync_to_disk, write_atomically


class DurableStorage(FileSystemStorage):
    """Writes atomically and durably, so that no row references a partial file. It overwrites an existing name."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as file:
            shutil.copyfileobj(content, file)
        # The directory entries must also be durable before a row references the file, or a power cut could lose it.
        for directory in (path.parent, path.parent.parent):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                sync_to_disk(descriptor)
            finally:
                os.close(descriptor)
        return name
