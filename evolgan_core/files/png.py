"""Decode a PNG as a browser does: with its colour chunks, and ignoring any ancillary chunk that is broken."""

import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

import numpy as np
from PIL import Image

from evolgan_core.files.colour import (
    CICP_UNSPECIFIED,
    SRGB_PRIMARIES,
    ColourSpace,
    UnsupportedImageError,
    build_power_function,
    build_profile_converter,
    compute_xyz_matrix,
    convert_hdr_samples,
    convert_image,
    decode_bt1886,
    get_cicp_colour_space,
    read_profile_colour_space,
)

SIGNATURE = b"\x89PNG\r\n\x1a\n"
DECODED_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
END_CHUNK = b"\0\0\0\0IEND\xae\x42\x60\x82"
MAX_PROFILE_BYTES = 2**24
# gAMA and cHRM hold integers in these units.
FIXED_POINT_SCALE = 100_000
# cLLI and mDCV hold luminances in these units per nit.
LUMINANCE_SCALE = 10_000


@dataclass(frozen=True)
class Png:
    # The file with only the chunks that the decoder needs.
    content: bytes
    # The data of the first chunk of each type, before the pixels. Browsers ignore later ones.
    chunks: dict[bytes, bytes]

    @property
    def size(self) -> tuple[int, int]:
        return struct.unpack(">II", self.chunks[b"IHDR"][:8])


def parse_png(content: bytes) -> Png:
    view, offset, has_pixels = memoryview(content), len(SIGNATURE), False
    parts: list[bytes | memoryview] = [SIGNATURE]
    chunks: dict[bytes, bytes] = {}
    while offset + 12 <= len(content) and content[offset + 4 : offset + 8] != b"IEND":
        length, name = struct.unpack_from(">I4s", content, offset)
        chunk, offset = view[offset : offset + length + 12], offset + length + 12
        has_pixels |= name == b"IDAT"
        if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            # A lower-case first letter marks an ancillary chunk.
            if name[:1].islower():
                continue
            raise ValueError(f"its {name.decode('latin1')} chunk is truncated or fails its CRC check")
        if name in DECODED_CHUNKS:
            parts.append(chunk)
        if not has_pixels:
            chunks.setdefault(name, bytes(chunk[8:-4]))
    if b"IHDR" not in chunks or not has_pixels:
        raise ValueError("it is truncated")
    if b"acTL" in chunks and b"fcTL" not in chunks:
        raise UnsupportedImageError("is an animation, and a browser never shows its still image")
    return Png(b"".join([*parts, END_CHUNK]), chunks)


def decode_png(png: Png) -> tuple[Image.Image, Image.Image | None]:
    """Return the sRGB image and its alpha channel, which is None if the image is opaque or already composited."""
    # Pillow drops the low byte of 16-bit colours before it compares them with tRNS.
    samples = np.atleast_3d(import_module("imagecodecs").png_decode(png.content))
    is_grey, has_alpha = samples.shape[2] <= 2, samples.shape[2] in (2, 4)
    opacity = Image.fromarray(_reduce_depth(samples[..., -1])) if has_alpha else None
    image = Image.fromarray(
        _reduce_depth(samples[..., 0], not has_alpha) if is_grey else _reduce_depth(samples[..., :3])
    )

    # The colour chunks, in the specification's order of precedence.
    cicp, space = png.chunks.get(b"cICP", b""), None
    if len(cicp) == 4 and cicp[2:] == b"\0\1" and CICP_UNSPECIFIED not in cicp[:2]:
        # Chromium decodes a PNG's video curves as BT.1886, and an AVIF's as sRGB.
        space = get_cicp_colour_space(cicp[0], cicp[1], decode_bt1886)
    profile = _read_profile(png)
    space = space or read_profile_colour_space(profile)
    if space and space.is_hdr:
        return convert_hdr_samples(samples, 8 * samples.itemsize, space, _read_peak_nits(png)), None
    if not space and (convert_profile := build_profile_converter(profile, image.mode)):
        return convert_profile(image), opacity
    if not space and b"sRGB" not in png.chunks:
        space = _read_gamma_and_primaries(png)
    return convert_image(image, space) if space else image, opacity


def _reduce_depth(samples: np.ndarray, round_values: bool = False) -> np.ndarray:
    """Rounding and truncation are both within one level. Neither may change, since digests identify seeded files."""
    if samples.dtype == np.uint8:
        return samples
    return ((samples / np.float32(257)).round() if round_values else samples >> 8).astype(np.uint8)


def _read_peak_nits(png: Png) -> float:
    """Return the content's maximum light level, else the mastering display's, else 0."""
    content_light, mastering_display = (png.chunks.get(name, b"") for name in (b"cLLI", b"mDCV"))
    content_peak = int.from_bytes(content_light[:4]) if len(content_light) == 8 else 0
    display_peak = int.from_bytes(mastering_display[16:20]) if len(mastering_display) == 24 else 0
    return (content_peak or display_peak) / LUMINANCE_SCALE


def _read_profile(png: Png) -> bytes | None:
    # A name, a zero byte, the compression method and the compressed profile.
    compressed = png.chunks.get(b"iCCP", b"").partition(b"\0")[2][1:]
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(compressed, MAX_PROFILE_BYTES)
    return None


def _read_gamma_and_primaries(png: Png) -> ColourSpace | None:
    gamma_data, primaries_data = (png.chunks.get(name, b"") for name in (b"gAMA", b"cHRM"))
    if len(gamma_data) != 4 or not (gamma := int.from_bytes(gamma_data) / FIXED_POINT_SCALE):
        return None
    if len(primaries_data) == 32:
        primaries = tuple(value / FIXED_POINT_SCALE for value in struct.unpack(">8I", primaries_data))
        try:
            compute_xyz_matrix(primaries)
        except np.linalg.LinAlgError:
            return None
        return ColourSpace(primaries, build_power_function(1 / gamma))
    # Without primaries, a gamma near 1/2.2 is how older encoders indicate sRGB.
    return None if abs(2.2 * gamma - 1) < 0.05 else ColourSpace(SRGB_PRIMARIES, build_power_function(1 / gamma))
