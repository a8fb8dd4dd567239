"""Check that a TIFF's samples are of a kind that Pillow decodes according to the specification."""

from typing import IO

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

from evolgan_core.files.colour import SRGB_PRIMARIES, UnsupportedImageError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO = 0
# WhiteIsZero, BlackIsZero, RGB, a palette, CMYK, YCbCr and CIELAB.
PHOTOMETRIC_INTERPRETATIONS = (0, 1, 2, 3, 5, 6, 8)
SAMPLE_FORMATS = {1: "unsigned integer", 2: "signed integer", 3: "float"}


def check_tiff(file: IO[bytes]) -> str:
    """Return a description of the samples, for the error if Pillow cannot open them."""
    header = file.read(16)
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])
    file.seek(tags.next)
    tags.load(file)
    file.seek(0)
    if PHOTOMETRIC_INTERPRETATION not in tags:
        raise ValueError("it is truncated, or has no photometric interpretation")
    bit_count, sample_format = (max(np.atleast_1d(tags.get(tag, 1))) for tag in (BITSPERSAMPLE, SAMPLEFORMAT))
    samples = f"{bit_count}-bit {SAMPLE_FORMATS.get(sample_format, 'untyped')} samples"
    if sample_format != 1 or bit_count > 16:
        raise UnsupportedImageError(f"has {samples}, which have no agreed range")
    description = f"{samples} with photometric interpretation {tags[PHOTOMETRIC_INTERPRETATION]}"
    if tags[PHOTOMETRIC_INTERPRETATION] not in PHOTOMETRIC_INTERPRETATIONS:
        raise UnsupportedImageError(f"has {description}")
    # An ICC profile takes precedence over these tags.
    primaries = [float(value) for tag in (Base.WhitePoint, Base.PrimaryChromaticities) for value in tags.get(tag, ())]
    has_other_primaries = len(primaries) == 8 and not np.allclose(primaries, SRGB_PRIMARIES, atol=0.005)
    if Base.InterColorProfile not in tags and (has_other_primaries or Base.TransferFunction in tags):
        raise UnsupportedImageError("has its own primaries or transfer function, and no ICC profile")
    return description


def reduce_grey_depth(image: TiffImagePlugin.TiffImageFile) -> Image.Image:
    """Pillow gives 12- and 16-bit grey samples as stored: neither scaled nor inverted."""
    max_value = 2 ** image.tag_v2[BITSPERSAMPLE][0] - 1
    grey = Image.fromarray((np.asarray(image) * (255 / max_value)).round().astype(np.uint8))
    return ImageOps.invert(grey) if image.tag_v2[PHOTOMETRIC_INTERPRETATION] == WHITE_IS_ZERO else grey
