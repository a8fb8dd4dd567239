"""Votes per second through the real endpoints, beside oTree, and how the costs grow with the study.

python -m benchmarks.voting [--otree SCRIPT | --growth | --criteria | --sparse]

SCRIPT runs oTree under the same load, and prints a line of JSON for each of its modes.
"""

import argparse
import asyncio
import json
import subprocess
import time

import aiohttp
import numpy as np

from benchmarks.installation import run_server
from benchmarks.simulated import add_votes, create_study

from raters.models import CriterionChoice, Vote

RATER_COUNT, DURATION_SECONDS = 20, 15
# The number of bursts, and each rater's votes in one.
BURST_COUNT, BURST_VOTE_COUNT = 20, 15
VOTE_METADATA = {"ms": 1500, "width": 1440, "height": 900, "scale": 2, "layout": "side-by-side"}


async def enrol_rater(session: aiohttp.ClientSession, entry_url: str) -> tuple[str, list[str]]:
    async with session.post(entry_url, allow_redirects=False) as response:
        rater_url = str(response.url.origin()) + response.headers["Location"]
    async with session.post(rater_url + "upcoming") as response:
        return rater_url, [trial["token"] for trial in (await response.json())["trials"]]


async def post_vote(session: aiohttp.ClientSession, rater_url: str, trial_token: str, criterion_count: int = 1) -> None:
    payload = {"trial": trial_token, "choices": ["left"] * criterion_count, **VOTE_METADATA}
    async with session.post(rater_url + "vote", json=payload) as response:
        assert (await response.json())["stored"]


async def run_vote_load(
    entry_url: str, rater_count: int = RATER_COUNT, seconds: float = DURATION_SECONDS
) -> tuple[float, np.ndarray]:
    """A cycle ends when the vote is stored and the next pair is known, so a block's last includes a new enrolment."""
    latencies: list[float] = []

    async def post_votes(session: aiohttp.ClientSession, rater_url: str, trial_tokens: list[str]) -> None:
        while (start_time := time.perf_counter()) - load_start_time < seconds:
            await post_vote(session, rater_url, trial_tokens.pop(0))
            if not trial_tokens:
                rater_url, trial_tokens = await enrol_rater(session, entry_url)
            latencies.append(time.perf_counter() - start_time)

    async with aiohttp.ClientSession() as session:
        enrolments = [await enrol_rater(session, entry_url) for _ in range(rater_count)]
        load_start_time = time.perf_counter()
        await asyncio.gather(*(post_votes(session, *rater) for rater in enrolments))
    return len(latencies) / (time.perf_counter() - load_start_time), 1000 * np.array(latencies)


async def measure_enrolment_ms(entry_url: str) -> float:
    durations = []
    async with aiohttp.ClientSession() as session:
        for _ in range(60):
            start_time = time.perf_counter()
            await enrol_rater(session, entry_url)
            durations.append(time.perf_counter() - start_time)
    return 1000 * float(np.median(durations))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--otree", metavar="SCRIPT")
    parser.add_argument("--growth", action="store_true", help="time a vote among 10,000 and 1,000,000 instead")
    parser.add_argument("--criteria", action="store_true", help="compare the rates with 1, 2 and 8 criteria instead")
    parser.add_argument("--sparse", action="store_true", help="time enrolment in a sparse design instead")
    arguments, peer = parser.parse_args(), None
    if arguments.growth:
        return measure_growth()
    if arguments.criteria:
        return compare_criterion_counts()
    if arguments.sparse:
        return measure_sparse_enrolment()
    if script := arguments.otree:
        lines = subprocess.run([script], capture_output=True, text=True, check=True).stdout.splitlines()
        peer = max((json.loads(line) for line in lines if line.startswith("{")), key=lambda mode: mode["votes_per_s"])
        print(f"oTree, {peer['mode']}: {peer['votes_per_s']} votes/s, p95 {peer['p95_ms']} ms")

    with run_server() as site_url:
        for block_size, name in (
            (5000, "joined before the clock starts, as in oTree's run"),
            (40, "enrolling again every 40 votes"),
        ):
            study = create_study(f"block{block_size}", 7, 5000, trials_per_rater=block_size, ratings_per_pair=100)
            initial_vote_count = Vote.objects.count()
            rate, latencies = asyncio.run(run_vote_load(f"{site_url}/s/{study.key}/"))
            assert Vote.objects.count() - initial_vote_count == len(latencies)
            p95 = np.percentile(latencies, 95)
            ratios = (
                f" ({rate / peer['votes_per_s']:.1f}× the votes, {p95 / peer['p95_ms']:.2f}× the p95)" if peer else ""
            )
            print(f"Ours, {name}: {rate:.0f} votes/s, p95 {p95:.0f} ms{ratios}")

        for pair_count in (1_000, 100_000):
            study = create_study(f"pairs{pair_count}", 5, pair_count // 4)
            enrolment_ms = asyncio.run(measure_enrolment_ms(f"{site_url}/s/{study.key}/"))
            print(f"Enrolment with {pair_count:,} pairs: {enrolment_ms:.1f} ms")


async def measure_burst_rates(entry_urls: dict[int, str]) -> dict[int, list[float]]:
    """Return the votes/s of each burst by criterion count. Bursts alternate, so that other load affects all alike."""

    async def post_burst(criterion_count: int, rater_url: str, trial_tokens: list[str]) -> None:
        for _ in range(BURST_VOTE_COUNT):
            await post_vote(session, rater_url, trial_tokens.pop(0), criterion_count)

    rates: dict[int, list[float]] = {count: [] for count in entry_urls}
    async with aiohttp.ClientSession() as session:
        raters = {
            count: [await enrol_rater(session, url) for _ in range(RATER_COUNT)] for count, url in entry_urls.items()
        }
        for _ in range(BURST_COUNT):
            for count in entry_urls:
                start_time = time.perf_counter()
                await asyncio.gather(*(post_burst(count, *rater) for rater in raters[count]))
                rates[count].append(RATER_COUNT * BURST_VOTE_COUNT / (time.perf_counter() - start_time))
    return rates


def compare_criterion_counts() -> None:
    trial_count = BURST_COUNT * BURST_VOTE_COUNT
    keys = {"trials_per_rater": trial_count, "ratings_per_pair": RATER_COUNT}
    studies = {count: create_study(f"criteria{count}", 3, 1000, criterion_count=count, **keys) for count in (1, 2, 8)}
    with run_server() as site_url:
        entry_urls = {count: f"{site_url}/s/{study.key}/" for count, study in studies.items()}
        rates = asyncio.run(measure_burst_rates(entry_urls))
    assert CriterionChoice.objects.count() == sum(studies) * RATER_COUNT * trial_count
    for count, values in rates.items():
        low, median, high = np.percentile(np.divide(values, rates[1]), [25, 50, 75])
        print(
            f"{count} criteria: {np.median(values):.0f} votes/s, "
            f"{median:.0%} of the single-criterion rate (quartiles {low:.0%} to {high:.0%})"
        )


def measure_sparse_enrolment() -> None:
    studies = {
        "1,000 pairs in 4 comparisons": create_study("dense", 5, 250),
        "6,000 pairs in 378 comparisons": create_study("sparse", 28, 197, compare="all", vote_budget=6000),
    }
    with run_server() as site_url:
        for name, study in studies.items():
            print(f"Enrolment with {name}: {asyncio.run(measure_enrolment_ms(f'{site_url}/s/{study.key}/')):.1f} ms")


def measure_growth() -> None:
    with run_server() as site_url:
        study = create_study("growing", 5, 25_000, trials_per_rater=5000, ratings_per_pair=100)
        for total_vote_count in (10_000, 1_000_000):
            add_votes(study, (total_vote_count - Vote.objects.count()) // 40 * 40)
            _, latencies = asyncio.run(run_vote_load(f"{site_url}/s/{study.key}/", rater_count=1, seconds=1.5))
            print(f"One vote with {total_vote_count:,} stored: {np.median(latencies):.2f} ms")


if __name__ == "__main__":
    main()
