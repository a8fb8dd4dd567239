"""The font of exported figures, and the subsets of it that they embed."""

import io
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import matplotlib
from fontTools import subset

# matplotlib ships this font.
FONT_FAMILY = "DejaVu Sans"
FONT_PATH = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"
# Characters that need no shaping. Subsetting a font of only these is many times as fast as subsetting the whole one.
COMMON_CHARACTERS = frozenset(map(chr, (*range(0x20, 0x7F), *range(0xAE, 0x180)))) | frozenset("α–—−…∞≤≥’")
LAYOUT_TABLES = ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]


def _subset_font(source: str | IO[bytes], text: str, options: subset.Options) -> bytes:
    options.drop_tables += LAYOUT_TABLES
    subsetter, buffer = subset.Subsetter(options), io.BytesIO()
    subsetter.populate(text=text)
    with subset.load_font(source, options) as font:
        subsetter.subset(font)
        font.save(buffer)
    return buffer.getvalue()


@cache
def _build_common_font() -> bytes:
    """It is kerned by its `kern` table, and has no ligatures."""
    return _subset_font(FONT_PATH, "".join(COMMON_CHARACTERS), subset.Options(legacy_kern=True, notdef_outline=True))


@contextmanager
def provide_font_file(text: str) -> Iterator[Path]:
    """Yield the path of the smallest font that sets `text` correctly."""
    if not COMMON_CHARACTERS.issuperset(text):
        yield Path(FONT_PATH)
        return
    with tempfile.NamedTemporaryFile(suffix=".ttf") as file:
        file.write(_build_common_font())
        file.flush()
        yield Path(file.name)


def build_font_style(text: str) -> bytes:
    """Return an SVG style element that embeds the glyphs of `text`, which thus stays editable."""
    options = subset.Options(hinting=False)
    options.drop_tables += ["kern"]
    source = io.BytesIO(_build_common_font()) if COMMON_CHARACTERS.issuperset(text) else FONT_PATH
    url = f"url(data:font/ttf;base64,{b64encode(_subset_font(source, text, options)).decode()})"
    return f"<style>@font-face {{ font-family: '{FONT_FAMILY}'; src: {url} }}</style>".encode()
