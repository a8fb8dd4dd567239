"""Simulated raters. Like the rating page, they retry each request until it succeeds."""

import json
import random
import secrets
import threading
import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import urlopen

from tests.support.images import decode_pixels

RATER_COUNT = 5
THINK_TIME_SECONDS = 0.2


class RaterSimulator:
    def __init__(self, entry_url):
        self.entry_url, self.rater_tokens, self.errors, self.retry_count = entry_url, set(), [], 0
        # The choice of each acknowledged vote, by trial token.
        self.acknowledged_votes = {}
        self.stop_requested = threading.Event()
        self.threads = [
            threading.Thread(target=self._run_rater, args=[seed], daemon=True) for seed in range(RATER_COUNT)
        ]
        for thread in self.threads:
            thread.start()

    def stop(self):
        self.stop_requested.set()
        for thread in self.threads:
            thread.join(60)
            assert not thread.is_alive(), "A rater's request did not succeed within 60 s."

    def _fetch_with_retry(self, url, data=None):
        while True:
            try:
                with urlopen(url, data, timeout=15) as response:
                    return response.url, response.read()
            except (OSError, HTTPException) as error:
                if isinstance(error, HTTPError) and error.code != 503:
                    self.errors.append(f"{error.code} for {url}")
                self.retry_count += 1
                time.sleep(0.25)

    def _run_rater(self, seed):
        rng = random.Random(seed)
        try:
            while not self.stop_requested.wait(THINK_TIME_SECONDS):
                rater_url, _ = self._fetch_with_retry(self.entry_url, f"ticket={secrets.token_hex(16)}".encode())
                if "/r/" in rater_url:
                    self.rater_tokens.add(rater_url.split("/")[-2])
                    self._answer_block(rater_url, rng)
        except Exception as error:
            self.errors.append(repr(error))

    def _answer_block(self, rater_url, rng):
        while not (progress := json.loads(self._fetch_with_retry(rater_url + "upcoming", b"")[1]))["done"]:
            for token in (trial["token"] for trial in progress["trials"]):
                assert token not in self.acknowledged_votes, "A trial was offered after its vote was acknowledged."
                for side in ("left", "right"):
                    decode_pixels(self._fetch_with_retry(f"{rater_url}{token}/{side}.png")[1])
                choice = rng.choice(["left", "right"])
                payload = json.dumps({"trial": token, "choice": choice}).encode()
                assert json.loads(self._fetch_with_retry(rater_url + "vote", payload)[1])["stored"]
                self.acknowledged_votes[token] = choice
                if self.stop_requested.wait(THINK_TIME_SECONDS):
                    return
            if self.stop_requested.wait(THINK_TIME_SECONDS):
                return
