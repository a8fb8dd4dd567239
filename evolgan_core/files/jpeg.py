"""Remove a JPEG's metadata without decoding it, and identify the encoder settings that its headers still show."""

import hashlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, JpegImagePlugin

SIGNATURE = b"\xff\xd8"
# The marker codes of ITU-T T.81, table B.1.
SOF0, SOF1, SOF2, DHT, EOI, SOS, DQT, DRI, APP0, APP15, COM = b"\xc0\xc1\xc2\xc4\xd9\xda\xdb\xdd\xe0\xef\xfe"
MARKER_PATTERN = re.compile(rb"\xff++([^\x00\xff])")
# Within a scan, 0xFF precedes only a stuffed zero or a restart marker.
SCAN_END_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7]")
# The components' sampling factors: greyscale, 4:4:4, 4:2:2 and 4:2:0. Decoders upsample other layouts differently.
SAMPLING_FACTORS = (b"\x11", b"\x21", b"\x22", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
# The number of run/size symbols of 8-bit sequential coding.
AC_SYMBOL_COUNT = 162
# The table's id and its 16 code counts.
HUFFMAN_HEADER_BYTES = 17
# Encoders write about 10 scans, and Chromium stops at 100.
MAX_SCAN_COUNT, MAX_SEGMENT_COUNT = 64, 10_000


@dataclass(frozen=True)
class Segment:
    marker: int
    payload: bytes
    # The entropy-coded data that follows an SOS segment.
    scan_data: bytes = b""

    def serialize_header(self) -> bytes:
        return bytes([0xFF, self.marker]) + (len(self.payload) + 2).to_bytes(2) + self.payload


@dataclass(frozen=True)
class Jpeg:
    """The segments that decoding needs, in libjpeg's order, with one table in each."""

    segments: tuple[Segment, ...]
    # Whether the file had an APPn segment other than JFIF's, which may change its colours or its orientation.
    had_extensions: bool

    def serialize(self) -> bytes:
        parts = (part for segment in self.segments for part in (segment.serialize_header(), segment.scan_data))
        return b"".join([SIGNATURE, *parts, bytes([0xFF, EOI])])

    @property
    def has_optimised_tables(self) -> bool:
        """An AC table that lacks symbols cannot encode every image, so the encoder computed it from this one."""
        tables = [segment.payload for segment in self.segments if segment.marker == DHT]
        return any(table[0] >> 4 and len(table) < HUFFMAN_HEADER_BYTES + AC_SYMBOL_COUNT for table in tables)

    def compute_signature(self) -> str:
        """Hash every header, except the codes of optimised Huffman tables, which depend on the pixels."""
        digest, is_optimised = hashlib.sha256(), self.has_optimised_tables
        for segment in self.segments:
            header = Segment(DHT, segment.payload[:1]) if is_optimised and segment.marker == DHT else segment
            digest.update(header.serialize_header())
        return digest.hexdigest()[:16]


def parse_jpeg(content: bytes) -> Jpeg:
    """Drop each APPn and COM segment, and all data after EOI. Raise ValueError unless browsers decode it alike."""
    segments: list[Segment] = []
    # The segments since the last scan, by their sort key. A table replaces an earlier one with its id.
    pending: dict[tuple[int, ...], Segment] = {}
    had_extensions = False
    for segment in _iter_segments(content):
        if segment.marker == SOS:
            segments += [*(pending[key] for key in sorted(pending)), segment]
            pending.clear()
        elif segment.marker == DQT:
            pending |= {(0, table.payload[0] & 15): table for table in _split_tables(segment)}
        elif segment.marker in (SOF0, SOF1, SOF2):
            _check_frame(segment.payload)
            pending[1,] = segment
        elif segment.marker == DHT:
            pending |= {(2, table.payload[0] & 15, table.payload[0] >> 4): table for table in _split_tables(segment)}
        elif segment.marker == DRI:
            pending[3,] = segment
        elif APP0 <= segment.marker <= APP15 or segment.marker == COM:
            had_extensions |= segment.marker not in (APP0, COM)
        else:
            raise ValueError(f"the marker 0x{segment.marker:02X} is unsupported")
    markers = [segment.marker for segment in segments]
    # A Motion JPEG frame has no Huffman tables, and only some decoders supply them.
    if DHT not in markers or markers.count(SOS) > MAX_SCAN_COUNT:
        raise ValueError(f"it has no Huffman table, or more than {MAX_SCAN_COUNT} scans")
    return Jpeg(tuple(segments), had_extensions)


def encode_jpeg_like(pixels: np.ndarray, template: bytes) -> bytes:
    """Encode with the settings of `template`. The signatures are equal if libjpeg could have written `template`."""
    parsed, buffer = parse_jpeg(template), io.BytesIO()
    payloads = {segment.marker: segment.payload for segment in parsed.segments}
    with JpegImagePlugin.JpegImageFile(io.BytesIO(template)) as source:
        Image.fromarray(pixels).convert(source.mode).save(
            buffer,
            "JPEG",
            qtables=[source.quantization[table_id] for table_id in sorted(source.quantization)],
            subsampling=JpegImagePlugin.get_sampling(source),
            progressive=SOF2 in payloads,
            optimize=parsed.has_optimised_tables,
            restart_marker_blocks=int.from_bytes(payloads.get(DRI, b"")),
        )
    return parse_jpeg(buffer.getvalue()).serialize()


def _iter_segments(content: bytes) -> Iterator[Segment]:
    if not content.startswith(SIGNATURE):
        raise ValueError("it is not a JPEG")
    offset = len(SIGNATURE)
    for _ in range(MAX_SEGMENT_COUNT):
        if not (match := MARKER_PATTERN.match(content, offset)):
            raise ValueError(f"it has no marker at offset {offset}")
        if (marker := match[1][0]) == EOI:
            return
        start = match.end() + 2
        offset = end = match.end() + max(2, int.from_bytes(content[match.end() : start]))
        if marker == SOS and (scan_end := SCAN_END_PATTERN.search(content, end)):
            offset = scan_end.start()
        yield Segment(marker, content[start:end], content[end:offset])
    raise ValueError(f"it has more than {MAX_SEGMENT_COUNT} segments")


def _split_tables(segment: Segment) -> Iterator[Segment]:
    payload, offset = segment.payload, 0
    while offset < len(payload):
        if segment.marker == DQT:
            length = 129 if payload[offset] >> 4 else 65
        else:
            length = HUFFMAN_HEADER_BYTES + sum(payload[offset + 1 : offset + HUFFMAN_HEADER_BYTES])
        yield Segment(segment.marker, payload[offset : offset + length])
        offset += length


def _check_frame(payload: bytes) -> None:
    precision, component_ids, sampling_factors = payload[:1], payload[6::3], payload[7::3]
    # Without JFIF's segment, these ids would mark the components as RGB instead of YCbCr.
    if precision != b"\x08" or component_ids == b"RGB" or sampling_factors not in SAMPLING_FACTORS:
        raise ValueError("it is not 8-bit greyscale or YCbCr with 4:4:4, 4:2:2 or 4:2:0 sampling")
