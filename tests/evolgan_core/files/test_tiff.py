import io
import struct
from pathlib import PurePosixPath

import numpy as np
import pytest

from evolgan_core.errors import UserError
from evolgan_core.files.archives import Entry
from evolgan_core.files.images import read_image


def read_tiff(data, bit_count, photometric, sample_count=1, width=2, **extra_tags):
    """Encode `data` as one uncompressed row, and decode it. Extra tags are given as `tag339=3`."""
    tags = {256: width, 257: 1, 258: bit_count, 262: photometric, 273: 8, 277: sample_count, 278: 1, 279: len(data)}
    tags |= {int(name.removeprefix("tag")): value for name, value in extra_tags.items()}
    directory = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in sorted(tags.items()))
    content = b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + directory + bytes(4)
    return np.asarray(read_image(Entry(PurePosixPath("a.tif"), len(content), lambda: io.BytesIO(content))))[0].tolist()


@pytest.mark.parametrize(
    ("data", "layout", "expected"),
    [
        (bytes([0, 51]), {"bit_count": 8, "photometric": 0}, [255, 204]),
        (struct.pack("<2H", 0, 13107), {"bit_count": 16, "photometric": 0}, [255, 204]),
        (struct.pack("<2H", 65535, 13107), {"bit_count": 16, "photometric": 1}, [255, 51]),
        (bytes([0xFF, 0xF3, 0x33]), {"bit_count": 12, "photometric": 1}, [255, 51]),
        (bytes([0xF3]), {"bit_count": 4, "photometric": 1}, [255, 51]),
        (bytes([0b10000000]), {"bit_count": 1, "photometric": 0}, [0, 255]),
        (bytes([0, 0, 0, 0, 0, 0, 0, 255]), {"bit_count": 8, "photometric": 5, "sample_count": 4}, [255, 0]),
        (bytes([255, 0, 0, 137, 0, 0]), {"bit_count": 8, "photometric": 8, "sample_count": 3}, [255, 128]),
        (
            bytes([255, 128, 128, 51, 128, 128]),
            {"bit_count": 8, "photometric": 6, "sample_count": 3, "tag530": 1},
            [255, 51],
        ),
        # Half-opaque white on the rating page's grey, with unassociated and then associated alpha.
        (
            bytes([255, 255, 255, 128] * 2),
            {"bit_count": 8, "photometric": 2, "sample_count": 4, "tag338": 2},
            [187] * 2,
        ),
        (bytes([128] * 8), {"bit_count": 8, "photometric": 2, "sample_count": 4, "tag338": 1}, [187] * 2),
    ],
)
def test_tiff_samples_are_decoded_according_to_the_specification(data, layout, expected):
    np.testing.assert_allclose(read_tiff(data, **layout), [[value] * 3 for value in expected], atol=1)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"bit_count": 32, "photometric": 2, "sample_count": 3, "tag339": 3}, "has 32-bit float samples"),
        ({"bit_count": 8, "photometric": 1, "tag339": 2}, "has 8-bit signed integer samples"),
        ({"bit_count": 8, "photometric": 1, "tag301": 1}, "its own primaries or transfer function"),
        ({"bit_count": 16, "photometric": 32803}, "photometric interpretation 32803"),
        ({"bit_count": 10, "photometric": 2, "sample_count": 3}, "unsupported layout of 10-bit unsigned integer"),
    ],
)
def test_unsupported_tiff_is_rejected_with_its_layout(layout, message):
    with pytest.raises(UserError, match=message):
        read_tiff(bytes(24), **layout)
