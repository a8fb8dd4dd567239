import random
from contextlib import suppress

import numpy as np
import pytest

from evolgan_core.files.jpeg import encode_jpeg_like, parse_jpeg
from tests.support.images import decode_pixels
from tests.support.jpegs import ENCODER_SETTINGS, create_pixels, encode_jpeg

JFIF_END = 20


def compute_signature(seed, **settings):
    return parse_jpeg(encode_jpeg(create_pixels(seed), **settings)).compute_signature()


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
def test_only_metadata_and_trailing_data_are_removed(name):
    plain = encode_jpeg(create_pixels(0), **ENCODER_SETTINGS[name])
    last_scan = plain.rindex(b"\xff\xda")
    comment, thumbnail = b"\xff\xfe\0\x06ours", b"\xff\xe1\0\x08\xff\xd8\xff\xda\xff\xd9"
    tagged = plain[:2] + thumbnail + plain[2:last_scan] + comment + plain[last_scan:-2] + b"\xff" + comment + plain[-2:]

    content = parse_jpeg(tagged + plain).serialize()

    assert content == plain[:2] + plain[JFIF_END:]
    assert np.array_equal(decode_pixels(content), decode_pixels(plain))


def test_signature_depends_on_every_encoder_setting_and_not_on_the_pixels():
    signatures = [{compute_signature(seed, **settings) for seed in range(3)} for settings in ENCODER_SETTINGS.values()]

    assert [len(values) for values in signatures] == [1] * len(ENCODER_SETTINGS)
    assert len(set().union(*signatures)) == len(ENCODER_SETTINGS)


def test_signature_includes_an_encoders_own_fixed_huffman_table():
    content = encode_jpeg(create_pixels(0))

    assert parse_jpeg(content.replace(b"\xf9\xfa", b"\xfa\xf9", 1)).compute_signature() != compute_signature(0)


def test_order_and_grouping_of_tables_are_normalised():
    content = parse_jpeg(encode_jpeg(create_pixels(0))).serialize()
    luma_table, chroma_table = content[6:71], content[75:140]

    assert parse_jpeg(b"\xff\xd8\xff\xdb\0\x84" + chroma_table + luma_table + content[140:]).serialize() == content


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
def test_other_pixels_are_encoded_with_a_templates_signature(name):
    template = encode_jpeg(create_pixels(0), **ENCODER_SETTINGS[name])

    content = encode_jpeg_like(create_pixels(1), template)

    assert parse_jpeg(content).compute_signature() == parse_jpeg(template).compute_signature()


@pytest.mark.parametrize("settings", [{"mode": "CMYK"}, {"keep_rgb": True}])
def test_colour_spaces_that_need_a_marker_are_rejected(settings):
    with pytest.raises(ValueError, match="YCbCr"):
        parse_jpeg(encode_jpeg(create_pixels(0), **settings))


def test_mutated_files_raise_only_value_error():
    rng, original = random.Random(0), encode_jpeg(create_pixels(0), progressive=True)
    for _ in range(1000):
        content = bytearray(original)
        content[rng.randrange(len(content))] = rng.choice([0, 1, 255, rng.randrange(256)])
        with pytest.raises(ValueError, match=r"it|marker"):
            parse_jpeg(original[: rng.randrange(len(original))])
        with suppress(ValueError):
            parse_jpeg(bytes(content)).compute_signature()
