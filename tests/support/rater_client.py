"""A simulated rater who calls the real endpoints without a browser, and helpers for reading responses."""

import csv
import io

from django.test import Client

from raters.models import Rater
from tests.support.images import identify_image


def post_enrolment(study, query="", address="127.0.0.1", **form):
    return Client(REMOTE_ADDR=address).post(f"/s/{study.key}/{query}", form)


class RaterClient:
    def __init__(self, study, query="", **form):
        response = post_enrolment(study, query, **form)
        assert response.status_code == 302, response.text
        self.client, self.url = Client(), response.url
        self.criterion_count = study.criteria.count()

    @property
    def rater(self):
        return Rater.objects.get(token=self.url.split("/")[2])

    def get_progress(self):
        return self.client.post(self.url + "upcoming").json()

    def get_trial_tokens(self):
        return [trial["token"] for trial in self.get_progress()["trials"]]

    def post_vote(self, trial_token, choice="left", **measurements):
        """`choice` is a list in asking order, or one choice for every criterion."""
        choices = choice if isinstance(choice, list) else [choice] * self.criterion_count
        payload = {"trial": trial_token, "choices": choices, **measurements}
        return self.client.post(self.url + "vote", payload, "application/json")

    def fetch_image(self, trial_token, side):
        return self.client.get(f"{self.url}{trial_token}/{side}.png")

    def get_trial_images(self, trial_token):
        """Return the (condition, scene) of the left and the right image. A degraded image gives None."""
        return [identify_image(self.fetch_image(trial_token, side).content) for side in ("left", "right")]

    def answer_trials(self, count=None, choose=lambda trial_token: "left"):
        """Vote on the next `count` trials, or on all of them, and return the progress."""
        for token in self.get_trial_tokens()[:count]:
            assert self.post_vote(token, choose(token), ms=1500).status_code == 200
        return self.get_progress()

    def get_page_html(self):
        return self.client.get(self.url).text


def read_body(response):
    return b"".join(response.streaming_content) if response.streaming else response.content


def parse_csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
