"""An image set: the digests and sizes of the images read from a directory. The images themselves are in storage."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, with_config

from evolgan_core.errors import ErrorPath, UserError
from evolgan_core.files.encodings import Encoding
from studies.images.scene_names import NameLayout, SceneNameMatcher, classify_names
from studies.models import Scene, Stimulus, Study
from studies.spec.schema import IMAGES_SOURCE, ImagesBlock

# The number of invalid files that one UserError lists.
MAX_LISTED_FILES = 1000
# The keys of Condition.import_counts: the number of scenes that any condition of the block has, and of those the
# numbers that this condition lacks and that lack a reference image.
SCENE_COUNT, MISSING_COUNT, NO_REFERENCE_COUNT = "scenes", "missing", "no_reference"
type Size = tuple[int, int]


# ImageRecord and SceneContext are stored as JSON arrays, so only a new last field with a default needs no migration.
class ImageRecord(NamedTuple):
    digest: str
    size: Size
    # The file's path, relative to the imported directory.
    source: str
    # The original size, as "96×64", if the image was rescaled.
    rescaled_from: str = ""
    # The hash of its stored JPEG's headers. Empty if it was stored in a lossless encoding.
    jpeg_signature: str = ""

    @property
    def provenance(self) -> dict[str, str]:
        return {"source": self.source} | ({"rescaled_from": self.rescaled_from} if self.rescaled_from else {})


class SceneContext(NamedTuple):
    """The prompt and the digests of the reference images that raters see with a scene, and its tags by name."""

    caption: str = ""
    references: tuple[str, ...] = ()
    tags: dict[str, str] = {}

    def has_same_prompt(self, other: SceneContext) -> bool:
        """Line endings are ignored, because release 0.2.0 stored a prompt's CRLF, which is now read as LF."""
        return self.caption.replace("\r\n", "\n") == other.caption.replace("\r\n", "\n")


@with_config(ConfigDict(serialize_by_alias=True))
@dataclass(frozen=True)
class ImageSet:
    # Indexed by subdirectory (one per condition), then by scene key. The alias is the stored JSON key.
    directories: Annotated[dict[str, dict[str, ImageRecord]], Field(alias="folders")]
    contexts: dict[str, SceneContext]
    # Each subdirectory's Condition.import_counts. Empty unless missing images were skipped.
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    # The number of images that were not read, by subdirectory: surplus references, and unselected subdirectories.
    ignored: dict[str, int] = field(default_factory=dict)
    # By subdirectory, the keys of the images that `merge_image_sets` omitted because the study has no such scene.
    unknown_scenes: Annotated[dict[str, list[str]], Field(exclude=True)] = field(default_factory=dict)

    @property
    def digests(self) -> set[str]:
        references = {digest for context in self.contexts.values() for digest in context.references}
        return references | {image.digest for images in self.directories.values() for image in images.values()}

    @property
    def scene_keys(self) -> list[str]:
        return list(dict.fromkeys(key for images in self.directories.values() for key in images))


IMAGE_SET_ADAPTER = TypeAdapter(ImageSet)


def load_image_set(study: Study, block: ImagesBlock) -> ImageSet:
    """Rebuild the image set of `block` from the study's rows, so that the source files are not needed."""
    directories: dict[str, dict[str, ImageRecord]] = {}
    conditions = study.conditions.filter(dataset=block.dataset, source_type=IMAGES_SOURCE)
    columns = ("condition__label", "scene__key", "digest", "width", "height", "provenance", "scene__jpeg_signature")
    rows = Stimulus.objects.filter(condition__in=conditions).order_by("pk").values_list(*columns)
    has_jpegs = study.image_encoding == Encoding.JPEG
    for label, scene_key, digest, width, height, provenance, signature in rows.iterator():
        directories.setdefault(block.get_subdirectory(label), {})[scene_key] = ImageRecord(
            digest,
            (width or 0, height or 0),
            provenance["source"],
            provenance.get("rescaled_from", ""),
            signature if has_jpegs else "",
        )
    scene_keys = {key for images in directories.values() for key in images}
    contexts = {
        key: SceneContext(caption, tuple(references), tags)
        for key, caption, references, tags in study.scenes.values_list("key", "caption", "references", "tags")
        if key in scene_keys and (caption or references or tags)
    }
    if block.baseline and not any(_matches_name(subdirectory, block.baseline) for subdirectory in directories):
        # The baseline has no stimuli, because no comparison includes it.
        directories[block.baseline.rstrip("/")] = {}
    return ImageSet(dict(sorted(directories.items())), contexts, load_import_counts(study, block))


def load_import_counts(study: Study, block: ImagesBlock) -> dict[str, dict[str, int]]:
    """Return `ImageSet.counts` as of the latest seeding of `block`."""
    conditions = study.conditions.filter(dataset=block.dataset, source_type=IMAGES_SOURCE).order_by("label")
    return {
        block.get_subdirectory(label): counts
        for label, counts in conditions.values_list("label", "import_counts")
        if counts
    }


def can_infer_samples(study: Study | None, block: ImagesBlock) -> bool:
    """False if `study` has numbered scenes of `block` as distinct scenes. Inferring `samples` would merge them."""
    scenes = Scene.objects.filter(study=study, stimuli__condition__dataset=block.dataset)
    return classify_names(set(scenes.values_list("key", flat=True).distinct())) == NameLayout.DISTINCT


def find_subdirectory(name: str, subdirectories: Collection[str], path: ErrorPath) -> str:
    """Match `name` regardless of letter case and a trailing slash. `path` is the key that gave `name`."""
    for subdirectory in subdirectories:
        if _matches_name(subdirectory, name):
            return subdirectory
    raise UserError(
        f"{name!r} is not among the subdirectories: {', '.join(subdirectories)}.", path=path, code="not_found"
    )


def _matches_name(subdirectory: str, name: str) -> bool:
    return subdirectory.casefold() == name.rstrip("/").casefold()


def normalise_scene_keys(image_set: ImageSet, stored_keys: Collection[str]) -> ImageSet:
    """Use the spelling in `stored_keys` for each scene, since a new subdirectory may name it in another way."""
    spellings = SceneNameMatcher(sorted(stored_keys)).match_names(image_set.scene_keys)

    def normalise_keys[Value](by_scene: dict[str, Value]) -> dict[str, Value]:
        return {spellings.get(key, key): value for key, value in by_scene.items()}

    directories = {subdirectory: normalise_keys(images) for subdirectory, images in image_set.directories.items()}
    return replace(image_set, directories=directories, contexts=normalise_keys(image_set.contexts))


def describe_size_mismatch(first_name: str, first_size: Size, second_name: str, second_size: Size) -> str:
    return (
        f"{first_name} is {first_size[0]}×{first_size[1]} px but {second_name} is {second_size[0]}×{second_size[1]} "
        "px. Raters could identify the condition by its size: make them the same size, or enable rescaling."
    )
