"""`analyze` beside evalica's bootstrap, and the results page and the export, on simulated votes over 50 conditions.

python -m benchmarks.analysis
python -m benchmarks.analysis --criteria    the cost of two criteria and ten tags, over 30 conditions
"""

import argparse
import asyncio
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import evalica
import numpy as np
import pandas as pd
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.test import Client

from benchmarks.installation import COMMAND, DATA_DIRECTORY, run_server
from benchmarks.measurement import measure_command, measure_seconds
from benchmarks.simulated import add_votes, create_study
from benchmarks.voting import run_vote_load

from analytics.document import render_section_html
from analytics.results import compute_study_results
from evolgan_core.db.snapshot import open_snapshot
from studies.models import Study

CONDITION_COUNT, RESAMPLE_COUNT, PEER_RESAMPLE_COUNT = 50, 1000, 10
VOTE_COUNTS = (100_000, 1_000_000)
LEADERBOARD_CONDITION_COUNT, TAG_COUNT = 30, 10


def estimate_evalica_seconds(votes: pd.DataFrame) -> float:
    """Extrapolate to RESAMPLE_COUNT from two short runs, so that the fixed costs are counted once."""
    winners = [evalica.Winner.X if won else evalica.Winner.Y for won in votes.winner == votes.left]

    def time_bootstrap(resample_count: int) -> float:
        options = {"n_resamples": resample_count, "bootstrap_method": "percentile", "random_state": 0}
        return measure_seconds(
            lambda: evalica.bootstrap(evalica.bradley_terry, votes.left, votes.right, winners, **options)
        )

    short_seconds, long_seconds = time_bootstrap(2), time_bootstrap(2 + PEER_RESAMPLE_COUNT)
    return short_seconds + (long_seconds - short_seconds) / PEER_RESAMPLE_COUNT * (RESAMPLE_COUNT - 2)


def measure_analysis(vote_count: int, site_url: str, cookie: str) -> None:
    study = create_study(f"votes{vote_count}", CONDITION_COUNT, vote_count // 4000, compare="all", ratings_per_pair=3)
    add_votes(study, vote_count)
    output_directory = DATA_DIRECTORY / study.slug
    print(f"\n{vote_count:,} simulated votes, {study.raters.count():,} raters, {study.scenes.count()} scenes")
    seconds, megabytes = measure_command("export", study.slug, "--out", output_directory)
    print(f"export: {seconds:.1f} s, {megabytes:.0f} MB at its peak")

    def fetch_page(path: str) -> None:
        with urlopen(
            Request(f"{site_url}/studies/{study.slug}/{path}", headers={"Cookie": cookie}), timeout=600
        ) as response:
            while response.read(2**20):
                pass

    for page in ("results/", "raters/", ""):
        print(f"page /{page}: {measure_seconds(lambda: fetch_page(page)):.2f} s")  # noqa: B023
    voting_study = create_study(f"voting{vote_count}", 2, 5000, trials_per_rater=5000, ratings_per_pair=100)
    with ThreadPoolExecutor() as pool:
        export_future = pool.submit(fetch_page, "export/record.zip")
        _, latencies_ms = asyncio.run(
            run_vote_load(f"{site_url}/s/{voting_study.key}/", rater_count=1, seconds=seconds)
        )
        export_future.result()
    median_ms, max_ms = np.percentile(latencies_ms, [50, 100])
    print(f"a vote during an export by button: median {median_ms:.0f} ms, slowest {max_ms:.0f} ms")

    votes = pd.read_csv(output_directory / "votes.csv", usecols=["rater", "scene", "left", "right", "winner"])
    votes.to_csv(output_directory / "plain.csv", index=False)
    peer_seconds = estimate_evalica_seconds(votes)
    print(f"evalica.bootstrap, votes already in memory: {peer_seconds:.1f} s")
    with (output_directory / "report.json").open("w") as sink:
        variants = {
            "analyze --json, from reading the file": lambda: call_command(
                "analyze", output_directory / "plain.csv", "--json", stdout=sink
            ),
            "the same with Python's start-up": lambda: subprocess.run(
                [*COMMAND, "analyze", output_directory / "plain.csv", "--json"], stdout=sink
            ),
            "analyze to a terminal, with start-up": lambda: subprocess.run(
                [*COMMAND, "analyze", output_directory / "plain.csv"], stdout=sink
            ),
            "analyze --json on our own export, with start-up": lambda: subprocess.run(
                [*COMMAND, "analyze", output_directory / "votes.csv", "--json"], stdout=sink
            ),
        }
        for name, action in variants.items():
            seconds = measure_seconds(action, repeat_count=3)
            print(f"{name}: {seconds:.2f} s ({peer_seconds / seconds:.0f}×)")


def measure_results_cpu_seconds(study: Study, criterion_key: str | None) -> float:
    """Return the CPU time to compute and render the results of `criterion_key`, or of every criterion."""
    start_time = time.process_time()
    with open_snapshot():
        results = compute_study_results(study, criterion_key)
    for section in results.sections.values():
        render_section_html(section, study.slug)
    return time.process_time() - start_time


def measure_criteria_and_tags(vote_count: int) -> None:
    def create_rated_study(slug: str, **keys: int) -> Study:
        study = create_study(
            f"{slug}{vote_count}", LEADERBOARD_CONDITION_COUNT, vote_count // 2000, compare="all", **keys
        )
        add_votes(study, vote_count)
        return study

    def report_ratios(name: str) -> None:
        # The variants alternate, so that a change in the machine's load affects all of them.
        variants = [(plain_study, None), (tagged_study, "criterion0"), (tagged_study, None)]
        timings = [[measure_results_cpu_seconds(*variant) for variant in variants] for _ in range(3)]
        plain_seconds, page_seconds, all_seconds = np.median(timings, axis=0)
        print(
            f"{name}: one criterion's page {page_seconds:.2f} s ({page_seconds / plain_seconds:.2f}×), "
            f"both criteria {all_seconds:.2f} s ({all_seconds / plain_seconds:.2f}×); "
            f"one criterion and no tags {plain_seconds:.2f} s"
        )

    plain_study = create_rated_study("plain")
    tagged_study = create_rated_study("tagged", criterion_count=2, tag_value_count=TAG_COUNT)
    print(f"\n{vote_count:,} simulated votes, {plain_study.scenes.count()} scenes, in CPU time")
    report_ratios(f"1 tag with {TAG_COUNT} values")
    scenes, rng = list(tagged_study.scenes.all()), np.random.default_rng(0)
    for scene in scenes:
        scene.tags = {f"tag{index}": f"value{rng.integers(TAG_COUNT)}" for index in range(TAG_COUNT)}
    tagged_study.scenes.bulk_update(scenes, ["tags"])
    report_ratios(f"{TAG_COUNT} tags with {TAG_COUNT} values each")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--criteria", action="store_true")
    if parser.parse_args().criteria:
        for vote_count in VOTE_COUNTS:
            measure_criteria_and_tags(vote_count)
        return
    with run_server() as site_url:
        client = Client()
        client.force_login(get_user_model().objects.get())
        for vote_count in VOTE_COUNTS:
            measure_analysis(vote_count, site_url, f"sessionid={client.cookies['sessionid'].value}")


if __name__ == "__main__":
    main()
