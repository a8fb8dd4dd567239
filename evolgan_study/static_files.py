"""Collect the static files into a directory that is named by their digest, so that no server changes another's."""

import hashlib
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from filelock import FileLock


def compute_directory_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        digest.update(bytes(path.relative_to(directory)) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def collect_static_files() -> None:
    """Fill STATIC_ROOT unless it is complete. WhiteNoise indexes it at start-up, so it must not change afterwards."""
    # The marker is inside STATIC_ROOT, so that deleting or clearing the directory also removes it.
    marker = settings.STATIC_ROOT / ".complete"
    with FileLock(settings.DATA_DIR / "static.lock"):
        if not marker.exists():
            call_command("collectstatic", interactive=False, clear=True, verbosity=0)
            marker.touch()
