import io
import struct
import zlib
from pathlib import PurePosixPath

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from evolgan_core.files.archives import Entry
from evolgan_core.files.colour import SRGB
from evolgan_core.files.images import encode_png, read_image
from tests.fuzz.harness import get_error_message, run_fuzz_cases
from tests.fuzz.mutations import mutate_bytes

# The signature and the IHDR chunk.
PNG_HEADER_BYTES = 33
MODES_BY_FORMAT = {
    "PNG": ["RGB", "RGBA", "P", "LA", "I;16", "1"],
    "JPEG": ["RGB", "L", "CMYK"],
    "WEBP": ["RGB", "RGBA"],
    "TIFF": ["RGB", "RGBA", "CMYK", "P", "I;16", "LAB"],
    "AVIF": ["RGB", "RGBA"],
    "BMP": ["RGB", "RGBA", "P", "1"],
}


def generate_valid_images():
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(SRGB).tobytes()
    exif.update({0x0112: 6, 0x010F: "maker", 0x011A: 72.0})
    for image_format, modes in MODES_BY_FORMAT.items():
        for mode in modes:
            image = Image.frombytes(mode, (12, 10), np.random.default_rng(0).bytes(480))
            metadata = {"exif": exif, "icc_profile": profile} if "RGB" in mode else {"exif": exif}
            for options in ({}, metadata | ({"compression": "tiff_lzw"} if image_format == "TIFF" else {})):
                image.save(file := io.BytesIO(), image_format, **options)
                yield file.getvalue()
    hdr_samples = np.random.default_rng(0).integers(1024, size=(10, 12, 4), dtype=np.uint16)
    for transfer_code in (16, 18):
        yield imagecodecs.avif_encode(hdr_samples, speed=10, bitspersample=10, primaries=9, transfer=transfer_code)
        png = imagecodecs.png_encode(hdr_samples * 64)
        cicp = struct.pack(">I4s4B4x", 4, b"cICP", 9, transfer_code, 0, 1)
        content_light_level = struct.pack(">I4sII4x", 8, b"cLLI", 4_000_000, 0)
        yield repair_checksums(png[:PNG_HEADER_BYTES] + cicp + content_light_level + png[PNG_HEADER_BYTES:])


def read_content(content, min_side=None):
    return read_image(Entry(PurePosixPath("a.png"), len(content), lambda: io.BytesIO(content)), min_side)


def repair_checksums(png):
    """Recompute the CRC of each chunk, so that a mutation reaches the decoder."""
    repaired, offset = png[:8], 8
    while offset + 12 <= len(png):
        end = offset + 8 + int.from_bytes(png[offset : offset + 4])
        repaired += png[offset:end] + zlib.crc32(png[offset + 4 : end]).to_bytes(4)
        offset = end + 4
    return repaired


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
def test_mutated_image_is_read_as_rgb_or_rejected():
    valid_images = list(generate_valid_images())

    def read_mutated_image(rng):
        content = mutate_bytes(rng, rng.choice(valid_images))
        image = read_content(
            repair_checksums(content) if content.startswith(b"\x89PNG") else content, rng.choice([None, 4])
        )
        assert (image.mode, image.width > 0, image.height > 0) == ("RGB", True, True)

    run_fuzz_cases(1000, read_mutated_image)


def test_small_file_with_oversized_dimensions_is_rejected():
    png = encode_png(np.zeros((1, 1, 3), np.uint8))

    for size in ((8001, 8001), (2**31 - 1, 2**31 - 1), (2**31 - 1, 1)):
        content = repair_checksums(png[:16] + struct.pack(">II", *size) + png[24:])
        assert "million pixels" in get_error_message(lambda content=content: read_content(content))
