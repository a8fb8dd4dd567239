import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from evolgan_core.errors import UserError
from evolgan_core.files.archives import list_entries
from evolgan_core.files.colour import BACKGROUND_COLOUR
from evolgan_core.files.images import encode_png, filter_image_entries, read_image


def read_first_image(directory):
    with list_entries(directory) as entries:
        return np.asarray(read_image(entries[0])).astype(int)


@pytest.mark.parametrize(
    ("image", "name", "expected_colour"),
    [
        (Image.new("L", (8, 8), 90), "a.png", (90, 90, 90)),
        (Image.new("I;16", (8, 8), 90 * 257), "a.png", (90, 90, 90)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "a.jpg", (255, 0, 0)),
        (Image.new("RGB", (8, 8), (10, 200, 30)).quantize(), "a.png", (10, 200, 30)),
        (Image.new("RGBA", (8, 8), (255, 0, 0, 0)), "a.webp", BACKGROUND_COLOUR),
        (Image.new("RGB", (8, 8), (10, 200, 30)), "a.avif", (10, 200, 30)),
        (Image.new("RGB", (8, 8), (10, 200, 30)), "a.bmp", (10, 200, 30)),
    ],
)
def test_every_image_mode_is_converted_to_the_displayed_colour(tmp_path, image, name, expected_colour):
    image.save(tmp_path / name)

    assert np.abs(read_first_image(tmp_path) - expected_colour).max() <= 3


def test_colour_profile_is_applied_and_then_dropped(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Exchange the red and blue primaries.
    swapped_profile = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    Image.new("RGB", (8, 8), (200, 0, 0)).save(tmp_path / "a.png", icc_profile=swapped_profile)

    pixels = read_first_image(tmp_path)

    assert np.abs(pixels - (0, 0, 200)).max() <= 3
    assert Image.open(io.BytesIO(encode_png(pixels.astype(np.uint8)))).info == {}


@pytest.mark.parametrize(("transfer_code", "signal_levels"), [(16, [0, 594, 769]), (18, [0, 767, 1023])])
def test_hdr_maps_reference_white_to_half_and_1000_nits_to_full_luminance(tmp_path, transfer_code, signal_levels):
    samples = np.full((8, 3, 3), np.array(signal_levels)[:, None], np.uint16)
    content = imagecodecs.avif_encode(samples, bitspersample=10, primaries=9, transfer=transfer_code)
    (tmp_path / "a.avif").write_bytes(content)

    np.testing.assert_allclose(read_first_image(tmp_path)[0, :, 1], [0, 188, 255], atol=1)


def test_webp_exif_orientation_is_ignored(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.webp", exif=exif)

    assert read_first_image(tmp_path).shape == (4, 8, 3)


@pytest.mark.parametrize(
    ("bit_count", "alpha_mask", "colour_space", "message"),
    [
        (24, 0, b"KNIL", "colour profile in another file"),
        (24, 0, b"\0\0\0\0\1", "its own primaries"),
        (16, 0x8000, b"BGRs", "16-bit BMP with transparency"),
    ],
)
def test_bmp_that_cannot_be_converted_is_rejected(tmp_path, bit_count, alpha_mask, colour_space, message):
    header = struct.pack("<IiiHH36xI68s", 124, 4, 4, 1, bit_count, alpha_mask, colour_space)
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<8xI", 138) + header + bytes(48))

    with pytest.raises(UserError, match=rf"a\.bmp .*{message}"):
        read_first_image(tmp_path)


def test_bmp_with_a_converted_copy_is_ignored(tmp_path):
    for name in ("a.bmp", "a.png", "b.bmp"):
        (tmp_path / name).touch()

    with list_entries(tmp_path) as entries:
        assert [entry.path.name for entry in filter_image_entries(entries)] == ["a.png", "b.bmp"]


def test_heic_is_rejected_by_name(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")

    with pytest.raises(UserError, match=r"a\.jpg is a HEIC image"):
        read_first_image(tmp_path)


def test_oversized_image_is_rejected(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "a.png")

    with pytest.raises(UserError, match="more than 64 million pixels"):
        read_first_image(tmp_path)
