import io

import numpy as np
import pytest
import torch

from generation.engine import load_generator
from generation.engine.priors import sample_uniform
from generation.engine.training.copy_detection import CopyDetector
from generation.engine.training.projected import ProjectedTrainer
from generation.engine.training.run import TrainingRun
from generation.engine.training.wasserstein import WassersteinConfig
from generation.training.photos import prepare_photos
from tests.support.images import write_photos
from tests.support.small_samples import limit_batch_size


def test_restored_trainer_takes_the_same_next_step(monkeypatch):
    limit_batch_size(monkeypatch)
    pixels = np.random.default_rng(0).integers(256, size=(16, 64, 64, 3), dtype=np.uint8)
    original, state_file = ProjectedTrainer(pixels, torch.device("cpu"), seed=1), io.BytesIO()
    original.step()
    torch.save(original.state_dict(), state_file)
    saved_weight = original.average.dense.weight.clone()
    original.step()

    restored = ProjectedTrainer(pixels, torch.device("cpu"), seed=2)
    restored.load_state_dict(torch.load(io.BytesIO(state_file.getvalue())))
    restored.step()

    assert not torch.equal(original.average.dense.weight, saved_weight)
    torch.testing.assert_close(restored.average.dense.weight, original.average.dense.weight)


@pytest.mark.parametrize("size", [64, 256])
def test_pokegan_recipe_gives_a_generator_with_a_uniform_prior(tmp_path, small_image_samples, size):
    photos, _ = prepare_photos(write_photos(tmp_path / "photos"), size, tmp_path / "photos.bin")
    run = TrainingRun(photos, tmp_path, wasserstein_config=WassersteinConfig(2, 1e-3, 0.5, 0.9, 1, 10))
    initial_weight = run.trainer.generator.project.weight.clone()

    run.train_until(0.001)

    generator = load_generator(run.generator_path)
    assert (generator.architecture, generator.size, generator.latent_dim) == ("PokeGAN", size, 100)
    assert generator.prior is sample_uniform
    assert not run.trainer.generator.project.weight.equal(initial_weight)


def test_copied_photograph_is_detected_even_if_mirrored(tmp_path):
    photos, _ = prepare_photos(write_photos(tmp_path / "photos", 32), 64, tmp_path / "photos.bin")
    detector, copies = CopyDetector(photos[:24]), np.stack([photos[3], photos[9][:, ::-1]])

    nearest_photos, copy_fraction = detector.find_nearest(np.concatenate([copies, photos[24:30]]))

    assert (np.stack(nearest_photos[:2]) == copies).all()
    assert copy_fraction == 2 / 8
