"""Decode an image to the pixels that a browser shows, and encode pixels without metadata."""

import io
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms
from PIL.TiffImagePlugin import TiffImageFile

from evolgan_core.errors import UserError
from evolgan_core.files import avif, bmp, png, tiff
from evolgan_core.files.archives import Entry
from evolgan_core.files.colour import (
    BACKGROUND_COLOUR,
    UnsupportedImageError,
    build_profile_converter,
    convert_hdr_samples,
    convert_image,
    read_profile_colour_space,
)

PILLOW_FORMATS = ("JPEG", "WEBP", "TIFF", "AVIF")
SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".avif", ".bmp"}
UNSUPPORTED_SUFFIXES = {".exr", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".pgm", ".ppm", ".tga"}
# HEIC has no maintained decoder for Python whose wheels are free of GPL code.
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftyphevx")
MAX_PIXELS = 64_000_000
MAX_BYTES = 400 * 2**20
HEADER_BYTES = 2**14
# The smallest complete APPn segment of each kind, in bytes.
JPEG_SEGMENT_SIZES = {b"JFIF": 18, b"Exif": 18, b"ICC_PROFILE": 19, b"Adobe": 16}
# The transposition that makes an image upright, by EXIF orientation.
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow parses headers and EXIF in Python, and propagates any exception from that code.
DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, RuntimeError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(struct.error, zlib.error, ImageCms.PyCMSError),
)
# Called with the pixel count of an image before it is decoded. It may block until there is memory for it.
type PixelReservation = Callable[[int], None]


def is_supported_image(entry: Entry) -> bool:
    return entry.path.suffix.lower() in SUFFIXES


def filter_image_entries(entries: list[Entry]) -> list[Entry]:
    """Omit a BMP or an unsupported image that has a converted copy. Without one, the latter causes an error."""
    copy_suffixes, original_suffixes = SUFFIXES - {".bmp"}, UNSUPPORTED_SUFFIXES | {".bmp"}
    copy_stems = {entry.path.with_suffix("") for entry in entries if entry.path.suffix.lower() in copy_suffixes}
    return [
        entry
        for entry in entries
        if entry.path.suffix.lower() in copy_suffixes
        or (entry.path.suffix.lower() in original_suffixes and entry.path.with_suffix("") not in copy_stems)
    ]


def read_image(
    entry: Entry, min_side: int | None = None, reserve_pixels: PixelReservation = lambda pixel_count: None
) -> Image.Image:
    """Return upright 8-bit sRGB. With `min_side`, a large JPEG may be decoded smaller, down to that side length."""
    if entry.size > MAX_BYTES:
        raise UserError(f"{entry.path} is larger than {MAX_BYTES >> 20} MB.", code="too_large")
    try:
        with entry.open() as file:
            return _decode_image(file, min_side, reserve_pixels)
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise UserError(
            f"{entry.path} has more than {MAX_PIXELS // 10**6} million pixels. Scale it down.", code="too_large"
        ) from None
    except UnsupportedImageError as error:
        raise UserError(f"{entry.path} {error}. Convert it to 8-bit sRGB.", code="unsupported") from None
    except Image.UnidentifiedImageError:
        raise UserError(
            f"{entry.path} is not a PNG, JPEG, WebP, TIFF, AVIF or BMP image.", code="unsupported"
        ) from None
    except DECODING_ERRORS as error:
        raise UserError(f"{entry.path} cannot be read ({error}). Save it again.", code="damaged") from error


def _decode_image(file: IO[bytes], min_side: int | None, reserve_pixels: PixelReservation) -> Image.Image:
    header = file.read(HEADER_BYTES)
    file.seek(0)
    if header.startswith(png.SIGNATURE):
        # From the fixed position of the size in IHDR, so that a thread does not hold the file while it waits.
        reserve_pixels(int.from_bytes(header[16:20]) * int.from_bytes(header[20:24]))
        parsed = png.parse_png(file.read())
        _check_size(parsed.size)
        return _apply_orientation(_flatten_image(*png.decode_png(parsed)), parsed.chunks.get(b"eXIf"))
    if header.startswith(bmp.SIGNATURE):
        with bmp.open_bmp(file.read()) as bitmap:
            _check_size(bitmap.size)
            reserve_pixels(bitmap.width * bitmap.height)
            return _convert_to_srgb(bitmap, file, header)
    if header.startswith(HEIC_BRANDS, 4):
        raise UnsupportedImageError("is a HEIC image, which has to be exported as PNG or JPEG first")

    tiff_description = tiff.check_tiff(file) if header.startswith(tiff.SIGNATURES) else ""
    try:
        image = Image.open(file, formats=PILLOW_FORMATS)
    except Image.UnidentifiedImageError:
        if tiff_description:
            raise UnsupportedImageError(f"is a TIFF with an unsupported layout of {tiff_description}") from None
        if not header.startswith(b"\xff\xd8"):
            raise
        file.seek(0)
        image = Image.open(io.BytesIO(_drop_jpeg_metadata(file.read())), formats=["JPEG"])
    with image:
        _check_size(image.size)
        reserve_pixels(image.width * image.height)
        if min_side:
            image.draft(None, (min_side, min_side))
        # Pillow applies a TIFF's orientation as it loads it, and gives it no "exif".
        image.load()
        # Chromium ignores the EXIF orientation of a WebP.
        exif_data = None if image.format == "WEBP" else image.info.get("exif")
        return _apply_orientation(_convert_to_srgb(image, file, header), exif_data)


def _drop_jpeg_metadata(content: bytes) -> bytes:
    """Pillow fails on a truncated APPn segment, which a browser skips. Keep only those that affect the pixels."""
    parts, offset = [content[:2]], 2
    while content[offset : offset + 1] == b"\xff" and b"\xe0" <= content[offset + 1 : offset + 2] <= b"\xef":
        segment = content[offset : offset + 2 + max(2, int.from_bytes(content[offset + 2 : offset + 4]))]
        if any(segment.startswith(name, 4) and len(segment) >= size for name, size in JPEG_SEGMENT_SIZES.items()):
            parts.append(segment)
        offset += len(segment)
    return b"".join([*parts, content[offset:]])


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError


def _convert_to_srgb(image: Image.Image, file: IO[bytes], header: bytes) -> Image.Image:
    """Return opaque sRGB. `image` must have been loaded from `file`, which starts with `header`."""
    profile, is_avif = image.info.get("icc_profile"), image.format == "AVIF"
    opacity = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if isinstance(image, TiffImageFile) and image.mode.startswith("I;16"):
        image = tiff.reduce_grey_depth(image)
    space = None if image.mode == "CMYK" else read_profile_colour_space(profile)
    if not space and (convert_profile := build_profile_converter(profile, image.mode)):
        return _flatten_image(convert_profile(image), opacity)
    if not space and is_avif:
        space = avif.read_colour_space(header)
    if space and space.is_hdr:
        if is_avif:
            return avif.decode_hdr_avif(file, header, space)
        return convert_hdr_samples(np.asarray(image.convert("RGBA" if opacity else "RGB")), 8, space)
    return _flatten_image(convert_image(image, space) if space else image, opacity)


def _flatten_image(image: Image.Image, opacity: Image.Image | None) -> Image.Image:
    flattened = Image.new("RGB", image.size, BACKGROUND_COLOUR)
    flattened.paste(image if image.mode == "RGB" else image.convert("RGB"), mask=opacity)
    return flattened


def _apply_orientation(image: Image.Image, exif_data: bytes | None) -> Image.Image:
    """Unreadable EXIF data is ignored. ImageOps.exif_transpose would also write it again, which fails on odd tags."""
    transposition = None
    with suppress(*DECODING_ERRORS):
        (exif := Image.Exif()).load(exif_data or b"")
        transposition = TRANSPOSITIONS.get(exif.get(ExifTags.Base.Orientation, 1))
    return image if transposition is None else image.transpose(transposition)


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode pixels without metadata."""
    buffer = io.BytesIO()
    # Run-length deflate compresses photographs about as well as the default does, several times faster.
    Image.fromarray(pixels).save(buffer, "PNG", compress_type=zlib.Z_RLE)
    return buffer.getvalue()
