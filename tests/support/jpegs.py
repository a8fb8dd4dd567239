"""JPEGs with chosen encoder settings, and an independent reader of the headers that a rater's browser receives."""

import io

import numpy as np
from PIL import Image

from tests.support.images import CONDITIONS

ENCODER_SETTINGS = {
    "default": {},
    "quality 95": {"quality": 95},
    "4:4:4": {"subsampling": "4:4:4"},
    "4:2:2": {"subsampling": "4:2:2"},
    "optimised": {"optimize": True},
    "progressive": {"progressive": True},
    "restart markers": {"restart_marker_blocks": 2},
    "greyscale": {"mode": "L"},
}


def create_pixels(seed, size=(53, 37)):
    """Return a smooth random image. The default size has partial JPEG blocks."""
    pixels = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(pixels).resize(size))


def encode_jpeg(pixels, mode="RGB", **settings):
    Image.fromarray(pixels).convert(mode).save(buffer := io.BytesIO(), "JPEG", **settings)
    return buffer.getvalue()


def renumber_components(content):
    """Number the components of a baseline colour JPEG from 0, as some encoders do and libjpeg does not."""
    content = bytearray(content)
    frame_offset, scan_offset = content.index(b"\xff\xc0") + 10, content.index(b"\xff\xda") + 5
    content[frame_offset : frame_offset + 9 : 3] = content[scan_offset : scan_offset + 6 : 2] = b"\0\1\2"
    return bytes(content)


def write_jpeg_condition(directory, condition, scene_count=4, transform=bytes, **settings):
    """Each file names its condition in a comment, in XMP and after its end."""
    (directory / condition).mkdir(parents=True, exist_ok=True)
    name = condition.encode()
    for scene in range(scene_count):
        content = encode_jpeg(create_pixels([CONDITIONS.index(condition), scene]), comment=name, xmp=name, **settings)
        (directory / condition / f"scene{scene}.jpg").write_bytes(transform(content) + name)


def get_headers(content):
    """Return a WebP's chunk type and size bits, a PNG's IHDR, or a JPEG's bytes before its first scan's data."""
    if content.startswith(b"RIFF"):
        chunk_length = int.from_bytes(content[16:20], "little")
        assert int.from_bytes(content[4:8], "little") + 8 == len(content) == 20 + chunk_length + chunk_length % 2
        return content[8:16] + content[20:25]
    if content.startswith(b"\x89PNG"):
        return content[:33]
    assert content.endswith(b"\xff\xd9")
    offset = content.index(b"\xff\xda")
    return content[: offset + 2 + content[offset + 3]]
