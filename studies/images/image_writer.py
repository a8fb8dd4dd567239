"""Decode, rescale and store the files of an import, all as source JPEGs or all in one lossless encoding."""

from collections.abc import Callable, Iterator
from contextlib import closing
from math import prod

import numpy as np
from PIL import Image, ImageOps

from evolgan_core.errors import ErrorDetail, UserError
from evolgan_core.files.archives import Entry
from evolgan_core.files.encodings import Encoding
from evolgan_core.files.images import PixelReservation, read_image
from studies.images.image_set import (
    ImageRecord,
    Size,
)
from studies.images.pixel_budget import PixelBudget
from studies.images.source_jpegs import can_keep_bitstreams, parse_source_jpeg, store_bitstream
from studies.images.storage import compute_image_digest, read_image_pixels, store_image
from studies.spec.schema import ImageImportOptions


class ImageWriter:
    """Stores the images of one import, from several threads. A group of files is one scene, or one reference."""

    def __init__(self, encoding: Encoding, options: ImageImportOptions, stored_digests: set[str]) -> None:
        self.encoding, self.options, self.stored_digests = encoding, options, stored_digests
        self.budget = PixelBudget()

    def choose_encoding(self, groups: list[dict[str, Entry]], on_step: Callable[[], None]) -> None:
        """Switch to WebP unless the bitstreams of all `groups` can be kept."""

        def check_group(files: dict[str, Entry]) -> bool:
            with self.budget.open_reservation() as reserve_pixels:
                return can_keep_bitstreams(files.values(), reserve_pixels)

        with closing(self.budget.map_in_threads(check_group, groups)) as results:
            for can_keep in results:
                if not can_keep:
                    self.encoding = Encoding.WEBP
                    return
                on_step()

    def store_images(self, files: dict[str, Entry]) -> tuple[dict[str, ImageRecord], list[ErrorDetail]]:
        images, errors = {}, []
        for subdirectory, entry in files.items():
            try:
                with self.budget.open_reservation() as reserve_pixels:
                    images[subdirectory] = self._store_image(entry, reserve_pixels)
            except UserError as error:
                errors += [detail._replace(path=self.options.source_error_path) for detail in error.errors]
        return images | dict(self._rescale_images(images) if self.options.rescale else ()), errors

    def _store_image(self, entry: Entry, reserve_pixels: PixelReservation) -> ImageRecord:
        pixels = np.asarray(read_image(entry, reserve_pixels=reserve_pixels))
        if self.encoding == Encoding.JPEG and (parsed := parse_source_jpeg(entry)):
            digest = compute_image_digest(pixels)
            signature = store_bitstream(digest, parsed)
        else:
            digest, signature = store_image(pixels, self.encoding).digest, ""
        self.stored_digests.add(digest)
        return ImageRecord(digest, (pixels.shape[1], pixels.shape[0]), str(entry.path), jpeg_signature=signature)

    def _rescale_images(self, images: dict[str, ImageRecord]) -> Iterator[tuple[str, ImageRecord]]:
        """If the aspect ratios differ, crop the edges, because stretching would distort the image."""
        select_size = min if self.options.rescale == "smallest" else max
        size = select_size((image.size for image in images.values()), key=prod, default=None)
        for subdirectory, image in images.items():
            if size and image.size != size:
                with self.budget.open_reservation() as reserve_pixels:
                    reserve_pixels(max(prod(size), prod(image.size)))
                    digest = store_image(_resize_pixels(read_image_pixels(image.digest), size), self.encoding).digest
                self.stored_digests.add(digest)
                yield subdirectory, ImageRecord(digest, size, image.source, rescaled_from="{}×{}".format(*image.size))


def _resize_pixels(pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(ImageOps.fit(Image.fromarray(pixels), size, Image.Resampling.LANCZOS))
