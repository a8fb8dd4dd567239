import zlib

import numpy as np
import pytest

from evolgan_core.files.encodings import Encoding, encode_lossless, is_bare_image
from evolgan_core.files.jpeg import parse_jpeg
from evolgan_core.files.padding import pad_image
from tests.support.images import decode_pixels
from tests.support.jpegs import create_pixels, encode_jpeg, get_headers


def encode_image(pixels, encoding):
    if encoding == Encoding.JPEG:
        return parse_jpeg(encode_jpeg(pixels)).serialize()
    return encode_lossless(pixels, encoding)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (4, 3), (1, 16_383), (67, 129)])
def test_webp_is_exact(shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)[::-1]

    assert np.array_equal(decode_pixels(encode_lossless(pixels, Encoding.WEBP)), pixels)


@pytest.mark.parametrize("encoding", Encoding)
def test_padding_changes_only_the_length(encoding):
    content = encode_image(create_pixels(0), encoding)

    for length in range(len(content), len(content) + 3000, 37):
        padded = pad_image(content, length)
        assert 0 <= length - len(padded) <= 4
        assert get_headers(padded) == get_headers(content)
        assert is_bare_image(padded)
        assert np.array_equal(decode_pixels(padded), decode_pixels(content))


@pytest.mark.parametrize("encoding", [Encoding.WEBP, Encoding.JPEG])
def test_compression_by_a_proxy_does_not_remove_the_padding(encoding):
    assert len(zlib.compress(pad_image(encode_image(create_pixels(0), encoding), 50_000))) > 49_000


@pytest.mark.parametrize("encoding", Encoding)
def test_trailing_data_is_not_bare(encoding):
    assert not is_bare_image(encode_image(create_pixels(0), encoding) + b"ours")
