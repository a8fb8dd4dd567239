"""Apply the fields of a BMP's header that Pillow ignores: the alpha mask and the colour space."""

import io
import struct

from PIL import Image

from evolgan_core.files.colour import UnsupportedImageError

SIGNATURE = b"BM"
FILE_HEADER_BYTES = 14
# The sizes of the first info headers that have an alpha mask, a colour space and a profile. That of OS/2 has none.
V3_HEADER_BYTES, V4_HEADER_BYTES, V5_HEADER_BYTES, OS2_HEADER_BYTES = 56, 108, 124, 64
# Offsets in the file.
BIT_COUNT_OFFSET, COMPRESSION_OFFSET, MASKS_OFFSET, COLOUR_SPACE_OFFSET, PROFILE_OFFSET = 28, 30, 54, 70, 126
UNCOMPRESSED, BIT_FIELDS = 0, 3
BGRA_MASKS = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
CALIBRATED, LINKED_PROFILE, EMBEDDED_PROFILE = b"\0\0\0\0", b"KNIL", b"DEBM"


def open_bmp(content: bytes) -> Image.Image:
    """Return the image before its pixels are loaded, with any embedded profile in `info`."""
    (header_size,) = struct.unpack_from("<I", content, FILE_HEADER_BYTES)
    if header_size >= V3_HEADER_BYTES and header_size != OS2_HEADER_BYTES:
        content = _enable_alpha_mask(content)
    image = Image.open(io.BytesIO(content), formats=["BMP"])
    if header_size >= V4_HEADER_BYTES:
        colour_space, endpoints = struct.unpack_from("4s36s", content, COLOUR_SPACE_OFFSET)
        # Many writers leave these fields zero, which declares a calibration without giving one.
        if colour_space == LINKED_PROFILE or (colour_space == CALIBRATED and any(endpoints)):
            raise UnsupportedImageError("is a BMP with its own primaries, or with a colour profile in another file")
        if colour_space == EMBEDDED_PROFILE and header_size >= V5_HEADER_BYTES:
            offset, size = struct.unpack_from("<II", content, PROFILE_OFFSET)
            image.info["icc_profile"] = content[FILE_HEADER_BYTES + offset :][:size]
    return image


def _enable_alpha_mask(content: bytes) -> bytes:
    """Pillow applies the mask only to 32-bit pixels with bit fields, and a browser also to other pixels."""
    bit_count, compression = struct.unpack_from("<HI", content, BIT_COUNT_OFFSET)
    *_, alpha_mask = struct.unpack_from("<4I", content, MASKS_OFFSET)
    if bit_count == 16 and alpha_mask & 0xFFFF:
        raise UnsupportedImageError("is a 16-bit BMP with transparency")
    if (bit_count, compression, alpha_mask) != (32, UNCOMPRESSED, BGRA_MASKS[-1]):
        return content
    edited_content = bytearray(content)
    struct.pack_into("<I", edited_content, COMPRESSION_OFFSET, BIT_FIELDS)
    struct.pack_into("<4I", edited_content, MASKS_OFFSET, *BGRA_MASKS)
    return bytes(edited_content)
