"""Convert samples to 8-bit sRGB, from an ICC profile or from primaries and a transfer function."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageCms

from evolgan_core.files import hdr

# The x and y of white, red, green and blue.
type Primaries = tuple[float, ...]
# Maps samples from 0 to 1 to linear light.
type TransferFunction = Callable[[np.ndarray], np.ndarray]

SRGB = ImageCms.createProfile("sRGB")
# The rating page's background, so that transparent areas still look transparent there.
BACKGROUND_COLOUR = (119, 119, 119)
D50 = (0.3457, 0.3585)
D65 = (0.3127, 0.3290)
SRGB_PRIMARIES = (*D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
BT2020_PRIMARIES = (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# Rows converted at once, which bounds the memory for floats.
STRIP_ROWS = 256
ICC_HEADER_BYTES = 128
ICC_COLOUR_SPACE = slice(16, 20)

# The code points of ITU-T H.273, which PNG's cICP chunk and AVIF's nclx box use.
CICP_UNSPECIFIED = 2
CICP_PRIMARIES = {
    **dict.fromkeys((1, 2), SRGB_PRIMARIES),
    4: (0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (0.310, 0.316, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: BT2020_PRIMARIES,
    10: (1 / 3, 1 / 3, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    22: (*D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
# BT.709, BT.601 and BT.2020 define a camera's curve, and leave the display's to the viewer.
CICP_BT2020_TRANSFERS = (14, 15)
CICP_VIDEO_TRANSFERS = (1, 6, 11, *CICP_BT2020_TRANSFERS)


class UnsupportedImageError(Exception):
    """The image cannot be converted. The message continues a sentence that starts with the file's name."""


def decode_srgb(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _encode_srgb(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.0031308, 12.92 * values, 1.055 * values ** (1 / 2.4) - 0.055)


def decode_bt1886(values: np.ndarray) -> np.ndarray:
    return values**2.4


def _decode_smpte_240(values: np.ndarray) -> np.ndarray:
    return np.where(values < 0.0912, values / 4, ((values + 0.1115) / 1.1115) ** (1 / 0.45))


def build_power_function(exponent: float, scale: float = 1) -> TransferFunction:
    return lambda values: scale * values**exponent


# Chromium supports no other codes: neither the logarithmic curves (9, 10) nor BT.1361 (12).
CICP_TRANSFERS: dict[int, TransferFunction] = {
    **dict.fromkeys((2, 13), decode_srgb),
    4: build_power_function(2.2),
    5: build_power_function(2.8),
    7: _decode_smpte_240,
    8: build_power_function(1),
    16: hdr.decode_pq,
    17: build_power_function(2.6, scale=52.37 / 48),
    18: hdr.decode_hlg,
}


@dataclass(frozen=True)
class ColourSpace:
    primaries: Primaries = SRGB_PRIMARIES
    transfer: TransferFunction = decode_srgb

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (hdr.decode_pq, hdr.decode_hlg)


def get_cicp_colour_space(
    primaries_code: int, transfer_code: int, video_transfer: TransferFunction
) -> ColourSpace | None:
    """Return None for an unsupported code. `video_transfer` is the display's curve for CICP_VIDEO_TRANSFERS."""
    transfer = video_transfer if transfer_code in CICP_VIDEO_TRANSFERS else CICP_TRANSFERS.get(transfer_code)
    if primaries_code not in CICP_PRIMARIES or transfer is None:
        return None
    return ColourSpace(CICP_PRIMARIES[primaries_code], transfer)


def read_profile_colour_space(profile: bytes | None) -> ColourSpace | None:
    """Read the cicp tag of an RGB ICC profile. It overrides the profile's curves, which cannot describe HDR."""
    if not profile or profile[ICC_COLOUR_SPACE] != b"RGB ":
        return None
    with suppress(struct.error, KeyError, ZeroDivisionError, np.linalg.LinAlgError):
        tag_count = int.from_bytes(profile[ICC_HEADER_BYTES:][:4])
        tag_table = struct.iter_unpack(">4sII", profile[ICC_HEADER_BYTES + 4 :][: 12 * tag_count])
        # A tag's data follows its type and four reserved bytes.
        offsets = {name: offset + 8 for name, offset, _ in tag_table}
        primaries_code, transfer_code = struct.unpack_from("BB", profile, offsets[b"cicp"])
        if transfer_code == CICP_UNSPECIFIED:
            return None
        # Chromium decodes BT.2020's curves as BT.1886 here, and the other video curves as sRGB.
        video_transfer = decode_bt1886 if transfer_code in CICP_BT2020_TRANSFERS else decode_srgb
        space = get_cicp_colour_space(CICP_UNSPECIFIED, transfer_code, video_transfer)
        if space and primaries_code != CICP_UNSPECIFIED and primaries_code in CICP_PRIMARIES:
            return replace(space, primaries=CICP_PRIMARIES[primaries_code])
        if space and space.is_hdr:
            colorants = [struct.unpack_from(">3i", profile, offsets[name]) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
            primaries = (*D50, *(value / sum(colorant) for colorant in colorants for value in colorant[:2]))
            compute_xyz_matrix(primaries)
            return replace(space, primaries=primaries)
    return None


def convert_image(image: Image.Image, space: ColourSpace) -> Image.Image:
    """Convert an 8-bit SDR image. Colours outside sRGB are clipped."""
    if space == ColourSpace():
        return image
    samples = np.asarray(image.convert("RGB"))
    linear_levels = space.transfer(np.linspace(0, 1, 256)).astype(np.float32)
    matrix = _compute_conversion_matrix(space.primaries, SRGB_PRIMARIES)
    # An 8-bit level starts where the linear value passes the midpoint between it and the level below.
    thresholds = decode_srgb((np.arange(1, 256) - 0.5) / 255).astype(np.float32)
    pixels = np.empty(samples.shape, np.uint8)
    for row in range(0, len(samples), STRIP_ROWS):
        rows = slice(row, row + STRIP_ROWS)
        pixels[rows] = thresholds.searchsorted(linear_levels[samples[rows]] @ matrix.T)
    return Image.fromarray(pixels)


def convert_hdr_samples(samples: np.ndarray, bit_depth: int, space: ColourSpace, peak_nits: float = 0) -> Image.Image:
    """Tone-map grey or RGB samples, and composite them on BACKGROUND_COLOUR if they have an alpha channel.

    `peak_nits` is the image's declared peak luminance, or 0 if it declares none.
    """
    is_grey, has_alpha = samples.shape[2] <= 2, samples.shape[2] in (2, 4)
    levels = np.linspace(0, 1, 2**bit_depth)
    linear_levels = space.transfer(levels).astype(np.float32)
    input_matrix = _compute_conversion_matrix(space.primaries, BT2020_PRIMARIES)
    output_matrix = _compute_conversion_matrix(BT2020_PRIMARIES, SRGB_PRIMARIES)
    pixels = np.empty((*samples.shape[:2], 3), np.uint8)
    for row in range(0, len(samples), STRIP_ROWS):
        strip = samples[row : row + STRIP_ROWS]
        colours = linear_levels[strip[..., [0, 0, 0] if is_grey else [0, 1, 2]]] @ input_matrix.T
        if space.transfer is hdr.decode_hlg:
            colours = hdr.apply_hlg_ootf(colours)
        colours = hdr.tone_map(colours, peak_nits or hdr.DEFAULT_PEAK_NITS) @ output_matrix.T
        values = 255 * _encode_srgb(np.maximum(colours, 0))
        if has_alpha:
            # Chromium clips after compositing, so a colour above sRGB's range still brightens a translucent pixel.
            opacity = levels[strip[..., -1:]]
            values = values * opacity + (1 - opacity) * BACKGROUND_COLOUR
        pixels[row : row + STRIP_ROWS] = np.minimum(values, 255).round()
    return Image.fromarray(pixels)


def _compute_conversion_matrix(source: Primaries, target: Primaries) -> np.ndarray:
    return np.linalg.solve(compute_xyz_matrix(target), compute_xyz_matrix(source)).astype(np.float32)


def compute_xyz_matrix(primaries: Primaries) -> np.ndarray:
    """Map linear RGB to XYZ, with white adapted to D65. Raise LinAlgError if the primaries span no gamut."""
    x, y = np.reshape([*primaries, *D65], (5, 2)).T
    white, *colours, target_white = np.stack([x, y, 1 - x - y], axis=1)
    if white[1] <= 0:
        raise np.linalg.LinAlgError("white has no luminance")
    white, target_white = white / white[1], target_white / target_white[1]
    matrix = np.transpose(colours) * np.linalg.solve(np.transpose(colours), white)
    return np.linalg.solve(BRADFORD, np.diag((BRADFORD @ target_white) / (BRADFORD @ white)) @ BRADFORD @ matrix)


def build_profile_converter(profile: bytes | None, mode: str) -> Callable[[Image.Image], Image.Image] | None:
    """None if the profile is absent, unreadable or for other channels than Pillow's `mode`. Browsers ignore those."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        profile_mode = {"GRAY": "L", "RGB": "RGB", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "")
        suitable_modes = ("CMYK",) if mode == "CMYK" else ("L", "RGB") if mode in ("1", "L", "LA") else ("RGB",)
        if profile_mode not in suitable_modes:
            return None
        transform = ImageCms.buildTransform(source, SRGB, profile_mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    return lambda image: transform.apply(image.convert(profile_mode))
