"""Write a study's votes with their images as Parquet, in the columns of Pick-a-Pic (Kirstain et al. 2023)."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from analytics.exports.dictionary import get_tag_column
from analytics.exports.stimuli import read_exported_image
from analytics.image_votes import ImageVotes, load_image_votes
from evolgan_core.errors import UserError
from evolgan_core.storage.files import create_temporary_directory
from studies.models import Study

# Each scene group goes to one of these, by the hash of its name. More votes or scenes therefore never move it.
SPLITS = ("train",) * 8 + ("validation", "test")
# Bounds the memory of the writer, and of a reader that streams.
MAX_ROW_GROUP_BYTES, MAX_ROW_GROUP_ROWS = 32 * 2**20, 10_000
CACHED_IMAGE_COUNT = 16
TEXT_COLUMNS = ("criterion", "model_0", "model_1", "rater", "scene", "scene_group", "split")


def write_preferences(study: Study, tag_names: list[str], path: Path) -> None:
    """Write one row per choice. Call this inside a snapshot."""
    votes = load_image_votes(study)
    if not len(votes.pair_id):
        raise UserError(f"{study.slug} has no counted votes, so it has no preferences to export.", code="no_votes")
    schema = pa.schema(
        {
            "caption": pa.string(),
            **dict.fromkeys(("jpg_0", "jpg_1"), pa.binary()),
            **dict.fromkeys(("label_0", "label_1"), pa.float64()),
            **dict.fromkeys(("has_label", "are_different"), pa.bool_()),
            **dict.fromkeys([*TEXT_COLUMNS, *map(get_tag_column, tag_names)], pa.string()),
        }
    )
    # The dictionary stores each image once per row group, however many of its rows repeat it.
    options = {"dictionary_pagesize_limit": 2 * MAX_ROW_GROUP_BYTES, "compression": "none", "write_statistics": False}
    with pq.ParquetWriter(path, schema, **options) as writer, create_temporary_directory() as cache_directory:
        for rows in _split_row_groups(_iter_rows(study, votes, tag_names, cache_directory)):
            writer.write_table(pa.Table.from_pylist(rows, schema))


def assign_split(scene_group: str) -> str:
    return SPLITS[int.from_bytes(hashlib.sha256(scene_group.encode()).digest()) % len(SPLITS)]


def _iter_rows(
    study: Study, votes: ImageVotes, tag_names: list[str], cache_directory: Path
) -> Iterator[dict[str, Any]]:
    @lru_cache(CACHED_IMAGE_COUNT)
    def read_image(digest: str) -> bytes:
        """A scene may have more images than memory caches, and each is converted to PNG only once."""
        if not (path := cache_directory / digest).exists():
            path.write_bytes(read_exported_image(study, digest))
        return path.read_bytes()

    # Ordered by scene, so that the rows that share an image are adjacent.
    pair_ids, pair_index = np.unique(votes.pair_id, return_inverse=True)
    _, scene_index = np.unique([votes.pairs[pk].scene.key for pk in pair_ids.tolist()], return_inverse=True)
    for index in np.lexsort((pair_index, scene_index[pair_index])):
        scene, a, b = votes.pairs[votes.pair_id[index]]
        left, right = (a, b) if votes.a_on_left[index] else (b, a)
        vote_cells = {
            "caption": scene.prompt,
            "jpg_0": read_image(left.digest),
            "jpg_1": read_image(right.digest),
            "has_label": True,
            "are_different": a.digest != b.digest,
            "model_0": left.condition,
            "model_1": right.condition,
            "rater": votes.rater_names[votes.rater[index]],
            "scene": scene.key,
            "scene_group": scene.group,
            "split": assign_split(scene.group),
            **{get_tag_column(name): scene.tags.get(name) for name in tag_names},
        }
        for criterion, y in zip(votes.criteria, votes.y[:, index].tolist(), strict=True):
            left_label = y if votes.a_on_left[index] else 1 - y
            yield vote_cells | {"criterion": criterion.key, "label_0": left_label, "label_1": 1 - left_label}


def _split_row_groups(rows: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    group, byte_count = [], 0
    for row in rows:
        group.append(row)
        byte_count += len(row["jpg_0"]) + len(row["jpg_1"])
        if byte_count >= MAX_ROW_GROUP_BYTES or len(group) == MAX_ROW_GROUP_ROWS:
            yield group
            group, byte_count = [], 0
    if group:
        yield group
