"""Find the images of a vote file in a directory or a zip, by condition and scene. Nothing is put in storage."""

import csv
import hashlib
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import numpy as np
from django.conf import settings

from evolgan_core.errors import UserError
from evolgan_core.files.archives import Entry, list_entries
from evolgan_core.files.csv import ENCODING, unescape_formula
from evolgan_core.files.images import filter_image_entries, read_image
from evolgan_core.version import __version__
from studies.images.layout import format_scene_keys
from studies.images.pixel_budget import MAX_THREAD_COUNT
from studies.images.storage import compute_image_digest

# An export names its images by digest, and lists them in this file.
EXPORT_INDEX_NAME = "stimuli.csv"
IMAGES_PATH = ("--images",)

# A condition and a scene.
type ImageName = tuple[str, str]


class VoteImages:
    """An image is CONDITION/SCENE.EXTENSION, at any depth and in any letter case, or is listed by an export."""

    def __init__(self, source: Path, entries: list[Entry]) -> None:
        self.source = source
        self._exported_entries = _read_export_index(entries)
        # By every suffix of the path, with and without the extension.
        self._entries_by_suffix: dict[str, list[Entry]] = defaultdict(list)
        for entry in filter_image_entries(entries):
            for parts in (entry.path.parts, entry.path.with_suffix("").parts):
                for start in range(len(parts) - 1):
                    self._entries_by_suffix["/".join(parts[start:]).casefold()].append(entry)
        self._entries_by_digest: dict[str, Entry] = {}

    def compute_digests(self, names: Sequence[ImageName], on_progress: Callable[[float], None]) -> list[str]:
        """Return each image's pixel digest. An image is decoded only if no earlier call has seen its file's bytes."""
        entries, digests = self._find_entries(names), list[str]()
        pool = ThreadPoolExecutor(MAX_THREAD_COUNT)
        try:
            for entry, digest in zip(entries, pool.map(_get_pixel_digest, entries), strict=True):
                self._entries_by_digest[digest] = entry
                digests.append(digest)
                on_progress(len(digests) / len(entries))
        finally:
            pool.shutdown(cancel_futures=True)
        return digests

    def read_pixels(self, digest: str) -> np.ndarray:
        """`digest` must be from `compute_digests`."""
        entry = self._entries_by_digest[digest]
        pixels = np.asarray(read_image(entry))
        if compute_image_digest(pixels) != digest:
            raise UserError(f"{entry.path} changed during the training. Train again.", code="image_changed")
        return pixels

    def _find_entries(self, names: Sequence[ImageName]) -> list[Entry]:
        entries = list(map(self._find_entry, names))
        if missing_names := ["/".join(name) for name, entry in zip(names, entries, strict=True) if entry is None]:
            raise UserError(
                f"{self.source} lacks {len(missing_names):,} of the {len(names):,} images that the votes compare: "
                f"{format_scene_keys(missing_names)}. It needs a subdirectory for each condition, with an image named "
                "after each scene, or it must be an export with its images.",
                path=IMAGES_PATH,
                code="missing_images",
            )
        return list(filter(None, entries))

    def _find_entry(self, name: ImageName) -> Entry | None:
        if entry := self._exported_entries.get(name):
            return entry
        path = unicodedata.normalize("NFC", "/".join(name))
        candidates = self._entries_by_suffix.get(path.casefold(), [])
        min_depth = min((len(entry.path.parts) for entry in candidates), default=0)
        candidates = [entry for entry in candidates if len(entry.path.parts) == min_depth]
        if len(candidates) > 1:
            message = f"{candidates[0].path} and {candidates[1].path} could both be {path}. Remove one of them."
            raise UserError(message, path=IMAGES_PATH, code="duplicate_scene")
        return candidates[0] if candidates else None


@contextmanager
def open_vote_images(source: Path) -> Iterator[VoteImages]:
    if not source.exists():
        raise UserError(f"{source} does not exist.", path=IMAGES_PATH, code="not_found")
    with list_entries(source) as entries:
        yield VoteImages(source, entries)


def _read_export_index(entries: list[Entry]) -> dict[ImageName, Entry]:
    """A file of that name that is not an export's is ignored."""
    entries_by_path, exported_entries = {entry.path: entry for entry in entries}, {}
    for index_entry in [entry for entry in entries if entry.path.name == EXPORT_INDEX_NAME][:1]:
        with index_entry.open() as file, suppress(csv.Error, KeyError, UnicodeError):
            for row in csv.DictReader(io.TextIOWrapper(file, ENCODING, newline=""), restval=""):
                if entry := entries_by_path.get(index_entry.path.parent / PurePosixPath(row["file"])):
                    exported_entries[unescape_formula(row["condition"]), unescape_formula(row["scene"])] = entry
    return exported_entries


def _get_pixel_digest(entry: Entry) -> str:
    with entry.open() as file:
        file_digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    # Another release may decode a file to other pixels.
    cache_path = settings.DATA_DIR / "cache" / "pixel-digests" / __version__ / file_digest
    with suppress(FileNotFoundError, UnicodeError):
        if re.fullmatch(r"[0-9a-f]{64}", digest := cache_path.read_text("ascii")):
            return digest
    digest = compute_image_digest(np.asarray(read_image(entry)))
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    cache_path.write_text(digest, "ascii")
    return digest
