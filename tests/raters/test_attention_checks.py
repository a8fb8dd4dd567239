import numpy as np
import pytest
from django.core.files.storage import default_storage

from analytics.screening import screen_raters
from evolgan_core.files.encodings import Encoding
from evolgan_core.files.jpeg import parse_jpeg
from raters import attention_checks
from raters.administration import get_rule_failures
from raters.models import Trial
from raters.summaries import get_rater_summaries
from studies.images.source_jpegs import store_bitstream
from studies.images.storage import compute_image_digest, read_encoded_image, read_image_pixels, store_image
from tests.raters.helpers import TWO_CRITERIA
from tests.support.images import decode_pixels
from tests.support.jpegs import encode_jpeg
from tests.support.rater_client import RaterClient


def store_in_encoding(pixels, encoding):
    if encoding != Encoding.JPEG:
        return store_image(pixels, encoding).digest
    content = encode_jpeg(pixels)
    store_bitstream(digest := compute_image_digest(decode_pixels(content)), parse_jpeg(content))
    return digest


@pytest.mark.parametrize("encoding", Encoding)
@pytest.mark.parametrize("noise_level", [1, 256])
def test_check_image_lengths_differ_like_the_pairs_and_intact_pixels_are_unchanged(noise_level, encoding):
    rng = np.random.default_rng(0)
    a_pixels, b_pixels = (rng.integers(level, size=(301, 403, 3), dtype=np.uint8) for level in (noise_level, 3))
    a_digest, b_digest = (store_in_encoding(pixels, encoding) for pixels in (a_pixels, b_pixels))

    intact, degraded = attention_checks.load_check_images(a_digest, b_digest, encoding)

    assert abs(len(intact) - len(degraded)) == pytest.approx(
        abs(len(read_encoded_image(a_digest, encoding)) - len(read_encoded_image(b_digest, encoding))), abs=4
    )
    assert np.array_equal(decode_pixels(intact), read_image_pixels(a_digest))
    assert np.abs(decode_pixels(degraded).astype(int) - a_pixels).mean() > 20


def test_degraded_image_is_longer_in_half_of_pairs_even_if_one_method_compresses_better():
    rng = np.random.default_rng(0)
    digest_pairs = [
        [store_image(rng.integers(level, size=(32, 32, 3), dtype=np.uint8)).digest for level in (256, 2)]
        for _ in range(40)
    ]

    images = [attention_checks.load_check_images(*digests, Encoding.WEBP) for digests in digest_pairs]

    assert 12 <= sum(len(degraded) > len(intact) for intact, degraded in images) <= 28


def test_both_sides_of_a_check_read_the_same_files_and_compute_no_image(make_study, monkeypatch):
    rater_client = RaterClient(make_study(trials_per_rater=2, rating={"checks": 1}))
    rater_client.get_trial_tokens()
    token, opened_keys, open_file = Trial.objects.get(kind="check").token, [], default_storage.open
    monkeypatch.delattr(attention_checks, "_degrade_pixels")
    monkeypatch.setattr(default_storage, "open", lambda key: opened_keys.append(key) or open_file(key))

    assert rater_client.get_trial_images(token).count(None) == 1

    assert len(opened_keys) == 6
    assert opened_keys[:3] == opened_keys[3:]


def test_check_with_several_criteria_fails_only_if_no_choice_is_the_intact_image(make_study):
    rating, recruitment = {"checks": 2, "allow_ties": True}, {"exits": {"failed_checks": {"code": "FAILED7"}}}
    study = make_study(trials_per_rater=1, criteria=TWO_CRITERIA, rating=rating, recruitment=recruitment)
    attempts = {("intact", "tie"): 0, ("degraded", "intact"): 0, ("tie", "degraded"): 2, ("tie", "tie"): 2}

    for answers, expected_count in attempts.items():
        rater_client = RaterClient(study)
        for trial in Trial.objects.filter(block__rater=rater_client.rater):
            intact, degraded = ("left", "right") if trial.a_on_left else ("right", "left")
            sides = {"intact": intact, "degraded": degraded, "tie": "tie"}
            rater_client.post_vote(trial.token, [sides[answer] for answer in answers])
        assert rater_client.get_progress()["done"]

        rater = rater_client.rater
        (summary,), (metrics,) = get_rater_summaries(study, [rater]), screen_raters(study, [rater.pk]).values()
        assert summary.failed_check_count == metrics["alignment"].failed_check_count == expected_count
        assert (
            ("FAILED7" in rater_client.get_page_html())
            == get_rule_failures(study).contains(rater)
            == bool(expected_count)
        )
