"""Verify a pack's image files, and store them.

Encoding costs about ten times as much as decoding, so a verified file is stored as it is. If another encoder had
written one condition's files, their bytes would identify it. A random sample of each condition is therefore encoded
again, and if one file differs, so are all of them. A sample cannot find a mark on a few files, but whoever can alter
those can also mark their pixels.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from backups.archive import ArchiveReader
from backups.progress import ProgressCallback
from backups.stored_files import map_in_threads
from evolgan_core.files.encodings import Encoding, decode_pixels, encode_lossless
from evolgan_core.files.images import MAX_BYTES
from studies.images.pixel_budget import PixelBudget
from studies.images.storage import get_image_digests, get_image_key, store_image, unwrap_stored_file
from studies.images.stored_copies import store_image_file, verify_image_file
from studies.models import Stimulus, Study

# Of each condition in each wave. It misses an encoder that wrote half of those files with a probability of 0.4%.
SAMPLE_SIZE = 8


@dataclass(slots=True)
class PackedImage:
    digest: str
    encoding: Encoding
    # Every (width, height) that the stimuli record. A reference image has none.
    recorded_sizes: set[tuple[int | None, int | None]] = field(default_factory=set)
    # These two are set by the verification.
    pixel_count: int = 0
    file_sha256: bytes = b""

    @property
    def key(self) -> str:
        return get_image_key(self.digest, self.encoding)

    @property
    def member_name(self) -> str:
        return f"files/{self.key}"


class PackedImages:
    def __init__(self, reader: ArchiveReader) -> None:
        """List the images of the only study in the default database, which must be the validated staging database."""
        self._reader, self._pixel_budget = reader, PixelBudget()
        study_encoding = Encoding(Study.objects.get().image_encoding)
        digests = sorted(get_image_digests(Study.objects.all()))
        self._images = {digest: self._find_image(digest, study_encoding) for digest in digests}
        lossless_digests = defaultdict(set)
        rows = Stimulus.objects.exclude(digest="").values_list("digest", "width", "height", "condition", "wave")
        for digest, width, height, condition_id, wave_id in rows.iterator():
            (image := self._images[digest]).recorded_sizes.add((width, height))
            if image.encoding != Encoding.JPEG:
                lossless_digests[condition_id, wave_id, image.encoding].add(digest)
        self._sample = [self._images[digest] for digest in _sample_groups(lossless_digests.values())]

    def verify_files(self, report_progress: ProgressCallback) -> None:
        for completed_count, _ in enumerate(map_in_threads(self._verify_file, self._images.values()), 1):
            report_progress("Checking images", completed_count, len(self._images))

    def store_files(self, report_progress: ProgressCallback) -> None:
        """Call this after `verify_files`, so that an invalid pack stores nothing."""
        has_local_encoder = all(is_equal for _, is_equal in map_in_threads(self._matches_local_encoder, self._sample))
        step, store_file = (
            ("Storing images", self._copy_file) if has_local_encoder else ("Encoding images", self._reencode_file)
        )
        for completed_count, _ in enumerate(map_in_threads(store_file, self._images.values()), 1):
            report_progress(step, completed_count, len(self._images))

    def convert_files(self, encoding: str, report_progress: ProgressCallback) -> None:
        """Store the files in `encoding` that the pack lacks. A rater would otherwise wait for each conversion."""
        images = [image for image in self._images.values() if encoding not in (image.encoding, Encoding.JPEG)]
        for completed_count, _ in enumerate(map_in_threads(partial(self._encode_file, encoding), images), 1):
            report_progress("Encoding images", completed_count, len(images))

    def _find_image(self, digest: str, study_encoding: Encoding) -> PackedImage:
        candidates = (PackedImage(digest, encoding) for encoding in (study_encoding, *Encoding))
        packed_images = (image for image in candidates if image.member_name in self._reader.members)
        return next(packed_images, None) or PackedImage(digest, study_encoding)

    def _read_file(self, image: PackedImage) -> bytes:
        with self._reader.get_member(image.member_name).open() as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise self._reader.build_corruption_error(f"{image.member_name} is larger than {MAX_BYTES >> 20} MB")
        return content

    def _verify_file(self, image: PackedImage) -> None:
        content = self._read_file(image)
        try:
            verified = verify_image_file(image.key, content)
        except ValueError as error:
            raise self._reader.build_corruption_error(str(error).rstrip(".")) from error
        if image.recorded_sizes - {(verified.width, verified.height)}:
            raise self._reader.build_corruption_error(f"{image.key} does not have the size that the study records")
        image.pixel_count, image.file_sha256 = verified.width * verified.height, hashlib.sha256(content).digest()

    def _read_verified_file(self, image: PackedImage) -> bytes:
        """The pack may be a directory, in which a file can change after its verification."""
        content = self._read_file(image)
        if hashlib.sha256(content).digest() != image.file_sha256:
            raise self._reader.build_corruption_error(f"{image.member_name} changed during the import")
        return content

    def _matches_local_encoder(self, image: PackedImage) -> bool:
        with self._pixel_budget.open_reservation() as reserve_pixels:
            reserve_pixels(image.pixel_count)
            content = unwrap_stored_file(image.key, self._read_verified_file(image))
            return encode_lossless(decode_pixels(content), image.encoding) == content

    def _copy_file(self, image: PackedImage) -> None:
        store_image_file(image.key, self._read_verified_file(image))

    def _reencode_file(self, image: PackedImage) -> None:
        if image.encoding == Encoding.JPEG:
            self._copy_file(image)
        else:
            self._encode_file(image.encoding, image)

    def _encode_file(self, encoding: str, image: PackedImage) -> None:
        with self._pixel_budget.open_reservation() as reserve_pixels:
            reserve_pixels(image.pixel_count)
            store_image(decode_pixels(unwrap_stored_file(image.key, self._read_verified_file(image))), encoding)


def _sample_groups(groups: Iterable[set[str]]) -> set[str]:
    """The author of a pack cannot predict the sample."""
    random = secrets.SystemRandom()
    return {digest for group in groups for digest in random.sample(list(group), min(SAMPLE_SIZE, len(group)))}
