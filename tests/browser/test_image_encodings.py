"""Browsers decode each served encoding to the pixels that metrics, scorers and exports get."""

from base64 import b64encode

import numpy as np

from evolgan_core.files.encodings import Encoding, encode_lossless, get_content_type
from evolgan_core.files.jpeg import parse_jpeg
from evolgan_core.files.padding import pad_image
from tests.support.firefox import open_firefox
from tests.support.images import decode_pixels
from tests.support.jpegs import ENCODER_SETTINGS, create_pixels, encode_jpeg, renumber_components

READ_PIXELS_SCRIPT = """async (source) => {
  const image = Object.assign(new Image(), { src: source });
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  return [...context.getImageData(0, 0, image.width, image.height).data];
}"""


def find_differences(read_pixels):
    """Return the largest difference in levels, for each case that has one."""
    pixels = create_pixels(0) ^ np.random.default_rng(0).integers(32, size=(37, 53, 3), dtype=np.uint8)
    sources = {name: encode_jpeg(pixels, **settings) for name, settings in ENCODER_SETTINGS.items()}
    sources["other component ids"] = renumber_components(sources["default"])
    files = {name: parse_jpeg(source).serialize() for name, source in sources.items()}
    files["WebP"] = sources["WebP"] = encode_lossless(pixels, Encoding.WEBP)
    differences = {}
    for name, content in files.items():
        for variant, served in (("plain", content), ("padded", pad_image(content, len(content) + 20_001))):
            values = read_pixels(f"data:{get_content_type(served)};base64,{b64encode(served).decode()}")
            shown_pixels = np.reshape(values, (*pixels.shape[:2], 4))[..., :3]
            if difference := np.abs(shown_pixels - decode_pixels(sources[name])).max():
                differences[name, variant] = difference
    return differences


def test_chromium_shows_the_stored_pixels(browser):
    with browser.new_page() as page:
        assert find_differences(lambda source: page.evaluate(READ_PIXELS_SCRIPT, source)) == {}


def test_firefox_shows_the_stored_pixels(monkeypatch):
    script = f"return ({READ_PIXELS_SCRIPT})(arguments[0])"

    with open_firefox(monkeypatch) as firefox:
        assert find_differences(lambda source: firefox.execute_script(script, source)) == {}
