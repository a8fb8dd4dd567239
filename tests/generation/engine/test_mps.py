"""These run on a simulated MPS device. They check which device is used and what crosses to it, not Apple's kernels."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from generation.engine import evolve, load_generator, load_scorer
from generation.engine.diversity import Lpips
from generation.engine.hardware import move_to_device
from generation.engine.training.pokegan import PokeGanTrainer
from generation.engine.training.projected import ProjectedTrainer
from generation.engine.training.trainer import select_training_device
from generation.engine.training.wasserstein import WassersteinConfig
from tests.support.pipelines import save_pipeline
from tests.support.simulated_mps import CPU, MPS, SimulatedMps

PHOTOS = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)


@pytest.fixture
def simulated_mps(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with SimulatedMps() as mode:
        yield mode


def score_contrast(images):
    return images.numpy().std((1, 2, 3))


def raise_not_implemented(*_, **__):
    raise NotImplementedError("The operator 'aten::glu' is not currently implemented for the MPS device.")


def create_pokegan_trainer(device):
    return PokeGanTrainer(PHOTOS, device, 0, WassersteinConfig(4, 2e-4, 0.0, 0.9, 2, 10.0))


def create_projected_trainer(device):
    trainer = ProjectedTrainer(PHOTOS, device)
    trainer.batch_size = 2
    return trainer


def test_a_search_on_mps_equals_the_float32_search_on_the_cpu(simulated_mps):
    def search(device):
        models = load_generator("flowers", device=device), load_scorer("realism", dataset="flowers", device=device)
        (result,) = evolve(*models, [3], [4], alpha=1, precision="float32" if device else None)
        return [model.device for model in models], result

    (devices, result), (_, expected) = search(None), search(CPU)

    assert devices == [MPS, MPS]
    assert result.trajectory == expected.trajectory
    assert np.array_equal(result.picture, expected.picture)


def test_a_plugin_scorer_gets_images_on_the_cpu(simulated_mps):
    generator = load_generator("flowers")

    (result,) = evolve(generator, score_contrast, [3], [6], alpha=1)

    assert generator.device == MPS
    assert result.score > result.score0


def test_a_plugin_module_stays_on_the_cpu(simulated_mps):
    assert move_to_device(torch.nn.Linear(1, 1), None).weight.device == CPU


def test_lpips_and_a_text_to_image_pipeline_use_mps(simulated_mps, tmp_path):
    generator = load_generator(save_pipeline(tmp_path), steps=2, size=32)
    lpips = move_to_device(Lpips(), None)

    assert (generator.device, lpips.backbone.gain.device) == (MPS, MPS)
    assert lpips.compare_images(PHOTOS[0], PHOTOS[1]) > 0


@pytest.mark.parametrize(
    ("glu", "reason"),
    [
        (raise_not_implemented, "it fails on MPS: The operator 'aten::glu' is not"),
        (lambda x, dim: 1.01 * F.glu(x, dim), "its relative error on MPS is 0."),
        (lambda x, dim: torch.nan * F.glu(x, dim), "its relative error on MPS is nan"),
    ],
)
def test_a_generator_that_fails_or_differs_on_mps_runs_on_the_cpu(simulated_mps, caplog, glu, reason):
    simulated_mps.overrides["glu"] = glu

    generator = load_generator("flowers")

    assert {tensor.device for tensor in generator.state_dict().values()} == {CPU}
    assert caplog.messages[0].startswith(f"FrozenFastGan runs on the CPU, because {reason}")


@pytest.mark.parametrize("create_trainer", [create_pokegan_trainer, create_projected_trainer])
def test_training_uses_mps_only_if_its_first_update_matches(simulated_mps, caplog, create_trainer):
    assert select_training_device(create_trainer) == MPS

    simulated_mps.overrides["_fused_adam_"] = lambda *_, **__: None

    assert select_training_device(create_trainer) == CPU
    assert caplog.messages == ["Training runs on the CPU, because its relative error on MPS is 1, over 0.3."]
