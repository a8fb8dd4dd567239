"""A canvas as wide as a manuscript's column, in points from its top left corner, which saves itself with matplotlib.

It places every shape and label itself: matplotlib's Axes and layout engines take several times as long as drawing.
"""

import io
import textwrap
import threading
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font, LoadFlags
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from analytics.figures.fonts import FONT_FAMILY, FONT_PATH, build_font_style, provide_font_file

POINTS_PER_INCH = 72
# In PostScript points. It is 236.9 of TeX's points, so a figure fits a 237 pt column without scaling.
COLUMN_WIDTH = 236
FONT_SIZE = 7
LINE_HEIGHT = 8.6
# The width of the box that stands for a character that the font lacks.
MISSING_GLYPH_WIDTH = 1.15 * FONT_SIZE
PNG_DPI = 300
TEXT_COLOUR = "#111111"
RC_PARAMS = {
    "font.sans-serif": [FONT_FAMILY],
    "svg.fonttype": "none",
    "svg.hashsalt": "evolgan-study",
    # TrueType. Publishers reject the default, Type 3.
    "pdf.fonttype": 42,
}
# Without a date, the same votes give the same bytes.
METADATA: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
# matplotlib's rcParams and font objects are shared between threads.
_lock = threading.Lock()


@cache
def _load_font() -> FT2Font:
    font = FT2Font(FONT_PATH)
    font.set_size(FONT_SIZE, POINTS_PER_INCH)
    return font


@cache
def _measure_character(character: str) -> float:
    with _lock:
        font = _load_font()
        glyph_index = font.get_char_index(ord(character))
        return (
            font.load_glyph(glyph_index, LoadFlags.NO_HINTING).linearHoriAdvance / 65536
            if glyph_index
            else MISSING_GLYPH_WIDTH
        )


def measure_text(text: str) -> float:
    return sum(map(_measure_character, text))


def wrap_text(text: str, max_width: float, max_line_count: int) -> list[str]:
    """Break `text` into lines. If it is too long, drop its middle, since names often share a prefix."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if measure_text(text) <= max_width:
        return [text]
    line_length = int(max_width * len(text) / measure_text(text)) + 2
    kept_count = min(len(text), line_length * max_line_count)
    while True:
        shortened = text if kept_count == len(text) else f"{text[: kept_count // 2]}…{text[-((kept_count + 1) // 2) :]}"
        lines = textwrap.wrap(shortened, line_length)
        if line_length > 1 and any(measure_text(line) > max_width for line in lines):
            line_length -= 1
        elif kept_count > 1 and len(lines) > max_line_count:
            kept_count -= 1
        else:
            return lines or [""]


class _Label(NamedTuple):
    x: float
    baseline: float
    text: str
    align: str
    colour: str


class _LabelLayer(Artist):
    """All of a figure's labels. A Text for each would shape its line twice, and lay it out as a paragraph."""

    zorder = Text.zorder

    def __init__(self, labels: Sequence[_Label], font: FontProperties) -> None:
        super().__init__()
        self._labels, self._font = labels, font

    def draw(self, renderer: RendererBase) -> None:
        @cache
        def get_width(text: str) -> float:
            return renderer.get_text_width_height_descent(text, self._font, ismath=False)[0]

        # The SVG renderer takes a label's position and alignment from this, so that the label stays anchored if edited.
        anchor, context = Text(transform=self.get_transform()), renderer.new_gc()
        for label in self._labels:
            anchor.set_position((label.x, label.baseline))
            anchor.set_horizontalalignment(label.align)  # type: ignore[arg-type]
            x, y = self.get_transform().transform((label.x, label.baseline))
            if label.align != "left":
                x -= get_width(label.text) / (2 if label.align == "center" else 1)
            y = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
            context.set_foreground(label.colour)
            # A condition's name is never parsed as mathematics.
            renderer.draw_text(context, x, y, label.text, self._font, 0, ismath=False, mtext=anchor)
        context.restore()


class Canvas:
    def __init__(self) -> None:
        # The bottom of what has been laid out.
        self.height = 1.0
        self._artists: list[Artist] = []
        self._labels: list[_Label] = []

    def draw_text(self, x: float, y: float, text: str, align: str = "left", colour: str = TEXT_COLOUR) -> None:
        """`y` is the middle of the line. A centred text is moved if it would cross an edge of the canvas."""
        if align == "center":
            half_width = measure_text(text) / 2 + 0.5
            x = min(max(x, half_width), COLUMN_WIDTH - half_width)
        if text:
            self._labels.append(_Label(x, y + 0.36 * FONT_SIZE, text, align, colour))

    def draw_lines(
        self, x: float, y: float, lines: Sequence[str], align: str = "left", colour: str = TEXT_COLOUR
    ) -> None:
        """`y` is the top of the first line."""
        for index, line in enumerate(lines):
            self.draw_text(x, y + (index + 0.5) * LINE_HEIGHT, line, align, colour)

    def append_paragraph(self, text: str, x: float = 0.5, align: str = "left", colour: str = TEXT_COLOUR) -> None:
        lines = wrap_text(text, COLUMN_WIDTH - 2, 3)
        self.draw_lines(x, self.height, lines, align, colour)
        self.height += len(lines) * LINE_HEIGHT + 2

    def draw_line(
        self, xs: Sequence[float], ys: Sequence[float], colour: str, width: float, style: Literal["-", "--"] = "-"
    ) -> None:
        self._artists.append(Line2D(xs, ys, color=colour, linewidth=width, linestyle=style, solid_capstyle="butt"))

    def draw_marker(self, x: float, y: float, colour: str, marker: str = "o", is_hollow: bool = False) -> None:
        face_colour = "white" if is_hollow else colour
        style: dict[str, Any] = {"markersize": 3.8, "markeredgewidth": 0.8, "markerfacecolor": face_colour}
        self._artists.append(Line2D([x], [y], color=colour, marker=marker, linestyle="", **style))

    def fill_rectangles(self, corners: Sequence[tuple[float, float]], width: float, height: float, colour: str) -> None:
        """`corners` has the top left corner of each rectangle."""
        outlines = np.array(corners)[:, None] + np.array([(0, 0), (width, 0), (width, height), (0, height)])
        path = Path.make_compound_path_from_polys(outlines)
        self._artists.append(PathPatch(path, facecolor=colour, edgecolor="white", linewidth=0.3))

    def save(self, format: str) -> bytes:
        text, font = (
            "".join(label.text for label in self._labels),
            FontProperties(family=["sans-serif"], size=FONT_SIZE),
        )
        if format == "svg":
            return self._render(format, font).replace(b"<defs>", b"<defs>" + build_font_style(text), 1)
        with provide_font_file(text) as font_path:
            font.set_file(font_path)
            return self._render(format, font)

    def _render(self, format: str, font: FontProperties) -> bytes:
        buffer = io.BytesIO()
        with _lock, matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure((COLUMN_WIDTH / POINTS_PER_INCH, self.height / POINTS_PER_INCH))
            transform = Affine2D().scale(1 / COLUMN_WIDTH, -1 / self.height).translate(0, 1) + figure.transFigure
            for artist in (*self._artists, _LabelLayer(self._labels, font)):
                artist.set_transform(transform)
                figure.add_artist(artist)
            figure.savefig(buffer, format=format, dpi=PNG_DPI, metadata=METADATA[format])
        return buffer.getvalue()
