"""Choose the one encoding in which raters get all of a study's images, so that no file identifies its condition."""

from collections.abc import Callable
from contextlib import suppress

from django.core.files.storage import default_storage

from evolgan_core.files.encodings import Encoding, select_lossless_encoding
from evolgan_core.files.jpeg import parse_jpeg
from studies.images.storage import get_image_key, read_encoded_image
from studies.models import Stimulus, Study
from studies.seeding.design import Design
from studies.spec.schema import StudySpec


def get_import_encoding(study: Study | None, spec: StudySpec) -> Encoding:
    """Return the `encoding` for `read_image_set`. `study` is None if `spec` is that of a new study."""
    if study and study.image_encoding != Encoding.JPEG:
        return Encoding(study.image_encoding)
    return Encoding.WEBP if spec.evolgan else Encoding.JPEG


def get_scene_signatures(design: Design) -> dict[str, str]:
    """Return each scene's JPEG signature. Empty if any image is not a JPEG, or if a scene has two signatures."""
    signatures: dict[str, str] = {}
    for condition in design.conditions:
        for key in design.stimulus_keys[condition.label]:
            signature = condition.images[key].jpeg_signature if key in condition.images else ""
            if not signature or signatures.setdefault(key, signature) != signature:
                return {}
    return signatures


def choose_encoding(design: Design, study: Study | None) -> Encoding:
    """Return the encoding of `study` once `design` is stored. A study never returns to JPEG, and never leaves PNG."""
    if study and study.image_encoding == Encoding.PNG:
        return Encoding.PNG
    if (study is None or study.image_encoding == Encoding.JPEG) and (signatures := get_scene_signatures(design)):
        stored_signatures = study.scenes.values_list("key", "jpeg_signature") if study else ()
        if all(signatures.get(key) == signature for key, signature in stored_signatures):
            return Encoding.JPEG
    return select_lossless_encoding(design.max_image_size)


def convert_design_images(design: Design, study: Study | None, on_step: Callable[[], None]) -> None:
    """Store the lossless files that `design` needs, which the first request for each would otherwise wait for."""
    if (encoding := choose_encoding(design, study)) == Encoding.JPEG:
        return
    digests = {image.digest for condition in design.conditions for image in condition.images.values()}
    for digest in digests.union(*(context.references for context in design.contexts.values())):
        if not default_storage.exists(get_image_key(digest, encoding)):
            on_step()
            # A request for a lost image sets its pair aside.
            with suppress(FileNotFoundError):
                read_encoded_image(digest, encoding)


def recheck_jpeg_headers(study: Study) -> None:
    """Switch an imported study to a lossless encoding, unless the stored JPEGs have the signatures of their scenes."""
    if study.image_encoding != Encoding.JPEG:
        return
    rows = Stimulus.objects.filter(wave__study=study).values_list("digest", "scene__jpeg_signature")
    with suppress(FileNotFoundError):
        if all(_read_signature(digest) == signature for digest, signature in rows.distinct()):
            return
    study.image_encoding = select_lossless_encoding((study.max_image_width, study.max_image_height))
    study.save(update_fields=["image_encoding"])


def _read_signature(digest: str) -> str:
    return parse_jpeg(read_encoded_image(digest, Encoding.JPEG)).compute_signature()
