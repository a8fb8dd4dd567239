import io

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from PIL import Image

from analytics.figures.canvas import COLUMN_WIDTH, Canvas, measure_text
from analytics.figures.fonts import COMMON_CHARACTERS, provide_font_file


@pytest.mark.parametrize("text", ["Model 12", "Модель 12"])
@pytest.mark.parametrize(("align", "width_fraction"), [("left", 0), ("center", 0.5), ("right", 1)])
def test_a_label_is_aligned_at_its_position(text, align, width_fraction):
    canvas = Canvas()
    canvas.height = 40
    canvas.draw_text(100, 10, text, align)

    has_ink = np.asarray(Image.open(io.BytesIO(canvas.save("png"))).convert("L")) < 128

    rows, columns = np.array(np.nonzero(has_ink)) * COLUMN_WIDTH / has_ink.shape[1]
    left = 100 - width_fraction * measure_text(text)
    assert (columns.min(), columns.max()) == pytest.approx((left, left + measure_text(text)), abs=1.5)
    assert rows.mean() == pytest.approx(10, abs=1)


def test_only_text_that_may_need_shaping_gets_the_layout_tables():
    with provide_font_file("α = ∞, größer") as path:
        assert "GSUB" not in (font := TTFont(path))
        assert "kern" in font
        assert set(map(chr, font.getBestCmap())) >= COMMON_CHARACTERS
    with provide_font_file("نموذج") as path:
        assert "GSUB" in TTFont(path)
