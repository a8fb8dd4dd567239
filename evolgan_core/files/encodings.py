"""The three encodings in which images are stored and served. None of them has metadata."""

import io
import struct
from enum import StrEnum
from importlib import import_module

import numpy as np
from PIL import Image

from evolgan_core.files import jpeg, png
from evolgan_core.files.images import MAX_PIXELS, encode_png

MAX_WEBP_SIDE = 16_383
# A larger image gets method 1 instead of 2, whose files are 2% larger and take a third less time.
MAX_METHOD_2_PIXELS = 2048 * 2048
# "RIFF", the file's length, "WEBP", "VP8L" and that chunk's length.
WEBP_HEADER_BYTES = 20
# The end of IHDR: 8 bits, RGB, deflate, adaptive filters and no interlacing.
PNG_RGB_FORMAT = b"\x08\x02\0\0\0"


class Encoding(StrEnum):
    """The value is the file's suffix. JPEG is only ever the bitstream of a source file."""

    WEBP = "webp"
    PNG = "png"
    JPEG = "jpg"


def detect_encoding(content: bytes) -> Encoding:
    if content.startswith(jpeg.SIGNATURE):
        return Encoding.JPEG
    return Encoding.PNG if content.startswith(png.SIGNATURE) else Encoding.WEBP


def get_content_type(content: bytes) -> str:
    return f"image/{detect_encoding(content).name.lower()}"


def select_lossless_encoding(size: tuple[int, ...]) -> Encoding:
    return Encoding.WEBP if max(size) <= MAX_WEBP_SIDE else Encoding.PNG


def encode_lossless(pixels: np.ndarray, encoding: Encoding) -> bytes:
    if encoding == Encoding.PNG:
        return encode_png(pixels)
    # Pillow's encoder would make two more copies of the pixels.
    encode_webp = import_module("imagecodecs").webp_encode
    method = 2 if pixels.shape[0] * pixels.shape[1] <= MAX_METHOD_2_PIXELS else 1
    return bytes(encode_webp(np.ascontiguousarray(pixels), level=0, lossless=True, method=method))


def decode_pixels(content: bytes) -> np.ndarray:
    """Return read-only RGB pixels. Any colour profile or orientation in `content` is ignored."""
    encoding = detect_encoding(content)
    with Image.open(io.BytesIO(content), formats=[encoding.name]) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS // 10**6} million pixels")
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def is_bare_image(content: bytes) -> bool:
    """Whether `content` has the structure that this package writes: opaque pixels, and no metadata or trailing data."""
    match detect_encoding(content):
        case Encoding.JPEG:
            return jpeg.parse_jpeg(content).serialize() == content
        case Encoding.PNG:
            parsed = png.parse_png(content)
            is_rgb = parsed.chunks[b"IHDR"][8:] == PNG_RGB_FORMAT
            return is_rgb and parsed.chunks.keys() == {b"IHDR"} and parsed.content == content
        case Encoding.WEBP:
            tag, riff_length, chunk_tag, chunk_length, size_bits = struct.unpack_from("<4sI8sIxI", content)
            lengths = {8 + riff_length, WEBP_HEADER_BYTES + chunk_length + chunk_length % 2}
            # Two 14-bit sizes precede the alpha flag and the version.
            return (tag, chunk_tag, lengths, size_bits >> 28) == (b"RIFF", b"WEBPVP8L", {len(content)}, 0)
