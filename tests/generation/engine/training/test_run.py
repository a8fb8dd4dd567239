from dataclasses import replace

import numpy as np
import pytest
import torch

from generation.engine.training.pokegan import DEFAULT_POKEGAN_CONFIG
from generation.engine.training.run import TrainingMetrics, TrainingRun

PHOTOS = np.random.default_rng(0).integers(256, size=(4, 64, 64, 3), dtype=np.uint8)
CONFIG = replace(DEFAULT_POKEGAN_CONFIG, batch=2, critic_steps=1)


@pytest.fixture
def create_run(tmp_path, monkeypatch):
    monkeypatch.setattr("generation.engine.training.trainer.get_default_device", lambda: torch.device("cpu"))
    monkeypatch.setattr("generation.engine.training.run.EVALUATION_SAMPLE_COUNT", 16)
    monkeypatch.setattr("generation.engine.training.trainer.BATCH_NORM_SAMPLE_COUNT", 16)
    return lambda: TrainingRun(PHOTOS, tmp_path, wasserstein_config=CONFIG)


def test_training_metrics_keep_their_stored_keys():
    stored = {"seconds": 15.0, "pictures": 64, "distance": 3.5, "copies": 0.25}

    metrics = TrainingMetrics.from_dict(stored)

    assert metrics == TrainingMetrics(seconds=15.0, image_count=64, kernel_distance=3.5, copy_fraction=0.25)
    assert metrics.to_dict() == stored
    assert TrainingMetrics.from_dict({"seconds": 1, "pictures": 2, "distance": 3}).copy_fraction == 0


def test_a_run_resumes_from_state_saved_during_a_slice(create_run):
    run = create_run()
    run.trainer.step()
    run.seconds = 7.0
    run.save_state()
    run.trainer.step()

    resumed_run = create_run()
    resumed_run.trainer.step()

    assert (resumed_run.seconds, resumed_run.history) == (7.0, [])
    expected_weights = run.trainer.average.state_dict()
    torch.testing.assert_close(resumed_run.trainer.average.state_dict(), expected_weights, rtol=0, atol=0)


def test_train_until_saves_a_checkpoint_when_the_last_step_has_none(create_run):
    run = create_run()
    run.seconds = 7.0

    run.train_until(5)

    state = torch.load(run.state_path, weights_only=True)
    assert state.keys() == {"trainer", "features", "history"}
    assert (state["history"], state["trainer"]["steps"]) == ([run.best_metrics.to_dict()], 0)
    assert run.generator_path.is_file()
    assert create_run().seconds == 7.0
