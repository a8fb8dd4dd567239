"""Verify and store the image files of a pack, without encoding them again."""

from pathlib import PurePosixPath

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from PIL import Image

from evolgan_core.files.encodings import decode_pixels, detect_encoding, is_bare_image
from evolgan_core.files.images import DECODING_ERRORS
from studies.images.storage import StoredImage, compute_image_digest, is_file_intact, unwrap_stored_file


def verify_image_file(key: str, stored: bytes) -> StoredImage:
    """Raise ValueError unless `stored` has the encoding and the pixel digest that `key` names, and no metadata."""
    path = PurePosixPath(key)
    try:
        content = unwrap_stored_file(key, stored)
        if path.suffix != f".{detect_encoding(content)}" or not is_bare_image(content):
            raise ValueError("it has metadata or another encoding")
        pixels = decode_pixels(content)
    except (*DECODING_ERRORS, Image.DecompressionBombError) as error:
        raise ValueError(f"{key} is not a stored image: {error}") from error
    if compute_image_digest(pixels) != path.stem:
        raise ValueError(f"The pixels of {key} do not have its digest.")
    return StoredImage(path.stem, pixels.shape[1], pixels.shape[0])


def store_image_file(key: str, stored: bytes) -> None:
    """`stored` must have passed `verify_image_file`."""
    if not is_file_intact(key):
        default_storage.save(key, ContentFile(stored))
