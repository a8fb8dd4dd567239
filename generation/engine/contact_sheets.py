"""Arrange images in a labelled grid."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

GAP_PIXELS = 4
LABEL_WIDTH = 112
MAX_CELL_SIZE = 256


def create_contact_sheet(rows: Sequence[Sequence[np.ndarray]], labels: Sequence[str] = ()) -> Image.Image:
    """Draw `rows` of H×W×3 images. If there are `labels`, each row has its label on the left."""
    height, width, _ = rows[0][0].shape
    scale = min(1, MAX_CELL_SIZE / max(width, height))
    width, height = round(width * scale), round(height * scale)
    left = GAP_PIXELS + (LABEL_WIDTH if labels else 0)
    column_stride, row_stride = width + GAP_PIXELS, height + GAP_PIXELS
    sheet_size = (left + max(map(len, rows)) * column_stride, GAP_PIXELS + len(rows) * row_stride)
    sheet = Image.new("RGB", sheet_size, "white")
    for row_index, images in enumerate(rows):
        top = GAP_PIXELS + row_index * row_stride
        for column_index, image in enumerate(images):
            sheet.paste(Image.fromarray(image).resize((width, height)), (left + column_index * column_stride, top))
        if labels:
            position = (2 * GAP_PIXELS, top + height / 2)
            ImageDraw.Draw(sheet).text(position, labels[row_index], "black", ImageFont.load_default(16), "lm")
    return sheet
