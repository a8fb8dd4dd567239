"""Content-addressed storage of the images that raters see. Storing an image is idempotent.

The digest of its pixels identifies an image. It has a file for each encoding in which a study shows it.
"""

import errno
import hashlib
import io
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db.models import QuerySet
from PIL import Image

from evolgan_core.db.locks import acquire_shared_lock
from evolgan_core.files.encodings import (
    Encoding,
    decode_pixels,
    detect_encoding,
    encode_lossless,
    select_lossless_encoding,
)
from evolgan_core.files.images import DECODING_ERRORS
from studies.models import Scene, Stimulus, Study

SAMPLE_SIZE = 20
IMAGES_LOCK = "pictures"
DEGRADED_DIRECTORY = "degraded"
# WebP and JPEG have no checksum, so their stored files end with a CRC-32.
CHECKSUM_BYTES = 4
# Bounds the memory of a web process, in which many requests may find a lossless copy missing at once.
CONVERSION_LOCK = threading.Lock()


class DamagedImageError(FileNotFoundError):
    """A stored image is truncated or fails a checksum. Callers treat it like a missing one."""


@dataclass(frozen=True)
class StoredImage:
    digest: str
    width: int
    height: int


def get_image_key(digest: str, encoding: str = Encoding.WEBP) -> str:
    return f"pictures/{digest[:2]}/{digest}.{encoding}"


def get_image_keys(digest: str) -> list[str]:
    return [get_image_key(digest, encoding) for encoding in Encoding]


def get_degraded_key(digest: str, encoding: str) -> str:
    """Return the key of the degraded copy for attention checks. A missing copy is recreated."""
    return f"{DEGRADED_DIRECTORY}/{digest}.{encoding}"


def get_reencoded_key(digest: str) -> str:
    """Return the key of the JPEG that an attention check shows if the degraded copy cannot match the original."""
    return f"{DEGRADED_DIRECTORY}/{digest}-reencoded.{Encoding.JPEG}"


def delete_image_files(digest: str) -> None:
    degraded_keys = [get_degraded_key(digest, encoding) for encoding in Encoding]
    for key in (*degraded_keys, get_reencoded_key(digest), *get_image_keys(digest)):
        default_storage.delete(key)


def compute_image_digest(pixels: np.ndarray) -> str:
    height, width, _ = pixels.shape
    digest = hashlib.sha256(f"{width}x{height}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


@contextmanager
def prevent_image_deletion() -> Iterator[None]:
    """Hold this shared lock from storing or finding an image until a committed row references it."""
    with acquire_shared_lock(IMAGES_LOCK):
        yield


def store_image(pixels: np.ndarray, encoding: str = Encoding.WEBP) -> StoredImage:
    """Store a lossless file: PNG if that is `encoding` or if `pixels` exceed WebP's size limit, otherwise WebP."""
    (height, width, _), digest = pixels.shape, compute_image_digest(pixels)
    encoding = Encoding.PNG if encoding == Encoding.PNG else select_lossless_encoding((width, height))
    if not is_file_intact(key := get_image_key(digest, encoding)):
        write_image_file(key, encode_lossless(pixels, encoding))
    return StoredImage(digest, width, height)


def get_image_digests(studies: QuerySet[Study]) -> set[str]:
    """Return the digests of the stimuli and reference images of `studies`."""
    stimuli = Stimulus.objects.filter(wave__study__in=studies).values_list("digest", flat=True)
    references = Scene.objects.filter(study__in=studies).values_list("references", flat=True)
    return set(stimuli.iterator()).union(chain.from_iterable(references.iterator())) - {""}


def storage_has_images(stimuli: QuerySet[Stimulus]) -> bool:
    """False if all of a sample is missing, which indicates a wrong bucket or an unmounted disk, not a lost file."""
    digests = set(stimuli.exclude(digest="").values_list("digest", flat=True)[:SAMPLE_SIZE])
    return not digests or any(default_storage.exists(key) for digest in digests for key in get_image_keys(digest))


def write_image_file(key: str, content: bytes) -> None:
    default_storage.save(key, ContentFile(append_checksum(content)))


def append_checksum(content: bytes) -> bytes:
    """Return the stored file for the encoded image `content`."""
    return (
        content if detect_encoding(content) == Encoding.PNG else content + zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
    )


def unwrap_stored_file(key: str, stored: bytes) -> bytes:
    """Verify the checksums of `stored`, the bytes of the file `key`, and return the encoded image."""
    if key.endswith(Encoding.PNG):
        with suppress(*DECODING_ERRORS, Image.DecompressionBombError):
            with Image.open(io.BytesIO(stored), formats=["PNG"]) as image:
                image.verify()
            return stored
    elif (content := stored[:-CHECKSUM_BYTES]) and stored.endswith(zlib.crc32(content).to_bytes(CHECKSUM_BYTES)):
        return content
    raise DamagedImageError(errno.EIO, "The stored image is damaged", key)


def read_stored_file(key: str) -> bytes:
    """Return an intact image file as it is stored, with its checksum."""
    with default_storage.open(key) as file:
        stored = file.read()
    unwrap_stored_file(key, stored)
    return stored


def read_image_file(key: str) -> bytes:
    with default_storage.open(key) as file:
        return unwrap_stored_file(key, file.read())


def is_file_intact(key: str) -> bool:
    try:
        read_image_file(key)
    except FileNotFoundError:
        return False
    return True


def read_image_bytes(digest: str, preferred_encoding: str = Encoding.WEBP) -> bytes:
    """Return any intact file of the image. Raters must get `read_encoded_image` instead."""
    *keys, last_key = dict.fromkeys([get_image_key(digest, preferred_encoding), *get_image_keys(digest)])
    for key in keys:
        with suppress(FileNotFoundError):
            return read_image_file(key)
    return read_image_file(last_key)


def read_image_pixels(digest: str) -> np.ndarray:
    return decode_pixels(read_image_bytes(digest))


def read_encoded_image(digest: str, encoding: str) -> bytes:
    """Return the image in `encoding`. A missing lossless file is converted from another file, and stored."""
    key = get_image_key(digest, encoding)
    try:
        return read_image_file(key)
    except FileNotFoundError:
        if encoding == Encoding.JPEG:
            raise
    with CONVERSION_LOCK:
        if not is_file_intact(key):
            store_image(read_image_pixels(digest), encoding)
    return read_image_file(key)


def is_image_intact(digest: str, encoding: str = Encoding.WEBP) -> bool:
    """Whether `read_encoded_image` would succeed."""
    return any(
        map(is_file_intact, [get_image_key(digest, encoding)] if encoding == Encoding.JPEG else get_image_keys(digest))
    )
