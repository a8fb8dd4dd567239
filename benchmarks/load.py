"""Simulated raters on the real endpoints, while a worker generates and a researcher exports.

python -m benchmarks.load [arrivals | enrolled] [--raters 1000] [--seconds 300] [--arrival 0] [--checks 0]
python -m benchmarks.scaled_out [--no-bucket] load [THE SAME OPTIONS]

arrivals: a newcomer replaces each rater after 40 votes. The initial raters are spread evenly over their blocks, so
1,000 raters have 8.3 arrivals a second from the start. With --arrival, the run starts with no rater instead.
enrolled: the initial raters' blocks outlast the run, so there are no arrivals.
"""

import argparse
import asyncio
import gc
import json
import random
import resource
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from itertools import zip_longest
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import psutil
from django.contrib.auth import get_user_model
from django.core.files.storage import default_storage
from django.core.management.color import no_style
from django.db import connection, transaction
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from benchmarks.http_client import HttpConnection, Response, open_connection
from benchmarks.installation import DATA_DIRECTORY, run_server, run_worker
from benchmarks.simulated import add_votes, create_study
from benchmarks.voting import VOTE_METADATA

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from raters.enrolment import RaterIdentity, enrol_rater
from raters.models import CriterionChoice, Trial, Vote
from studies.images.storage import DEGRADED_DIRECTORY
from studies.models import Pair, Study, new_token
from studies.spec.toml import parse_spec

VOTE_SECONDS, EXPORT_PAUSE_SECONDS = 3, 10
INITIAL_VOTE_COUNT, IMAGE_SIZE = 100_000, 256
BLOCK_SIZES = {"arrivals": 40, "enrolled": 120}
# A rater's URL path, and the tokens of their unanswered trials.
type Enrolment = tuple[str, list[str]]


class LoadGenerator:
    def __init__(self, site_url: str, entry_path: str, check_count: int) -> None:
        self.site_url, self.entry_path, self.check_count, self.end_time = site_url, entry_path, check_count, 0.0
        self.latencies: dict[str, list[float]] = defaultdict(list)
        self.error_counts: Counter[str] = Counter()

    @property
    def is_running(self) -> bool:
        return time.perf_counter() < self.end_time

    async def send_request(
        self, http_connection: HttpConnection, kind: str, method: str, path: str, body: bytes = b"", due_time: float = 0
    ) -> Response:
        """Latency is measured from `due_time`, so that a client that falls behind does not hide a delay."""
        start_time = due_time or time.perf_counter()
        response = await http_connection.send_request(method, path, body)
        self.latencies[kind].append(time.perf_counter() - start_time)
        if response.status_code != (302 if kind == "enrolment" else 200):
            raise ConnectionError(f"{response.status_code} for {kind}")
        return response

    async def enrol_rater(self, http_connection: HttpConnection) -> Enrolment:
        await self.send_request(http_connection, "page", "GET", self.entry_path)
        rater_path = (await self.send_request(http_connection, "enrolment", "POST", self.entry_path)).headers[
            "location"
        ]
        await self.send_request(http_connection, "page", "GET", rater_path)
        if self.check_count:
            await asyncio.to_thread(delete_degraded_copies, self.check_count)
        progress = json.loads((await self.send_request(http_connection, "page", "POST", rater_path + "upcoming")).body)
        return rater_path, [trial["token"] for trial in progress["trials"]]

    async def simulate_rater(self, rng: random.Random, arrival_seconds: float, enrolment: Enrolment | None) -> None:
        """A rater who finishes a block is replaced by a new one. Nothing is retried: any failure counts."""
        await asyncio.sleep(rng.uniform(0, arrival_seconds or VOTE_SECONDS))
        while self.is_running:
            try:
                with ExitStack() as stack:
                    # A browser fetches the two images in parallel, so each rater has two connections.
                    http_connections = []
                    for _ in range(2):
                        http_connections.append(await open_connection(urlsplit(self.site_url).port))
                        stack.enter_context(closing(http_connections[-1].transport))
                    await self.answer_trials(
                        http_connections, rng, *(enrolment or await self.enrol_rater(http_connections[0]))
                    )
            except OSError as error:
                self.error_counts[repr(error)] += 1
                await asyncio.sleep(VOTE_SECONDS)
            enrolment = None

    async def answer_trials(
        self, http_connections: list[HttpConnection], rng: random.Random, rater_path: str, tokens: list[str]
    ) -> None:
        due_time = time.perf_counter()
        for token in tokens:
            await asyncio.gather(
                *(
                    self.send_request(http_connection, "image", "GET", f"{rater_path}{token}/{side}.png")
                    for http_connection, side in zip(http_connections, ("left", "right"), strict=True)
                )
            )
            due_time += VOTE_SECONDS * rng.uniform(0.5, 1.5)
            await asyncio.sleep(due_time - time.perf_counter())
            if not self.is_running:
                return
            body = json.dumps({"trial": token, "choices": ["left"], **VOTE_METADATA}).encode()
            await self.send_request(http_connections[0], "vote", "POST", rater_path + "vote", body, due_time)
        await self.send_request(http_connections[0], "page", "POST", rater_path + "upcoming")
        await self.send_request(http_connections[0], "page", "GET", rater_path)

    async def simulate_researcher(self, path: str, cookies: dict[str, str]) -> None:
        while self.is_running:
            start_time = time.perf_counter()
            try:
                async with (
                    aiohttp.ClientSession(cookies=cookies) as session,
                    session.get(self.site_url + path, allow_redirects=False) as response,
                ):
                    await response.read()
                self.latencies["export"].append(time.perf_counter() - start_time)
                if response.status != 200:
                    raise aiohttp.ClientError(f"{response.status} for export")
            except (aiohttp.ClientError, TimeoutError) as error:
                self.error_counts[repr(error)] += 1
            await asyncio.sleep(min(EXPORT_PAUSE_SECONDS, self.end_time - time.perf_counter()))


def delete_degraded_copies(count: int) -> None:
    """The simulated pairs share a few images. With distinct ones, each of a newcomer's checks would need a new copy."""
    with suppress(FileNotFoundError):
        names = [name for name in default_storage.listdir(DEGRADED_DIRECTORY)[1] if not name.startswith(".")]
        for name in random.sample(names, min(count, len(names))):
            default_storage.delete(f"{DEGRADED_DIRECTORY}/{name}")


@transaction.atomic
def enrol_initial_raters(study: Study, rater_count: int, is_staggered: bool) -> list[Enrolment]:
    """If `is_staggered`, store simulated votes on a different number of each rater's first trials."""
    raters = [enrol_rater(study, RaterIdentity(new_token()), {}) for _ in range(rater_count)]
    trials_by_rater = defaultdict(list)
    trials = Trial.objects.filter(block__study=study, block__state="live").order_by("position")
    for rater_id, trial_id, token in trials.values_list("block__rater", "pk", "token"):
        trials_by_rater[rater_id].append((trial_id, token))
    enrolments, votes, now, criterion = [], [], timezone.now(), study.criteria.get()
    for index, rater in enumerate(raters):
        trial_ids, tokens = zip(*trials_by_rater[rater.pk], strict=True)
        vote_count = index % len(tokens) if is_staggered else 0
        votes += [Vote(trial_id=trial_id, cast_at=now) for trial_id in trial_ids[:vote_count]]
        enrolments.append((rater.get_absolute_url(), list(tokens[vote_count:])))
    Vote.objects.bulk_create(votes)
    CriterionChoice.objects.bulk_create(
        CriterionChoice(vote=vote, criterion=criterion, choice="left") for vote in votes
    )
    return enrolments


def get_cpu_seconds() -> Counter[str]:
    cpu_seconds = Counter({"load client": time.process_time(), "whole machine": -psutil.cpu_times().idle})
    cpu_seconds["whole machine"] += sum(psutil.cpu_times())
    for child in psutil.Process().children(recursive=True):
        cpu_seconds["worker" if "worker" in child.cmdline() else "web server"] += sum(child.cpu_times()[:4])
    return cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", nargs="?", choices=BLOCK_SIZES, default="arrivals")
    parser.add_argument("--raters", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=300, help="once all have arrived")
    parser.add_argument("--arrival", type=int, default=0, help="spread their arrival over these seconds, on the clock")
    parser.add_argument("--block", type=int, help="counted trials before a rater is replaced by a new one")
    parser.add_argument("--checks", type=int, default=0, help="attention checks in each block")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (10_240, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    keys = {"trials_per_rater": arguments.block or BLOCK_SIZES[arguments.case], "rating": {"checks": arguments.checks}}
    study = create_study("rated", 7, 2000, IMAGE_SIZE, ratings_per_pair=100, **keys)
    add_votes(study, INITIAL_VOTE_COUNT)
    # add_votes sets its own ids, which does not advance PostgreSQL's sequences.
    connection.ops.execute_sql_flush(connection.ops.sequence_reset_sql(no_style(), [Trial, Vote]))
    enrolments = enrol_initial_raters(study, 0 if arguments.arrival else arguments.raters, arguments.case == "arrivals")
    initial_vote_count = Vote.objects.count()
    block = {"dataset": "flowers", "budgets": [4], "alphas": [0, 1], "seeds": 5000}
    seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": "next", "evolgan": [block]}), DATA_DIRECTORY)
    ready_pairs = Pair.objects.filter(state="ready", wave__study__slug="next")
    admin_client = Client()
    admin_client.force_login(get_user_model().objects.create_superuser("researcher"))

    async def run_clients(generator: LoadGenerator, enrolments: list[Enrolment]) -> None:
        generator.end_time = time.perf_counter() + arguments.arrival + arguments.seconds
        indexed_enrolments = zip_longest(range(arguments.raters), enrolments)
        raters = (
            generator.simulate_rater(random.Random(index), arguments.arrival, enrolment)
            for index, enrolment in indexed_enrolments
        )
        cookies = {name: cookie.value for name, cookie in admin_client.cookies.items()}
        await asyncio.gather(
            generator.simulate_researcher(reverse("download", args=[study.slug, "record.zip"]), cookies), *raters
        )

    with run_server() as site_url, run_worker():
        generator = LoadGenerator(site_url, f"/s/{study.key}/", arguments.checks)
        while not (initial_pair_count := ready_pairs.count()):
            time.sleep(0.5)
        gc.freeze()
        start_time, cpu_seconds = time.perf_counter(), get_cpu_seconds()
        asyncio.run(run_clients(generator, enrolments))
        cpu_seconds, elapsed = get_cpu_seconds() - cpu_seconds, time.perf_counter() - start_time

    print(f"{arguments.raters:,} raters for {arguments.seconds} s on {connection.display_name}.")
    print(f"Errors: {dict(generator.error_counts) or 'none'}.")
    enrolment_count = len(generator.latencies.get("enrolment", []))
    print(f"Arrivals a second: {enrolment_count / (arguments.arrival + arguments.seconds):.1f}.")
    stored_vote_count = Vote.objects.count() - initial_vote_count
    print(f"Votes acknowledged: {len(generator.latencies['vote']):,}; stored: {stored_vote_count:,}.")
    print(f"Pairs generated meanwhile: {ready_pairs.count() - initial_pair_count:,}.")
    for kind, latencies in generator.latencies.items():
        median, p99, slowest = 1000 * np.percentile(latencies, [50, 99, 100])
        print(f"{kind}: {len(latencies):,}, median {median:.1f} ms, p99 {p99:.1f} ms, slowest {slowest:.0f} ms")
    print("Cores in use:", ", ".join(f"{name} {seconds / elapsed:.2f}" for name, seconds in cpu_seconds.items()))


if __name__ == "__main__":
    main()
