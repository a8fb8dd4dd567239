"""Read a directory or a zip into an image set. Each subdirectory is a condition, and files are matched by name."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path

from evolgan_core.errors import ErrorDetail, ErrorPath, UserError, prefix_error_paths, raise_if_errors
from evolgan_core.files.archives import Entry, list_entries
from evolgan_core.files.encodings import Encoding
from studies.images.image_set import (
    MAX_LISTED_FILES,
    ImageRecord,
    ImageSet,
    SceneContext,
    describe_size_mismatch,
)
from studies.images.image_writer import ImageWriter
from studies.images.layout import Layout, group_by_subdirectory, match_files
from studies.images.scene_names import parse_numbered_name
from studies.spec.schema import ImageImportOptions


def read_image_set(
    source: Path,
    options: ImageImportOptions,
    on_step: Callable[[], None] = lambda: None,
    stored_digests: set[str] | None = None,
    single_condition: str = "",
    encoding: Encoding = Encoding.JPEG,
    on_check: Callable[[], None] | None = None,
) -> ImageSet:
    """Read and store the images, and call `on_step` after each scene. Error paths are relative to `options`.

    The digest of each stored image is added to `stored_digests` even if this raises, so that the caller can clean up.
    `single_condition` is as in group_by_subdirectory. If `encoding` is JPEG, a first pass checks that every bitstream
    can be kept, and otherwise all are stored as WebP. That pass calls `on_check`, by default `on_step`.
    """
    error_path = options.source_error_path
    with ExitStack() as stack:
        with prefix_error_paths(*error_path):
            entries = stack.enter_context(list_entries(source))
            subdirectories = group_by_subdirectory(entries, source, single_condition)
        layout = match_files(subdirectories, options)
        errors = list(layout.errors)
        contexts = _read_prompts(entries, layout, options, errors)

        # Each reference is read once, however many samples share it, and by itself, so that it is never rescaled.
        references = {str(entry.path): entry for key in layout.scenes for entry in layout.references.get(key, ())}
        reference_groups = [{path: entry} for path, entry in references.items()]
        writer = ImageWriter(encoding, options, set() if stored_digests is None else stored_digests)
        if encoding == Encoding.JPEG:
            writer.choose_encoding([*layout.scenes.values(), *reference_groups], on_check or on_step)

        def read_groups(groups: list[dict[str, Entry]]) -> Iterator[dict[str, ImageRecord]]:
            results = stack.enter_context(closing(writer.budget.map_in_threads(writer.store_images, groups)))
            for images, file_errors in results:
                on_step()
                errors.extend(file_errors)
                yield images

        image_set = ImageSet({name: {} for name in layout.conditions}, contexts, layout.counts, layout.ignored)
        for key, images in zip(layout.scenes, read_groups([*layout.scenes.values()]), strict=True):
            for subdirectory, image in images.items():
                image_set.directories[subdirectory][key] = image
        digests = {path: image.digest for images in read_groups(reference_groups) for path, image in images.items()}
    if errors:
        raise_if_errors([*errors, *find_size_mismatches(image_set, error_path)], MAX_LISTED_FILES)
    for key in layout.scenes if references else ():
        reference_digests = tuple(digests[str(entry.path)] for entry in layout.references[key])
        contexts[key] = contexts.get(key, SceneContext())._replace(references=reference_digests)
    return image_set


def find_size_mismatches(image_set: ImageSet, error_path: ErrorPath = ()) -> Iterator[ErrorDetail]:
    """Yield an error for each image whose size differs from that of its scene's first image."""
    first_images: dict[str, ImageRecord] = {}
    for images in image_set.directories.values():
        for key, image in images.items():
            if (first_image := first_images.setdefault(key, image)).size != image.size:
                message = describe_size_mismatch(first_image.source, first_image.size, image.source, image.size)
                yield ErrorDetail(error_path, "size_mismatch", message)


def _read_prompts(
    entries: list[Entry], layout: Layout, options: ImageImportOptions, errors: list[ErrorDetail]
) -> dict[str, SceneContext]:
    if not options.prompts:
        if options.tags:
            message = "Tags are columns of a table of prompts, and there is none. Choose the table, or remove the tags."
            raise UserError(message, path=("tags",), code="required_by_setting")
        return {}
    # If every condition has a file cat, then cat_2 is another scene, which must not silently take the prompt of cat.
    unsampled_names = {
        key.casefold()
        for key, files in layout.scenes.items()
        if not options.samples
        and all(entry.path.stem.casefold() == key.rpartition("/")[2].casefold() for entry in files.values())
    }
    scenes = {}
    for key, files in layout.scenes.items():
        paths = [entry.path for entry in (*files.values(), *layout.references.get(key, ()))]
        stem = parsed.stem if (parsed := parse_numbered_name(key)) else ""
        scenes[key] = (paths, "" if stem in unsampled_names else stem)
    # Imported on demand, because it loads pandas, which seeding does not otherwise need.
    prompts = import_module("studies.images.prompts").read_prompts(
        entries, options.prompts, scenes, options.tags, errors
    )
    return {key: SceneContext(row.prompt, (), row.tags) for key, row in prompts.items()}
