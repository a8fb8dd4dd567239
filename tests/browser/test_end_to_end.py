import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from raters.models import Trial
from studies.images.storage import compute_image_digest
from studies.models import Stimulus, Study
from tests.support.images import decode_pixels
from tests.support.jpegs import get_headers
from tests.support.processes import run_command
from tests.support.rater_client import parse_csv_rows

STUDY_FILE = """
slug = "secret-hypothesis"
title = "Does evolution help?"
trials_per_rater = 8

[rating]
checks = 1
repeats = 1

[[evolgan]]
dataset = "flowers"
budgets = [{budget}]
alphas = [1, inf]
seeds = 9
"""


def make_thumbnail(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB").resize((32, 32), Image.Resampling.BOX), float)


def seed_with_worker(directory, budget):
    (directory / "study.toml").write_text(STUDY_FILE.format(budget=budget))
    result = run_command("seed", directory / "study.toml", "--wait", "--open")
    assert result.returncode == 0, result.stderr
    assert [line for line in result.stderr.splitlines() if "pairs" not in line] == []
    assert "worker:" not in result.stdout
    return Study.objects.get()


def test_exported_winner_is_the_image_that_was_clicked(rating_page, admin_user, tmp_path):
    study = seed_with_worker(tmp_path, budget=6)
    rating_page.start_study(study)
    clicks = []
    for number in range(1, 11):
        rating_page.wait_until_ready(number)
        side = "left" if number % 3 else "right"
        other_side = "right" if number % 3 else "left"
        boxes = {name: rating_page.page.locator(f"#{name}").bounding_box() for name in (side, other_side)}
        assert (boxes[side]["x"] < boxes[other_side]["x"]) == (side == "left")
        clicks.append((side, make_thumbnail(rating_page.page.screenshot(clip=boxes[side]))))
        rating_page.page.mouse.click(boxes[side]["x"] + 50, boxes[side]["y"] + 50)
    rating_page.expect_finished()

    rating_page.sign_in()
    rating_page.page.get_by_role("link", name="Results").click()
    table = rating_page.page.locator("#baseline").inner_text()
    rating_page.page.get_by_role("link", name="Export").click()
    with rating_page.page.expect_download() as download:
        rating_page.page.get_by_role("link", name="votes.csv").click()
    content = Path(download.value.path()).read_bytes()
    assert run_command("export", study.slug, "--out", tmp_path / "out", "--pictures").returncode == 0

    assert content == (tmp_path / "out/votes.csv").read_bytes()
    files = {
        (row["scene"], row["condition"]): row["file"]
        for row in parse_csv_rows((tmp_path / "out/stimuli.csv").read_bytes())
    }
    votes = parse_csv_rows(content)
    assert len(votes) == 8
    for vote in votes:
        side, screenshot = clicks[int(vote["position"]) - 1]
        distances = {
            key: np.abs(make_thumbnail((tmp_path / "out" / file).read_bytes()) - screenshot).mean()
            for key, file in files.items()
        }
        assert vote["winner"] == vote[side]
        assert distances[vote["scene"], vote["winner"]] == min(distances.values()) < 8
    wins = Counter(vote["winner"] for vote in votes)
    for alpha, symbol in (("1", "1"), ("inf", "∞")):
        preference = wins[f"flowers/realism/b6/a{alpha}"] / 4
        standard_error = (preference * (1 - preference) / 3) ** 0.5
        assert f"{symbol}\t{100 * preference:.2f} ± {100 * standard_error:.2f}% (4 ratings)" in table


def test_no_response_to_a_rater_reveals_a_condition(rating_page, tmp_path):
    study = seed_with_worker(tmp_path, budget=3)
    received_texts, images = [], {}

    def record_response(route):
        response = route.fetch(max_redirects=0)
        received_texts.append(f"{route.request.url} {response.headers}")
        if route.request.url.endswith(".png"):
            images[route.request.url] = (response.headers, response.body())
        else:
            received_texts.append(response.text())
        route.fulfill(response=response)

    rating_page.page.route("**/*", record_response)
    rating_page.start_study(study)
    for number in range(1, 11):
        rating_page.wait_until_ready(number)
        received_texts += [rating_page.page.content(), rating_page.page.evaluate("JSON.stringify(localStorage)")]
        rating_page.choose_side()
    rating_page.expect_finished()

    stimuli = list(Stimulus.objects.all())
    forbidden_terms = [
        *(
            "flowers",
            "realism",
            "evolgan",
            "evolved",
            "baseline",
            "budget",
            "alpha",
            "degraded",
            "stimul",
            "condition=",
        ),
        *(study.slug, study.title, "pictures/", '"kind"', '"check"', '"repeat"'),
        *(stimulus.digest[:10] for stimulus in stimuli),
        *(str(stimulus.score)[:8] for stimulus in stimuli),
    ]
    all_text = "\n".join(received_texts).lower()
    assert "rate.js" in all_text
    assert [term for term in forbidden_terms if term.lower() in all_text] == []
    assert rating_page.page.context.cookies() == []

    tokens = set(Trial.objects.values_list("token", flat=True))
    assert {re.fullmatch(r".*/r/\w{32}/(\w{32})/(left|right)\.png", url)[1] for url in images} == tokens
    assert len(images) == 20
    # Compare pixels, because the intact image of the check may be padded.
    digests = {stimulus.digest for stimulus in stimuli}
    assert sum(compute_image_digest(decode_pixels(content)) in digests for _, content in images.values()) == 19
    variable_headers = ("date", "content-length")
    header_sets = {
        tuple((name, value) for name, value in headers.items() if name not in variable_headers)
        for headers, _ in images.values()
    }
    assert len(header_sets) == 1
    assert len({get_headers(content) for _, content in images.values()}) == 1
