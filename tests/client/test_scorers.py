"""A real worker generates, measures and trains. The votes and the images' features are simulated."""

import hashlib

import numpy as np
import pytest
from django.core.files.base import ContentFile

from evolgan_client import Client, ConflictError, ValidationError
from evolgan_core.storage.filesystem import DurableStorage
from generation.engine.scorers.learned_file import FEATURE_COUNT
from generation.feature_cache import FEATURE_DTYPE, get_features_key
from studies.images.storage import compute_image_digest
from tests.client.raters import compute_redness, simulate_raters
from tests.support.images import write_image_directory


@pytest.fixture(scope="module")
def rated_study(site):
    """A finished EvolGAN study, in which every feature of an image is its redness."""
    block = {"dataset": "flowers", "budgets": [3], "alphas": ["inf"], "seeds": 20}
    keys = {"ratings_per_pair": 5, "trials_per_rater": 5}
    with Client(site.url, site.token) as client:
        study = client.create_study({"slug": "simulated-search", "evolgan": [block], **keys})
        study.wait_for_jobs(300)
        study.open()
        storage = DurableStorage(site.variables["EVOLGAN_DATA_DIR"] / "files")
        for digest, pixels in {compute_image_digest(pixels): pixels for pixels in simulate_raters(study)}.items():
            features = np.full(FEATURE_COUNT, compute_redness(pixels) / 255, FEATURE_DTYPE)
            storage.save(get_features_key(digest), ContentFile(features.tobytes()))
        study.close()
        yield study


def test_a_scorer_is_trained_downloaded_and_deleted(rated_study, client, tmp_path):
    assert rated_study.train_scorer("redness").study == rated_study.slug

    scorer = client.scorers.wait_until_trained("redness", 300)

    assert (scorer.accuracy, scorer.is_better_than_chance) == (1, True)
    assert scorer == rated_study.train_scorer("redness") == client.scorers.get_scorer("redness")
    assert scorer in client.scorers.list_scorers()
    path = client.scorers.download_scorer("redness", tmp_path / "redness.safetensors")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == scorer.sha256
    client.scorers.delete_scorer("redness")
    assert not list(client.scorers.list_scorers())


def test_the_next_round_is_drafted_once(rated_study, client):
    options = {"scorer_name": "taste", "slug": "simulated-round-2", "seeds": 1}
    next_round = rated_study.start_next_round(**options)

    client.scorers.wait_until_trained(next_round.scorer, 300)

    draft = client.get_study(next_round.slug)
    draft.cancel_jobs()
    assert draft.get_spec()["compare"] == [["flowers/taste/b3/ainf", *next_round.old_searches]]
    with pytest.raises(ConflictError):
        rated_study.start_next_round(**options)
    with pytest.raises(ValidationError, match="uses it"):
        client.scorers.delete_scorer("taste")
    draft.delete(confirmation=draft.slug)
    client.scorers.delete_scorer("taste")


def test_computed_metrics_predict_the_votes(client, spec, tmp_path):
    write_image_directory(tmp_path / "references", ["wombat"], 4)
    (tmp_path / "references/wombat").rename(tmp_path / "renders/target")
    study = client.create_study(spec | {"images": [spec["images"][0] | {"reference": "target"}]})
    study.open()
    simulate_raters(study)

    assert [metric.name for metric in study.metrics.compute_metrics("psnr", "ssim")] == ["psnr", "ssim"]
    study.wait_for_jobs(300)

    assert {(metric.state, metric.value_count) for metric in study.metrics.list_metrics()} == {("done", 8)}
    assert study.get_results().metrics.set_index("metric").loc["psnr", "accuracy"] == 1
