"""Lengthen an encoded image without changing its pixels, its headers or its list of chunks."""

import hashlib
import zlib

from evolgan_core.files.encodings import WEBP_HEADER_BYTES, Encoding, detect_encoding

# encode_png writes the signature and IHDR, and then the first IDAT chunk.
IDAT_OFFSET = 33
EMPTY_DEFLATE_BLOCK = b"\0\0\0\xff\xff"


def pad_image(content: bytes, length: int) -> bytes:
    """The result is at most 4 bytes shorter than `length`, which must be at least `len(content)`."""
    pad = {Encoding.PNG: _pad_png, Encoding.WEBP: _pad_webp, Encoding.JPEG: _pad_jpeg}[detect_encoding(content)]
    return pad(content, length - len(content))


def _pad_png(content: bytes, byte_count: int) -> bytes:
    """Insert empty deflate blocks after the 2-byte zlib header."""
    data_offset = IDAT_OFFSET + 8
    data_end = data_offset + int.from_bytes(content[IDAT_OFFSET : IDAT_OFFSET + 4])
    padding = EMPTY_DEFLATE_BLOCK * (byte_count // len(EMPTY_DEFLATE_BLOCK))
    data = b"".join([content[data_offset : data_offset + 2], padding, content[data_offset + 2 : data_end]])
    chunk = [len(data).to_bytes(4), b"IDAT", data, zlib.crc32(data, zlib.crc32(b"IDAT")).to_bytes(4)]
    return b"".join([content[:IDAT_OFFSET], *chunk, content[data_end + 4 :]])


def _pad_webp(content: bytes, byte_count: int) -> bytes:
    """Extend the VP8L chunk, whose decoder stops at the last pixel. An even count keeps RIFF's alignment."""
    padding = _generate_noise(content, byte_count - byte_count % 2)
    data_end = WEBP_HEADER_BYTES + int.from_bytes(content[16:WEBP_HEADER_BYTES], "little")
    riff_length, chunk_length = len(content) - 8 + len(padding), data_end - WEBP_HEADER_BYTES + len(padding)
    header = b"RIFF" + riff_length.to_bytes(4, "little") + b"WEBPVP8L" + chunk_length.to_bytes(4, "little")
    return b"".join([header, content[WEBP_HEADER_BYTES:data_end], padding, content[data_end:]])


def _pad_jpeg(content: bytes, byte_count: int) -> bytes:
    """Extend the last scan, whose decoder skips from the last block to EOI. 0xFF is stuffed, as in any scan."""
    padding = _generate_noise(content, byte_count).replace(b"\xff", b"\xff\0")[:byte_count]
    if padding.endswith(b"\xff"):
        padding = padding[:-1] + b"\0"
    return b"".join([content[:-2], padding, content[-2:]])


def _generate_noise(content: bytes, byte_count: int) -> bytes:
    """Noise looks like compressed data, and a proxy's gzip cannot remove it. Every request gets the same bytes."""
    return hashlib.shake_128(hashlib.sha256(content).digest()).digest(byte_count)
