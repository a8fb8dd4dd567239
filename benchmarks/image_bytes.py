"""The bytes, time and memory of importing an image set in each encoding, beside PNG.

python -m benchmarks.image_bytes PHOTOS GENERATED [--sets NAME...] [--count 200] [--large-scenes 4]

PHOTOS and GENERATED are directories of JPEGs. The sets are:

photos, generated  COUNT of those files, as they are
uncompressed       scikit-image's four colour photographs that are PNGs
flowers            COUNT samples of the bundled generator
1024, 4096         mosaics of PHOTOS, saved as JPEG at quality 90

A set of JPEGs is also imported as WebP, as it would be in a study that has other images too.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import cycle, product
from pathlib import Path

import numpy as np
from django.core.files.storage import default_storage
from PIL import Image, ImageOps

from benchmarks.installation import DATA_DIRECTORY
from benchmarks.resource_usage import measure_process

from evolgan_core.files.encodings import Encoding
from studies.images.reader import read_image_set
from studies.images.storage import get_image_key, read_encoded_image
from studies.spec.schema import ImageImportOptions

SET_NAMES = ("photos", "generated", "uncompressed", "flowers", "1024", "4096")
PNG_SET_NAMES = ("uncompressed", "flowers")
CONDITIONS = ("ours", "rival")
TILE_SIZE, MOSAIC_QUALITY = 256, 90


def list_jpegs(directory: Path, count: int) -> list[Path]:
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    return paths[:: max(1, len(paths) // count)][:count]


def create_mosaics(paths: list[Path], size: int, count: int) -> Iterator[Image.Image]:
    tile_paths = cycle(paths)
    for _ in range(count):
        mosaic = Image.new("RGB", (size, size))
        for corner in product(range(0, size, TILE_SIZE), repeat=2):
            with Image.open(next(tile_paths)) as photo:
                mosaic.paste(ImageOps.fit(photo, (TILE_SIZE, TILE_SIZE)), corner)
        yield mosaic


def generate_flowers(count: int) -> Iterator[Image.Image]:
    generator = import_module("generation.datasets.loading").load_objective("flowers", "")
    latents = np.random.default_rng(0).standard_normal((count, generator.latent_dim), np.float32)
    return map(Image.fromarray, generator.render_images(latents, [""] * count)[0])


def load_sources(name: str, arguments: argparse.Namespace) -> Iterable[Path | Image.Image]:
    if name in ("photos", "generated"):
        return list_jpegs(getattr(arguments, name), arguments.count)
    if name == "uncompressed":
        directory = Path(import_module("skimage.data").data_dir)
        return [directory / f"{stem}.png" for stem in ("astronaut", "chelsea", "coffee", "motorcycle_left")]
    if name == "flowers":
        return generate_flowers(arguments.count)
    count = len(CONDITIONS) * (arguments.large_scenes if name == "4096" else 8)
    return create_mosaics(list_jpegs(arguments.photos, sys.maxsize), int(name), count)


def write_image_set(sources: Iterable[Path | Image.Image], directory: Path, suffix: str) -> None:
    for index, (source, condition) in enumerate(zip(sources, cycle(CONDITIONS))):
        path = directory / condition / f"scene{index // len(CONDITIONS)}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, Path):
            shutil.copy(source, path)
        else:
            source.save(path, quality=MOSAIC_QUALITY)


def import_image_set(directory: Path, encoding: Encoding, result_path: Path) -> None:
    """Runs in a process of its own, with empty storage."""
    start_time = time.perf_counter()
    digests = read_image_set(directory, ImageImportOptions(), encoding=encoding).digests
    seconds = time.perf_counter() - start_time
    served_bytes = sum(len(read_encoded_image(digest, encoding)) for digest in digests)
    stored_bytes = sum(default_storage.size(get_image_key(digest, encoding)) for digest in digests)
    result_path.write_text(json.dumps([seconds, served_bytes / len(digests), stored_bytes]))


def print_measurements(name: str, directory: Path, encodings: Iterable[Encoding]) -> None:
    result_path, png_bytes = DATA_DIRECTORY / "result.json", 0
    for encoding in (Encoding.PNG, *encodings):
        command = [sys.executable, "-m", __spec__.name, "--import", str(directory), encoding, str(result_path)]
        usage = measure_process(command, {})
        seconds, image_bytes, stored_bytes = json.loads(result_path.read_text())
        png_bytes = png_bytes or stored_bytes
        print(
            f"| {name} | {encoding.name} | {2 * image_bytes / 1e3:,.0f} kB | {stored_bytes / 1e6:.1f} MB "
            f"| {stored_bytes / png_bytes:.1%} | {seconds:.1f} s | {usage.megabytes:,.0f} MB |",
            flush=True,
        )


def main() -> None:
    if sys.argv[1:2] == ["--import"]:
        return import_image_set(Path(sys.argv[2]), Encoding(sys.argv[3]), Path(sys.argv[4]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("generated", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SET_NAMES, default=SET_NAMES)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--large-scenes", type=int, default=4)
    arguments = parser.parse_args()
    print("| Set | Encoding | Download of a pair | Storage | Of PNG | Import | Peak memory |\n" + "|---" * 7 + "|")
    for name in arguments.sets:
        is_png = name in PNG_SET_NAMES
        write_image_set(load_sources(name, arguments), DATA_DIRECTORY / name, ".png" if is_png else ".jpg")
        print_measurements(name, DATA_DIRECTORY / name, [Encoding.WEBP] if is_png else [Encoding.WEBP, Encoding.JPEG])


if __name__ == "__main__":
    main()
