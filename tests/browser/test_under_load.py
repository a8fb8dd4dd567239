import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest

from raters.models import Vote
from studies.models import Pair
from tests.support.processes import BackgroundProcess, wait_until


@pytest.mark.django_db(transaction=True)
def test_fifty_raters_vote_without_errors_during_seeding_and_generation(server, make_study, make_evolgan_study):
    study = make_study(scenes=20, ratings_per_pair=50)
    make_evolgan_study(budgets=[2], seeds=400)
    ready_pairs = Pair.objects.filter(wave__study__slug="evolved", state="ready")

    def post_request(url, data=b""):
        with urlopen(url, data, timeout=60) as response:
            return response.url, response.read()

    def simulate_rater(_):
        url, _ = post_request(f"{server.url}/s/{study.key}/")
        for trial in json.loads(post_request(url + "upcoming")[1])["trials"]:
            post_request(url + "vote", json.dumps({"trial": trial["token"], "choice": "left"}).encode())

    with BackgroundProcess("worker", EVOLGAN_WORKER_NICENESS=10), ThreadPoolExecutor(50) as pool:
        initial_count = wait_until(ready_pairs.count, 120)
        results = pool.map(simulate_rater, range(50))
        make_evolgan_study(slug="large", budgets=[2, 3], seeds=3000)
        list(results)
        wait_until(lambda: ready_pairs.count() > initial_count)

    assert Vote.objects.count() == 1000
