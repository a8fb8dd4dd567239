"""The Python client beside the local commands: fetching simulated votes, and uploading images.

python -m benchmarks.client PHOTOS [--votes 100000 1000000] [--images 10000] [--size 512] [--repeats 1]

The images are distinct crops of the photographs in PHOTOS. Each measured action is a new process, so its time includes
its imports. CPU time is the sum over that process, the server and the worker. An option without values skips its part.
"""

import argparse
import io
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from django.contrib.auth import get_user_model
from django.db import connection
from PIL import Image, ImageOps

from benchmarks.installation import COMMAND, DATA_DIRECTORY, run_server, run_worker
from benchmarks.simulated import add_votes, create_study

from console.permissions import COMMAND_LINE_ACTOR
from console.services.tokens import create_token
from generation.models import Worker
from studies.models import Stimulus, Study

MAX_FETCH_RATIO, MAX_UPLOAD_RATIO = 2, 1.25
# The first fetch starts the server's pool process, whose time and memory do not depend on the number of votes.
WARM_UP_VOTE_COUNT = 40
MEMORY_SAMPLE_INTERVAL = 0.2
CONDITIONS, JPEG_QUALITY = ("ours", "rival"), 90
# `export` also computes the results and the figures, so the baseline is the function that writes votes.csv alone.
EXPORT_SCRIPT = """
import sys, django, pathlib
django.setup()
from analytics.exports.csvs import StudyExport
from analytics.exports.record import write_export_file
from studies.models import Study
write_export_file(StudyExport(Study.objects.get(slug=sys.argv[1])), "votes.csv", pathlib.Path(sys.argv[2]))
"""
FETCH_SCRIPT = """
import sys, evolgan_client
assert len(evolgan_client.Client().get_study(sys.argv[1]).get_votes()) == int(sys.argv[2])
"""
UPLOAD_SCRIPT = "import sys, evolgan_client; evolgan_client.Client().create_study(sys.argv[1])"


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float
    # Of the server and the worker together, without mapped files.
    peak_bytes: int
    first_half_peak_bytes: int

    def __str__(self) -> str:
        return f"{self.wall_seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU time"


def get_total_cpu_seconds() -> float:
    """Return the CPU time of all descendants, running or finished."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    total_seconds = usage.ru_utime + usage.ru_stime
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total_seconds += sum(process.cpu_times()[:4])
    return total_seconds


def get_memory_bytes(roots: list[psutil.Process]) -> int:
    byte_count = 0
    for root in roots:
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                byte_count += memory.rss - getattr(memory, "shared", 0)
    return byte_count


def measure_process(*command: object, **variables: object) -> Usage:
    services, is_done = psutil.Process().children(), threading.Event()
    samples = [get_memory_bytes(services)]

    def sample_memory() -> None:
        while not is_done.wait(MEMORY_SAMPLE_INTERVAL):
            samples.append(get_memory_bytes(services))

    environment = os.environ | {name: str(value) for name, value in variables.items()}
    # Otherwise this process would wait for the disk to write the previous one's files.
    os.sync()
    start_cpu_seconds, start_time = get_total_cpu_seconds(), time.perf_counter()
    threading.Thread(target=sample_memory, daemon=True).start()
    subprocess.run(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, check=True)
    wall_seconds = time.perf_counter() - start_time
    is_done.set()
    cpu_seconds = get_total_cpu_seconds() - start_cpu_seconds
    return Usage(wall_seconds, cpu_seconds, max(samples), max(samples[: len(samples) // 2 + 1]))


def print_comparison(label: str, baseline: Usage, client: Usage, max_ratio: float) -> None:
    print(
        f"  {label}: {baseline}\n  client: {client}\n"
        f"  ratio: {client.wall_seconds / baseline.wall_seconds:.2f} in wall time, "
        f"{client.cpu_seconds / baseline.cpu_seconds:.2f} in CPU time (target: at most {max_ratio})",
        flush=True,
    )


@contextmanager
def run_api_server() -> Iterator[None]:
    """Run the server, and put its URL and a token in the environment."""
    with run_server() as site_url:
        token = create_token(COMMAND_LINE_ACTOR, get_user_model().objects.get(), f"benchmark-{time.time_ns()}")
        os.environ.update(EVOLGAN_URL=site_url, EVOLGAN_TOKEN=token.secret)
        yield


def create_voted_study(vote_count: int) -> Study:
    study = create_study(f"simulated-{vote_count}", 10, 500, tag_value_count=5, compare="all")
    with connection.cursor() as cursor:
        # The default cache of 2 MB spills the transaction to the WAL. The measured processes keep that default.
        cursor.execute("PRAGMA cache_size=-1000000")
    add_votes(study, vote_count)
    connection.close()
    return study


def compare_fetching(vote_counts: list[int], repeat_count: int) -> None:
    slugs = {vote_count: create_voted_study(vote_count).slug for vote_count in (WARM_UP_VOTE_COUNT, *vote_counts)}

    def measure_fetch(vote_count: int) -> Usage:
        return measure_process(sys.executable, "-c", FETCH_SCRIPT, slugs[vote_count], vote_count)

    # Each web process has a pool of its own, so a second one would start another at an arbitrary request.
    with patch.dict(os.environ, EVOLGAN_WEB_PROCESSES="1"), run_api_server():
        cold, warm = measure_fetch(WARM_UP_VOTE_COUNT), measure_fetch(WARM_UP_VOTE_COUNT)
        print(
            f"Starting the pool process, once: {cold.wall_seconds - warm.wall_seconds:.1f} s. "
            f"The server then has {warm.peak_bytes / 1e6:.0f} MB"
        )
        for vote_count in vote_counts * repeat_count:
            print(f"{vote_count:,} simulated votes")
            output_path = DATA_DIRECTORY / "votes.csv"
            baseline = measure_process(sys.executable, "-c", EXPORT_SCRIPT, slugs[vote_count], output_path)
            client = measure_fetch(vote_count)
            print_comparison("local votes.csv", baseline, client, MAX_FETCH_RATIO)
            print(
                f"  server's peak: {(client.peak_bytes - warm.peak_bytes) / 1e6:.0f} MB more, and "
                f"{(client.first_half_peak_bytes - warm.peak_bytes) / 1e6:.0f} MB more in the first half (target: flat)"
            )


def write_images(photos: list[Image.Image], output_directory: Path, image_count: int, size: int) -> int:
    """Return the total size in bytes. Identical images would be uploaded and stored once, so each is distinct."""
    rng, byte_count = np.random.default_rng(), 0
    for index, photo in zip(range(image_count), cycle(photos)):
        left, top = rng.integers(photo.width - size, size=2).tolist()
        image = photo.crop((left, top, left + size, top + size))
        image.paste(Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)))
        image.save(file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
        scene_index, condition_index = divmod(index, len(CONDITIONS))
        (directory := output_directory / CONDITIONS[condition_index]).mkdir(parents=True, exist_ok=True)
        byte_count += (directory / f"img{scene_index}.jpg").write_bytes(file.getvalue())
    return byte_count


@contextmanager
def create_study_file(photos: list[Image.Image], image_count: int, size: int) -> Iterator[Path]:
    directory = DATA_DIRECTORY / "source"
    byte_count = write_images(photos, directory / "renders", image_count, size)
    print(f"{image_count:,} images of {size} px, {byte_count / 1e6:,.0f} MB", flush=True)
    (directory / "study.toml").write_text(
        f'slug = "s{time.time_ns()}"\ncompare = "all"\n[[images]]\nfolder = "renders"'
    )
    yield directory / "study.toml"
    shutil.rmtree(directory)


def compare_uploading(photo_directory: Path, image_count: int, size: int, repeat_count: int) -> None:
    paths = sorted(photo_directory.rglob("*.jpg"))[:100]
    photos = [ImageOps.fit(Image.open(path).convert("RGB"), (size + 64, size + 64)) for path in paths]
    # `seed` gets an installation of its own, so that neither side finds the other's images already stored.
    seed_directory = DATA_DIRECTORY / "seed"
    measure_process(*COMMAND, "study", "list", EVOLGAN_DATA_DIR=seed_directory)
    for _ in range(repeat_count):
        with create_study_file(photos, image_count, size) as study_file:
            baseline = measure_process(*COMMAND, "seed", study_file, EVOLGAN_DATA_DIR=seed_directory)
            previous_count = Stimulus.objects.count()
            client = measure_process(sys.executable, "-c", UPLOAD_SCRIPT, study_file)
            assert Stimulus.objects.count() - previous_count == image_count
        print_comparison("seed", baseline, client, MAX_UPLOAD_RATIO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="PHOTOS")
    parser.add_argument("--votes", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--images", type=int, nargs="*", default=[10_000])
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    if options.votes:
        compare_fetching(sorted(set(options.votes) - {WARM_UP_VOTE_COUNT}), options.repeats)
    if options.images:
        with run_api_server(), run_worker():
            while Worker.objects.none_alive():
                time.sleep(0.2)
            for image_count in options.images:
                compare_uploading(options.directory, image_count, options.size, options.repeats)


if __name__ == "__main__":
    main()
