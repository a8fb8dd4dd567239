"""Build an attention check's two images, so that no response time, file length or header identifies the intact one."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from PIL import Image, ImageFilter

from evolgan_core.db.queries import fetch_rows, force_key_lookups, format_ids
from evolgan_core.files.encodings import Encoding, decode_pixels, encode_lossless
from evolgan_core.files.jpeg import encode_jpeg_like, parse_jpeg
from evolgan_core.files.padding import pad_image
from raters.models import Rater, Trial
from studies.images.storage import (
    get_degraded_key,
    get_reencoded_key,
    read_encoded_image,
    read_image_file,
    write_image_file,
)

# The speckles grow with the image, so that they stay visible when it is scaled down.
SPECKLES_PER_SIDE = 128
CHECK_DIGESTS_SQL = """
    SELECT s.digest FROM raters_trial t
    JOIN studies_pair p ON p.id = t.pair_id
    JOIN studies_stimulus s ON s.id = p.a_id
    WHERE t.block_id IN ({block_ids}) AND t.kind = %s
        AND (SELECT v.id FROM raters_vote v WHERE v.trial_id = t.id) IS NULL
"""


def prepare_checks(rater: Rater) -> None:
    """Store the degraded images that `rater` will get, before their browser receives those trials' tokens."""
    sql = force_key_lookups(CHECK_DIGESTS_SQL).format(block_ids=format_ids(rater.fetch_block_ids()))
    for (digest,) in fetch_rows(sql, Trial.Kind.CHECK.value):
        # The request for a missing image discards its trial.
        with suppress(FileNotFoundError):
            _load_unpadded_images(digest, Encoding(rater.study.image_encoding))


def load_check_images(a_digest: str, b_digest: str, encoding: Encoding) -> tuple[bytes, bytes]:
    """Return the intact and the degraded image, padded so that their lengths differ as the pair's own images' do.

    A request for either side calls this, so both take the same time.
    """
    intact, degraded = _load_unpadded_images(a_digest, encoding)
    lengths = [len(intact), len(read_encoded_image(b_digest, encoding))]
    # One method's files may always be longer, so the digests, which no rater knows, decide the order of the lengths.
    if int(a_digest[-1], 16) % 2 != int(b_digest[-1], 16) % 2:
        lengths.reverse()
    padding = max(0, len(intact) - lengths[0], len(degraded) - lengths[1])
    return pad_image(intact, lengths[0] + padding), pad_image(degraded, lengths[1] + padding)


def _load_unpadded_images(digest: str, encoding: Encoding) -> tuple[bytes, bytes]:
    intact = read_encoded_image(digest, encoding)

    def encode_pixels(pixels: np.ndarray) -> bytes:
        return encode_jpeg_like(pixels, intact) if encoding == Encoding.JPEG else encode_lossless(pixels, encoding)

    degraded = _load_derived_image(
        get_degraded_key(digest, encoding),
        lambda: encode_pixels(_degrade_pixels(decode_pixels(intact), seed=int(digest[:8], 16))),
    )
    if encoding == Encoding.JPEG and parse_jpeg(degraded).compute_signature() != parse_jpeg(intact).compute_signature():
        # libjpeg cannot write the source's headers, so both sides get its own. The quantisation tables are the same.
        key = get_reencoded_key(digest)
        return _load_derived_image(key, lambda: encode_jpeg_like(decode_pixels(intact), degraded)), degraded
    return intact, degraded


def _load_derived_image(key: str, encode_image: Callable[[], bytes]) -> bytes:
    with suppress(FileNotFoundError):
        return read_image_file(key)
    write_image_file(key, content := encode_image())
    return content


def _degrade_pixels(pixels: np.ndarray, seed: int) -> np.ndarray:
    """Blur, fade and speckle `pixels`, so that the result is worse even if the original is blurred or flat."""
    height, width, _ = pixels.shape
    speckle_size = max(1, max(height, width) // SPECKLES_PER_SIDE)
    # One pixel for each speckle, since the blur leaves no finer detail.
    downscaled = Image.fromarray(pixels).reduce(speckle_size)
    blurred = np.asarray(downscaled.filter(ImageFilter.GaussianBlur(max(downscaled.size) / 40)), np.float32)
    speckled = (0.7 * blurred + 38 + np.random.default_rng(seed).normal(0, 24, blurred.shape)).clip(0, 255)
    return speckled.astype(np.uint8).repeat(speckle_size, 1)[:, :width].repeat(speckle_size, 0)[:height]
