import json
from urllib.parse import quote

from evolgan_core.errors import UserError
from raters.models import Vote
from tests.fuzz.harness import run_fuzz_cases
from tests.fuzz.mutations import TEXTS, mutate_bytes, mutate_values
from tests.fuzz.study_checks import roll_back_on_success
from tests.raters.helpers import TWO_CRITERIA, get_stored_choices
from tests.support.rater_client import RaterClient, post_enrolment
from tests.support.transfers import POPULATED_STUDY_OPTIONS

CONTENT_TYPES = ["application/json"] * 6 + ["", "text/plain; charset=x", "multipart/form-data; boundary=", "a; b"]


def test_mutated_vote_is_stored_unaltered_or_rejected(make_study):
    rater_client = RaterClient(make_study(criteria=TWO_CRITERIA))
    token = rater_client.get_trial_tokens()[0]
    payload = {
        "trial": token,
        "choices": ["left", "right"],
        "ms": 900,
        "width": 800,
        "height": 600,
        "scale": 1.5,
        "layout": "stacked",
    }

    def post_mutated_vote(rng):
        url, content = rater_client.url, json.dumps(mutate_values(rng, payload)).encode()
        if (draw := rng.random()) < 0.3:
            content = mutate_bytes(rng, json.dumps(payload).encode())
        elif draw < 0.4:
            url = f"/r/{quote(rng.choice(TEXTS), safe='')}/"
        with roll_back_on_success():
            response = rater_client.client.generic(
                "POST", url + "vote", content, CONTENT_TYPE=rng.choice(CONTENT_TYPES)
            )
            if response.status_code in (400, 403, 404):
                raise UserError(response.reason_phrase)
            assert (response.status_code, url) == (200, rater_client.url)
            assert Vote.objects.get().trial.token == token
            assert get_stored_choices() == [
                dict(zip(("quality", "alignment"), json.loads(content)["choices"], strict=True))
            ]

    run_fuzz_cases(500, post_mutated_vote, Vote.objects.count)


def test_mutated_entry_form_enrols_at_most_one_rater(make_study):
    recruitment = POPULATED_STUDY_OPTIONS["recruitment"] | {"enrolments_per_address": 10**9}
    study = make_study(**POPULATED_STUDY_OPTIONS | {"recruitment": recruitment})
    form = {"consent": study.spec.rating.consent_version, "q_job": "painter", "ticket": "0" * 32, "id": "someone"}

    def post_mutated_form(rng):
        fields = mutate_values(rng, form, TEXTS)
        with roll_back_on_success():
            response = post_enrolment(study, f"?id={quote(fields.pop('id', ''))}", **fields)
            assert response.status_code < 500
            if response.status_code != 302:
                raise UserError(response.reason_phrase)
            assert study.raters.get().get_absolute_url() == response.url

    run_fuzz_cases(60, post_mutated_form, study.raters.count)
