"""Compare stored pixels with what Chromium paints for the same file on an sRGB display, on the rating page's grey."""

import io
import struct
import zlib
from base64 import b64encode
from pathlib import PurePosixPath

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from evolgan_core.errors import UserError
from evolgan_core.files.archives import Entry
from evolgan_core.files.images import read_image
from tests.support.images import decode_pixels

HEIGHT, WIDTH = 32, 64
HDR_TRANSFERS = {"PQ": 16, "HLG": 18}
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
P3 = (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
SRGB_PRIMARIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Exchanging two tags' names gives a valid profile with a large, unambiguous effect.
SWAPPED_PROFILE = SRGB_PROFILE.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
GREY_PROFILE = SRGB_PROFILE[:16] + b"GRAY" + SRGB_PROFILE[20:].replace(b"rTRC", b"kTRC")


def encode_chunk(name, data, has_valid_crc=True):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data) ^ (not has_valid_crc))


def encode_gamma(value):
    return encode_chunk(b"gAMA", struct.pack(">I", round(value * 100_000)))


def encode_primaries(values):
    return encode_chunk(b"cHRM", struct.pack(">8I", *(round(value * 100_000) for value in values)))


def encode_cicp(primaries_code, transfer_code):
    return encode_chunk(b"cICP", bytes([primaries_code, transfer_code, 0, 1]))


def encode_profile(content):
    return encode_chunk(b"iCCP", b"name\0\0" + zlib.compress(content))


def encode_content_light_level(nits):
    return encode_chunk(b"cLLI", struct.pack(">II", nits * 10_000, 0))


def encode_mastering_display(nits):
    return encode_chunk(
        b"mDCV", struct.pack(">8HII", 35400, 14600, 8500, 39850, 6550, 2300, 15635, 16450, nits * 10_000, 1)
    )


def create_profile_with_cicp(primaries_code, transfer_code):
    """Append a cicp tag to SWAPPED_PROFILE. Its entry in the tag table moves all tag data by 12 bytes."""
    profile, tag_count = SWAPPED_PROFILE, int.from_bytes(SWAPPED_PROFILE[128:132])
    table_end = 132 + 12 * tag_count
    tags = [*struct.iter_unpack(">4sII", profile[132:table_end]), (b"cicp", len(profile), 12)]
    table = b"".join(struct.pack(">4sII", name, offset + 12, size) for name, offset, size in tags)
    header = (len(profile) + 24).to_bytes(4) + profile[4:128] + len(tags).to_bytes(4)
    return header + table + profile[table_end:] + b"cicp" + bytes([0, 0, 0, 0, primaries_code, transfer_code, 0, 1])


def create_png(*chunks, channel_count=3, bit_depth=8, has_transparent_colour=False):
    samples = np.random.default_rng(0).integers(2**bit_depth, size=(HEIGHT, WIDTH, channel_count))
    samples[:8] = samples[0, 0]
    if has_transparent_colour:
        chunks += (encode_chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes()),)
    bits = (samples[..., None] >> np.arange(bit_depth)[::-1] & 1).reshape(HEIGHT, -1)
    rows = np.pad(np.packbits(bits, axis=1), ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, bit_depth, COLOUR_TYPES[channel_count], 0, 0, 0)
    pixels = encode_chunk(b"IDAT", zlib.compress(rows.tobytes()))
    return b"\x89PNG\r\n\x1a\n" + encode_chunk(b"IHDR", header) + b"".join(chunks) + pixels + encode_chunk(b"IEND", b"")


def save_image(image_format, mode="RGB", **options):
    coarse = np.random.default_rng(0).integers(256, size=(2, 3, 4), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((WIDTH, HEIGHT))
    image = (image if mode == "RGBA" else image.convert("RGB")).convert(mode)
    image.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def create_avif(primaries_code, transfer_code, **options):
    content = save_image("AVIF", quality=100, subsampling="4:4:4", **options)
    offset = content.index(b"colrnclx") + 8
    return content[:offset] + struct.pack(">HH", primaries_code, transfer_code) + content[offset + 4 :]


def create_hdr_avif(transfer_code, bit_depth, channel_count=3):
    samples = np.random.default_rng(0).integers(2**bit_depth, size=(HEIGHT, WIDTH, channel_count), dtype=np.uint16)
    # Chromium 156 reads an AVIF's alpha as limited range, so only its two extremes are comparable.
    samples[..., 3:] = samples[..., 3:] % 2 * (2**bit_depth - 1)
    return imagecodecs.avif_encode(samples, speed=10, bitspersample=bit_depth, primaries=9, transfer=transfer_code)


def create_masked_webp(profile):
    """Chromium premultiplies a WebP in 8 bits, which loses precision in translucent pixels, so these have none."""
    samples = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 4), dtype=np.uint8)
    samples[..., 3] = samples[..., 3] % 2 * 255
    Image.fromarray(samples).save(file := io.BytesIO(), "WEBP", icc_profile=profile, lossless=True)
    return file.getvalue()


def add_content_light_level(avif, nits):
    """Append a clli property to the only item of an AVIF, and update the sizes and the offset that this changes."""
    content, box = bytearray(avif), struct.pack(">I4sHH", 12, b"clli", nits, 0)

    def read_integer(offset):
        return int.from_bytes(content[offset : offset + 4])

    offset, properties_end, property_count = content.index(b"ipco") + 4, content.index(b"ipma") - 4, 0
    while offset < properties_end:
        offset, property_count = offset + read_integer(offset), property_count + 1
    count_offset = content.index(b"ipma") + 14
    content[count_offset] += 1
    content.insert(count_offset + content[count_offset], property_count + 1)
    content[properties_end:properties_end] = box
    for name, shift, growth in [
        (b"ipco", -4, 12),
        (b"ipma", -4, 1),
        (b"iprp", -4, 13),
        (b"meta", -4, 13),
        (b"iloc", 18, 13),
    ]:
        offset = content.index(name) + shift
        content[offset : offset + 4] = (read_integer(offset) + growth).to_bytes(4)
    return bytes(content)


def create_orientation_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def create_exif_with_a_mistyped_tag():
    entries = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72\0\0")
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)


CASES = {
    "linear gamma": create_png(encode_gamma(1)),
    "gamma 1.8": create_png(encode_gamma(1 / 1.8)),
    "gamma 2.2": create_png(encode_gamma(1 / 2.2)),
    "gamma 2.2 with sRGB's primaries": create_png(encode_gamma(1 / 2.2), encode_primaries(SRGB_PRIMARIES)),
    "P3 primaries": create_png(encode_gamma(1 / 2.2), encode_primaries(P3)),
    "a D50 white": create_png(encode_gamma(1 / 1.8), encode_primaries((0.3457, 0.3585, *P3[2:]))),
    "primaries without gamma": create_png(encode_primaries(P3)),
    "degenerate primaries": create_png(encode_gamma(1), encode_primaries([0] * 8)),
    "zero gamma": create_png(encode_gamma(0)),
    "sRGB over gamma": create_png(encode_chunk(b"sRGB", b"\0"), encode_gamma(1)),
    "a profile over gamma": create_png(encode_profile(SWAPPED_PROFILE), encode_gamma(1)),
    "cICP over a profile": create_png(encode_cicp(12, 13), encode_profile(SWAPPED_PROFILE)),
    **{
        f"cICP {codes}": create_png(encode_cicp(*codes))
        for codes in [(1, 1), (9, 14), (6, 6), (5, 5), (4, 4), (11, 8), (1, 13)]
    },
    **{
        f"cICP {codes} over gamma": create_png(encode_cicp(*codes), encode_gamma(1))
        for codes in [(2, 2), (0, 0), (200, 200)]
    },
    **{f"cICP {codes}": create_png(encode_cicp(*codes)) for codes in [(8, 13), (22, 13), (10, 8), (1, 11)]},
    "a bad CRC at the end": create_png()[:-1] + b"\0",
    "EXIF after the pixels": create_png()[:-12]
    + encode_chunk(b"eXIf", create_exif_with_a_mistyped_tag()[6:])
    + create_png()[-12:],
    **{
        f"JPEG with a truncated {name}": b"\xff\xd8\xff"
        + marker
        + (len(name) + 2).to_bytes(2)
        + name
        + save_image("JPEG")[2:]
        for marker, name in [(b"\xe0", b"JFIF"), (b"\xe2", b"ICC_PROFILE\0"), (b"\xee", b"Adobe")]
    },
    "grey with gamma": create_png(encode_gamma(1), channel_count=1),
    "grey with an RGB profile": create_png(encode_profile(SWAPPED_PROFILE), channel_count=1),
    "RGB with a grey profile": create_png(encode_profile(GREY_PROFILE)),
    "an unreadable profile": create_png(encode_profile(SRGB_PROFILE[:100])),
    "a profile that does not decompress": create_png(encode_chunk(b"iCCP", b"name\0\0garbage")),
    "a text chunk with a bad CRC": create_png(encode_chunk(b"tEXt", b"a\0b", has_valid_crc=False)),
    "a very long text": create_png(encode_chunk(b"zTXt", b"workflow\0\0" + zlib.compress(b"x" * 2**21))),
    "alpha with gamma": create_png(encode_gamma(1), channel_count=4),
    **{f"16 bits, {count} channels": create_png(channel_count=count, bit_depth=16) for count in COLOUR_TYPES},
    "16 bits with linear gamma": create_png(encode_gamma(1), bit_depth=16),
    **{
        f"a transparent colour in {count} × {depth} bits": create_png(
            channel_count=count, bit_depth=depth, has_transparent_colour=True
        )
        for count, depth in [(1, 1), (1, 2), (1, 4), (1, 8), (1, 16), (3, 8), (3, 16)]
    },
    "a palette with alpha": save_image("PNG", "P", transparency=bytes(range(256))),
    "JPEG with a profile": save_image("JPEG", icc_profile=SWAPPED_PROFILE),
    "JPEG with an unreadable profile": save_image("JPEG", icc_profile=SRGB_PROFILE[:200]),
    "JPEG with a grey profile": save_image("JPEG", icc_profile=GREY_PROFILE),
    "CMYK JPEG with an RGB profile": save_image("JPEG", "CMYK", icc_profile=SWAPPED_PROFILE),
    "JPEG with a mistyped EXIF tag": save_image("JPEG", exif=create_exif_with_a_mistyped_tag()),
    "JPEG with unreadable EXIF": save_image("JPEG", exif=b"Exif\0\0garbage!"),
    "WebP with a profile and alpha": save_image("WEBP", "RGBA", icc_profile=SWAPPED_PROFILE, lossless=True),
    "AVIF with a profile": save_image("AVIF", icc_profile=SWAPPED_PROFILE, subsampling="4:4:4"),
    **{f"AVIF {codes}": create_avif(*codes) for codes in [(1, 13), (1, 1), (2, 2), (12, 13), (9, 8), (9, 7), (10, 17)]},
    **{
        f"cICP transfer {code} over gamma": create_png(encode_cicp(9, code), encode_gamma(1))
        for code in (7, 9, 10, 12, 17)
    },
    **{
        f"{image_format} with the cicp tag {codes} in its profile": save_image(
            image_format, icc_profile=create_profile_with_cicp(*codes)
        )
        for image_format in ("PNG", "JPEG")
        for codes in [(12, 13), (1, 1), (9, 14), (9, 9), (2, 13)]
    },
    **{
        f"WebP with orientation {orientation}": save_image(
            "WEBP", exif=create_orientation_exif(orientation), lossless=True
        )
        for orientation in (3, 6)
    },
}


def create_bmp(header_size, bit_count, masks=(0, 0, 0, 0), compression=0, height=HEIGHT, profile=b"", max_byte=255):
    """Random pixels. `masks` are red, green, blue and alpha. A negative `height` stores the top row first."""
    rng = np.random.default_rng(0)
    palette = rng.bytes(4 << bit_count) if bit_count <= 8 else b""
    pixels = rng.integers(256, size=HEIGHT * WIDTH * bit_count // 8, dtype=np.uint8)
    pixels[3::4] &= max_byte
    offset = header_size + len(palette)
    header = struct.pack("<IiiHHI20x4I", header_size, WIDTH, height, 1, bit_count, compression, *masks)
    header += struct.pack("<4s52xII4x", b"DEBM" if profile else b"BGRs", offset + len(pixels), len(profile))
    body = header[:header_size] + palette + pixels.tobytes() + profile
    return b"BM" + struct.pack("<I4xI", 14 + len(body), 14 + offset) + body


BGRA_MASKS = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
CASES |= {
    **{f"BMP in mode {mode}": save_image("BMP", mode) for mode in ("1", "L", "P", "RGB", "RGBA")},
    **{f"{count}-bit BMP": create_bmp(40, count) for count in (1, 4, 8, 16, 24, 32)},
    "top-down BMP": create_bmp(40, 24, height=-HEIGHT),
    "5-6-5 BMP": create_bmp(108, 16, (0xF800, 0x7E0, 0x1F, 0), compression=3),
    "BMP with bit fields and alpha": create_bmp(124, 32, BGRA_MASKS, compression=3),
    "BMP with an alpha mask only": create_bmp(108, 32, (0, 0, 0, 0xFF000000)),
    "BMP with no alpha mask": create_bmp(124, 32),
    "BMP whose alpha is zero": create_bmp(124, 32, BGRA_MASKS, compression=3, max_byte=0),
    "BMP with a profile": create_bmp(124, 24, profile=SWAPPED_PROFILE),
    "BMP with a palette and a profile": create_bmp(124, 8, profile=SWAPPED_PROFILE),
    "BMP with alpha and a profile": create_bmp(124, 32, BGRA_MASKS, compression=3, profile=SWAPPED_PROFILE),
}


def create_hdr_cases(transfer_code):
    cicp, profile = encode_cicp(9, transfer_code), create_profile_with_cicp(9, transfer_code)
    return {
        **{
            f"{depth}-bit PNG with primaries {code}": create_png(encode_cicp(code, transfer_code), bit_depth=depth)
            for code in (1, 9, 12)
            for depth in (8, 16)
        },
        **{f"PNG with {count} channels": create_png(cicp, channel_count=count, bit_depth=16) for count in (1, 2, 4)},
        **{
            f"PNG with a content peak of {nits} nits": create_png(
                cicp, encode_content_light_level(nits), encode_mastering_display(600)
            )
            for nits in (0, 100, 400, 4_000, 10_000, 40_000)
        },
        "PNG with a profile": create_png(encode_profile(profile), encode_content_light_level(400), bit_depth=16),
        "JPEG with a profile": save_image("JPEG", icc_profile=profile),
        "JPEG with custom primaries": save_image("JPEG", icc_profile=create_profile_with_cicp(2, transfer_code)),
        "WebP with a profile and alpha": create_masked_webp(profile),
        "AVIF with a profile": save_image("AVIF", icc_profile=profile, subsampling="4:4:4"),
        "rotated 8-bit AVIF": create_avif(9, transfer_code, exif=create_orientation_exif(6)),
        **{f"{depth}-bit AVIF": create_hdr_avif(transfer_code, depth) for depth in (10, 12)},
        "AVIF with alpha": create_hdr_avif(transfer_code, 10, channel_count=4),
        "AVIF with a content peak": add_content_light_level(create_hdr_avif(transfer_code, 10), 400),
    }


HDR_CASES = {
    f"{transfer_name} {name}": content
    for transfer_name, code in HDR_TRANSFERS.items()
    for name, content in create_hdr_cases(code).items()
}


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_page() as page:
        yield page


def load_image(page, content):
    source = f"data:image/png;base64,{b64encode(content).decode()}"
    page.set_content(f'<body style="margin: 0; background: #777"><img src="{source}">')
    return page.locator("img")


def read_stored_pixels(content):
    return np.asarray(read_image(Entry(PurePosixPath("a.png"), len(content), lambda: io.BytesIO(content))))


def measure_differences(page, content):
    """Return the absolute difference between each stored sample and the painted one, in 8-bit levels."""
    image = load_image(page, content)
    image.evaluate("image => image.decode()")
    size = image.evaluate("image => ({width: image.naturalWidth, height: image.naturalHeight})")
    painted_pixels = decode_pixels(page.screenshot(clip={"x": 0, "y": 0, **size}))
    return np.abs(read_stored_pixels(content).astype(int) - painted_pixels)


@pytest.mark.parametrize("name", CASES)
def test_stored_pixels_match_the_browser(page, name):
    differences = measure_differences(page, CASES[name])

    assert differences.mean() < 0.7
    assert differences.max() <= 3


@pytest.mark.parametrize("name", HDR_CASES)
def test_hdr_tone_mapping_matches_the_browser(page, name):
    differences = measure_differences(page, HDR_CASES[name])

    assert differences.mean() < 0.7
    # In a bright, saturated colour, the conversion to sRGB amplifies the browser's rounding in the darkest channel.
    assert np.percentile(differences, 99) <= 2
    assert differences.max() <= 10


@pytest.mark.parametrize("transfer_code", [9, 10, 12])
def test_avif_that_the_browser_cannot_decode_is_rejected(page, transfer_code):
    content = create_avif(1, transfer_code)

    assert load_image(page, content).evaluate("image => image.decode().then(() => true, () => false)") is False
    with pytest.raises(UserError, match=f"has the transfer function {transfer_code} of"):
        read_stored_pixels(content)
