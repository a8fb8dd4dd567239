"""Keep the bitstreams of source JPEGs that need no conversion."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from evolgan_core.errors import UserError
from evolgan_core.files import jpeg
from evolgan_core.files.archives import Entry
from evolgan_core.files.encodings import Encoding, decode_pixels
from evolgan_core.files.images import MAX_BYTES, PixelReservation, read_image
from studies.images.storage import get_image_key, read_image_file, write_image_file


def parse_source_jpeg(entry: Entry) -> jpeg.Jpeg | None:
    """Return None if `entry` is not a JPEG that browsers decode alike. `read_image` reports any error in it."""
    with suppress(OSError, ValueError, UserError), entry.open() as file:
        if entry.size <= MAX_BYTES and file.read(len(jpeg.SIGNATURE)) == jpeg.SIGNATURE:
            return jpeg.parse_jpeg(jpeg.SIGNATURE + file.read())
    return None


def can_keep_bitstreams(entries: Iterable[Entry], reserve_pixels: PixelReservation) -> bool:
    """Whether the images of one scene are JPEGs with equal headers, and show the same pixels without metadata."""
    signatures = set()
    for entry in entries:
        if (parsed := parse_source_jpeg(entry)) is None:
            return False
        signatures.add(parsed.compute_signature())
        if len(signatures) > 1 or (parsed.had_extensions and _needs_conversion(entry, parsed, reserve_pixels)):
            return False
    return True


def store_bitstream(digest: str, parsed: jpeg.Jpeg) -> str:
    """Return the signature of the stored JPEG. Another file with the same pixels is kept, as a study may show it."""
    key = get_image_key(digest, Encoding.JPEG)
    try:
        parsed = jpeg.parse_jpeg(read_image_file(key))
    except FileNotFoundError:
        write_image_file(key, parsed.serialize())
    return parsed.compute_signature()


def _needs_conversion(entry: Entry, parsed: jpeg.Jpeg, reserve_pixels: PixelReservation) -> bool:
    try:
        pixels = np.asarray(read_image(entry, reserve_pixels=reserve_pixels))
    except UserError:
        return True
    return not np.array_equal(pixels, decode_pixels(parsed.serialize()))
