"""Test images whose colour encodes their condition and scene."""

import io
import zlib

import numpy as np
from PIL import Image

CONDITIONS = ("original", "quokka", "wombat", "numbat", "bilby")


def write_image_directory(directory, conditions, scene_count, size=32):
    for condition in conditions:
        (directory / condition).mkdir(parents=True, exist_ok=True)
        for scene in range(scene_count):
            colour = (40 * CONDITIONS.index(condition), scene % 256, scene // 256)
            Image.new("RGB", (size, size), colour).save(directory / condition / f"scene{scene}.png")


def decode_pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def identify_image(content):
    """Return (condition, scene), or None for a degraded copy."""
    pixels = decode_pixels(content)
    if pixels.std((0, 1)).max() > 5:
        return None
    red, green, blue = map(int, pixels[0, 0])
    return CONDITIONS[round(red / 40)], green + 256 * blue


def write_photos(directory, count=16):
    """Write smooth random images as substitutes for photographs."""
    directory.mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(count, 6, 8, 3), dtype=np.uint8)):
        Image.fromarray(pixels).resize((100, 75)).save(directory / f"{index}.jpg")
    return directory


def write_images(directory, paths, size=8):
    """Write an image at each of the relative `paths`. Its colour depends on the path."""
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (size, size), tuple(zlib.crc32(path.encode()).to_bytes(4)[:3])).save(directory / path)
