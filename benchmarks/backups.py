"""Backup, restore, pack and import, at the usual size or at ten times that. All votes are simulated.

python -m benchmarks.backups [--ten-times | --photos DIRECTORY]

The images are noise. With --photos, they are mosaics of that directory's JPEGs, and only pack and import are measured.
"""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.image_bytes import CONDITIONS, create_mosaics, list_jpegs, write_image_set
from benchmarks.installation import DATA_DIRECTORY
from benchmarks.measurement import measure_command
from benchmarks.simulated import add_votes

from console.services.seeding import seed_study
from studies.lifecycle import open_study
from studies.spec.toml import parse_spec
from tests.sweep.database import ACTOR, LARGE, TYPICAL, DatabaseSize, populate_database

NOISE_SIZE = 128
PHOTO_SIZE, PHOTO_COUNT, PHOTO_VOTE_COUNT = 512, 400, 2000


def measure_transfer(label: str, write_arguments: list[str], read_command: str) -> None:
    archive, target_directory = DATA_DIRECTORY / "archive.zip", DATA_DIRECTORY / "target"
    seconds, megabytes = measure_command(*write_arguments, archive, "--overwrite")
    archive_megabytes = archive.stat().st_size / 1e6
    print(f"{label}, {write_arguments[0]}: {seconds:.1f} s, {megabytes:.0f} MB; zip: {archive_megabytes:,.0f} MB")
    # Any first command in a new data directory creates the database.
    migration_seconds, _ = measure_command("study", "list", EVOLGAN_DATA_DIR=target_directory)
    seconds, megabytes = measure_command(read_command, archive, EVOLGAN_DATA_DIR=target_directory)
    print(
        f"{label}, {read_command}: {seconds:.1f} s, {megabytes:.0f} MB, "
        f"after {migration_seconds:.1f} s to create the installation",
        flush=True,
    )
    shutil.rmtree(target_directory)


def measure_noise(size: DatabaseSize) -> None:
    study = populate_database(replace(size, image_size=NOISE_SIZE), "measured", add_votes)
    measure_transfer("noise", ["backup"], "restore")
    measure_transfer("noise", ["pack", study.slug], "import")


def measure_photos(photo_directory: Path) -> None:
    # A study keeps its JPEG sources, and stores the others as lossless WebP.
    for source_format in ("jpg", "bmp"):
        slug, paths = f"from-{source_format}", list_jpegs(photo_directory, sys.maxsize)
        write_image_set(create_mosaics(paths, PHOTO_SIZE, PHOTO_COUNT), DATA_DIRECTORY / slug, f".{source_format}")
        spec = parse_spec({"slug": slug, "images": [{"folder": slug, "baseline": CONDITIONS[0]}]})
        open_study(study := seed_study(ACTOR, spec, DATA_DIRECTORY).study, ACTOR.name)
        add_votes(study, PHOTO_VOTE_COUNT)
        measure_transfer(f"photos as {study.image_encoding}", ["pack", slug], "import")


def main() -> None:
    parser = argparse.ArgumentParser()
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--ten-times", action="store_true")
    inputs.add_argument("--photos", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    if arguments.photos:
        measure_photos(arguments.photos)
    else:
        measure_noise(LARGE if arguments.ten_times else TYPICAL)


if __name__ == "__main__":
    main()
