"""Read the colour properties of an AVIF that Pillow does not expose, and HDR samples at their full bit depth."""

import re
import struct
from importlib import import_module
from typing import IO

import numpy as np
from PIL import Image

from evolgan_core.files.colour import (
    ColourSpace,
    UnsupportedImageError,
    convert_hdr_samples,
    decode_srgb,
    get_cicp_colour_space,
)

# Two logarithmic curves and BT.1361. Chromium does not display an AVIF that has one.
UNSUPPORTED_TRANSFERS = (9, 10, 12)
# In the third byte of the av1C box.
TWELVE_BIT_FLAG = 0x20


def read_colour_space(header: bytes) -> ColourSpace | None:
    """Read the nclx box. Return None if there is none, or if its codes are reserved."""
    if not (codes := _find_box_data(header, b"colrnclx", 4)):
        return None
    primaries_code, transfer_code = struct.unpack(">HH", codes)
    if transfer_code in UNSUPPORTED_TRANSFERS:
        raise UnsupportedImageError(
            f"has the transfer function {transfer_code} of ITU-T H.273, which Chromium does not display"
        )
    return get_cicp_colour_space(primaries_code, transfer_code, video_transfer=decode_srgb)


def decode_hdr_avif(file: IO[bytes], header: bytes, space: ColourSpace) -> Image.Image:
    """Pillow would reduce the samples to 8 bits before the conversion, which causes banding."""
    file.seek(0)
    samples = np.atleast_3d(import_module("imagecodecs").avif_decode(file.read(), index=0))
    bit_depth = 8
    if samples.dtype != np.uint8:
        flags = int.from_bytes(_find_box_data(header, b"av1C", 3)[2:])
        bit_depth = 12 if flags & TWELVE_BIT_FLAG else 10
    max_content_light_level = int.from_bytes(_find_box_data(header, b"\0\0\0\x0cclli", 2))
    return convert_hdr_samples(samples, bit_depth, space, max_content_light_level)


def _find_box_data(header: bytes, marker: bytes, size: int) -> bytes:
    """Return the `size` bytes after the first `marker`, or b"" if there is none."""
    match = re.search(re.escape(marker) + b"(.{%d})" % size, header, re.DOTALL)
    return match[1] if match else b""
