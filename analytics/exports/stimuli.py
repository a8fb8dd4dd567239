"""Export a study's stimuli: their provenance, latent vectors and images."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, groupby, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from django.db.models import Count, QuerySet

from analytics.exports.dictionary import FACTOR_COLUMNS, PROVENANCE_COLUMNS, REFERENCE_COLUMNS, get_tag_column
from evolgan_core.errors import UserError
from evolgan_core.files.encodings import Encoding, decode_pixels, detect_encoding
from evolgan_core.files.images import encode_png
from studies.images.storage import get_image_digests, get_image_key, read_image_bytes
from studies.metrics.storage import annotate_baseline_lpips
from studies.models import Stimulus, Study
from studies.scene_groups import get_scene_groups
from studies.spec.schema import EVOLGAN_SOURCE

IMAGES_DIRECTORY = "pictures"
THREAD_COUNT = 2
# The columns of stimuli.csv that copy a field, and the lookup of that field from Stimulus.
LOOKUPS_BY_COLUMN = {
    "scene": "scene__key",
    "prompt": "scene__caption",
    "wave": "wave__number",
    "width": "width",
    "height": "height",
    "pixel_sha256": "digest",
    "score0": "score0",
    "score": "score",
    "evaluations": "evaluation_count",
    "changed": "changed_coordinate_count",
    "lpips": "lpips",
}


def _get_latent_files(study: Study) -> dict[int, str]:
    """Return the file of each EvolGAN condition, by id. Files are numbered, as a label may be an invalid name."""
    conditions = enumerate(study.conditions.order_by("pk").values_list("pk", "source_type"), 1)
    return {pk: f"latents/{number}.npy" for number, (pk, source_type) in conditions if source_type == EVOLGAN_SOURCE}


def _get_stored_stimuli(condition_ids: Iterable[int]) -> QuerySet[Stimulus]:
    stimuli = Stimulus.objects.filter(condition__in=list(condition_ids)).exclude(digest="")
    return stimuli.order_by("condition_id", "pk")


def _get_image_file(digest: str) -> str:
    return f"{IMAGES_DIRECTORY}/{digest[:24]}.png"


def iter_stimulus_records(study: Study, tag_names: list[str], include_images: bool) -> Iterator[dict[str, Any]]:
    """Yield the rows of stimuli.csv."""
    conditions = study.conditions.in_bulk()
    latent_files, scene_groups = _get_latent_files(study), get_scene_groups(study)
    scene_cells = {
        key: {
            **dict(zip_longest(REFERENCE_COLUMNS, map(_get_image_file, references if include_images else []))),
            **{get_tag_column(name): tags.get(name) for name in tag_names},
            "scene_group": scene_groups[key],
        }
        for key, references, tags in study.scenes.values_list("key", "references", "tags").iterator()
    }
    stimuli = annotate_baseline_lpips(_get_stored_stimuli(conditions))
    rows = stimuli.values("condition", "provenance", *LOOKUPS_BY_COLUMN.values())
    for condition_id, condition_rows in groupby(rows.iterator(), itemgetter("condition")):
        condition = conditions[condition_id]
        condition_cells = {name: getattr(condition, name) for name in (*FACTOR_COLUMNS, "stream")}
        for index, row in enumerate(condition_rows):
            yield {
                **{column: row[lookup] for column, lookup in LOOKUPS_BY_COLUMN.items()},
                **{key: row["provenance"].get(key) for key in (*PROVENANCE_COLUMNS, "rescaled_from")},
                **condition_cells,
                "condition": condition.label,
                **scene_cells[row["scene__key"]],
                "latents": latent_files.get(condition_id),
                "latents_row": index if condition_id in latent_files else None,
                "file": _get_image_file(row["digest"]) if include_images else None,
            }


def write_latents(study: Study, output_directory: Path) -> Iterator[str]:
    """Write one NumPy file per EvolGAN condition, and yield each relative path."""
    latent_files = _get_latent_files(study)
    stimuli = _get_stored_stimuli(latent_files)
    row_counts = dict(stimuli.order_by().values_list("condition").annotate(Count("pk")))
    for condition_id, rows in groupby(stimuli.values_list("condition", "z0", "z").iterator(), itemgetter(0)):
        vectors: Iterator[Any] = chain.from_iterable(row[1:] for row in rows)
        first_vector, path = bytes(next(vectors)), output_directory / latent_files[condition_id]
        shape = (row_counts[condition_id], 2, len(first_vector) // 4)
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            file.writelines(chain([first_vector], vectors))
        yield latent_files[condition_id]


def write_images(study: Study, output_directory: Path) -> Iterator[str]:
    """Write every image of the study, and yield each relative path."""
    (output_directory / IMAGES_DIRECTORY).mkdir(exist_ok=True)
    digests = sorted(get_image_digests(Study.objects.filter(pk=study.pk)))
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        contents = pool.map(partial(read_exported_image, study), digests, buffersize=THREAD_COUNT)
        for name, content in zip(map(_get_image_file, digests), contents, strict=True):
            (output_directory / name).write_bytes(content)
            yield name


def read_exported_image(study: Study, digest: str) -> bytes:
    """Return a PNG in any study: every tool decodes it to the pixels that have `digest`."""
    try:
        content = read_image_bytes(digest, Encoding.PNG)
    except FileNotFoundError as error:
        raise UserError(
            f"{get_image_key(digest, study.image_encoding)} is missing or damaged in the storage. "
            f"Seed {study.slug} again to repair it, or export without the images.",
            code="image_missing",
        ) from error
    return content if detect_encoding(content) == Encoding.PNG else encode_png(decode_pixels(content))
