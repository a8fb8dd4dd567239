"""Small WebP copies of stored images, for staff pages. Raters never get one. A missing copy is recreated."""

import io

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from PIL import Image

from evolgan_core.files.encodings import detect_encoding
from studies.images.storage import read_image_bytes

THUMBNAIL_DIRECTORY = "thumbnails"
# The maximum width and height, in pixels.
THUMBNAIL_SIZES = (128, 256, 512)
WEBP_QUALITY = 82


def get_thumbnail_key(digest: str, size: int) -> str:
    return f"{THUMBNAIL_DIRECTORY}/{digest[:2]}/{digest}-{size}.webp"


def read_thumbnail(digest: str, size: int) -> bytes:
    """Raise FileNotFoundError if neither the thumbnail nor an intact image of `digest` is stored."""
    key = get_thumbnail_key(digest, size)
    try:
        with default_storage.open(key) as file:
            return file.read()
    except FileNotFoundError:
        content = _encode_thumbnail(read_image_bytes(digest), size)
    default_storage.save(key, ContentFile(content))
    return content


def delete_thumbnails(digest: str) -> None:
    for size in THUMBNAIL_SIZES:
        default_storage.delete(get_thumbnail_key(digest, size))


def _encode_thumbnail(content: bytes, size: int) -> bytes:
    buffer = io.BytesIO()
    with Image.open(io.BytesIO(content), formats=[detect_encoding(content).name]) as image:
        image.thumbnail((size, size))
        image.save(buffer, "WEBP", quality=WEBP_QUALITY)
    return buffer.getvalue()
