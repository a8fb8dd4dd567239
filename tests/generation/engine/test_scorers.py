import zlib
from pathlib import Path

import h5py
import lpips
import numpy as np
import pytest
import timm
import torch
import torchvision
from torchvision.transforms import functional as transforms

from generation.engine import load_generator, load_scorer
from generation.engine.backbones import load_pretrained
from generation.engine.checkpoints import read_checkpoint
from generation.engine.diversity import BACKBONE, Lpips, compute_distance, estimate_diversity
from generation.engine.errors import EngineError
from generation.engine.pixels import convert_to_pixels
from generation.engine.scorers.inception import read_nima
from tests.support import keras_koncept


def test_koncept512_matches_keras_regardless_of_layer_names(models_directory):
    path = models_directory / "koncept512.h5"
    expected = keras_koncept.rebuild_file(path, rename=lambda name: f"{zlib.crc32(name.encode()):x}")
    images = torch.from_numpy(keras_koncept.create_images()).permute(0, 3, 1, 2)

    scorer = load_scorer("koncept512", device="cpu")

    assert scorer(images).tolist() == pytest.approx(expected, rel=1e-4)
    assert scorer.copy_with_precision(torch.bfloat16)(images).tolist() == pytest.approx(expected, rel=0.1)
    with h5py.File(path, "r+") as file:
        file.attrs["layer_names"] = file.attrs["layer_names"][::-1]
    with pytest.raises(EngineError, match=r"has shapes \[\(256, 1\), \(1,\)\], not \[\(3, 3, 3, 32\)\]"):
        load_scorer("koncept512")
    with path.open("r+b") as file:
        file.truncate(10**6)
    with pytest.raises(EngineError, match="is truncated") as raised:
        load_scorer("koncept512")
    assert raised.value.retryable


@pytest.mark.parametrize("output_count", [10, 1])
def test_nima_is_timms_network_on_a_centre_crop(tmp_path, output_count):
    torch.manual_seed(0)
    network = timm.create_model("inception_resnet_v2", num_classes=output_count)
    images = torch.rand(2, 3, 60, 90) * torch.tensor([1, 0.3]).view(2, 1, 1, 1)
    cropped = 2 * transforms.center_crop(transforms.resize(images, [299]), [299]) - 1
    with torch.no_grad():
        # Real batch-norm statistics, or the untrained network would give every image the same score.
        torch.optim.swa_utils.update_bn([cropped], network)
        raw_outputs = network.eval()(cropped)
    renamed = {
        f"module.base_model.{name}".replace("base_model.classif", "classifier.2"): value
        for name, value in network.state_dict().items()
    }
    torch.save({"params": renamed}, tmp_path / "nima.pth")

    scores = read_nima(tmp_path / "nima.pth")(2 * images - 1)

    expected = raw_outputs[:, 0] if output_count == 1 else raw_outputs.softmax(1) @ torch.arange(1.0, 11)
    torch.testing.assert_close(scores, expected, rtol=0, atol=2e-3)
    assert abs(expected[0] - expected[1]) > 0.02


def test_lpips_matches_the_lpips_package_on_the_same_backbone(monkeypatch):
    vgg = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    vgg.load_state_dict(load_pretrained(BACKBONE).features.state_dict())
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: torch.nn.ModuleDict({"features": vgg}))
    # The package's own weights are in the non-zip format, which torch.load rejects.
    monkeypatch.setattr(torch, "load", lambda path, **_: read_checkpoint(Path(path)))
    images = load_generator("flowers", device="cpu")(np.random.default_rng(0).normal(size=(3, 256))).clamp(-1, 1)

    vectors = Lpips().embed_images(images)

    expected = lpips.LPIPS(net="vgg", verbose=False)(images[:2], images[1:]).flatten().tolist()
    assert [compute_distance(*vectors[:2]), compute_distance(*vectors[1:])] == pytest.approx(expected, abs=1e-5)


class IdentityEmbedding:
    def embed_pixels(self, pixels, reference_shape):
        return torch.tensor(pixels)


def test_diversity_standard_error_includes_the_covariance_of_consecutive_distances():
    results = [
        estimate_diversity(IdentityEmbedding(), sample)
        for sample in np.random.default_rng(0).normal(size=(300, 100, 1))
    ]

    assert np.mean([result.mean for result in results]) == pytest.approx(2, abs=0.06)
    assert np.mean([result.standard_error for result in results]) == pytest.approx(
        np.std([result.mean for result in results]), rel=0.12
    )


def test_a_diffusers_pipeline_is_a_deterministic_generator():
    generator = load_generator("cifar10-ddpm")
    z = np.random.default_rng(0).normal(size=(1, generator.latent_dim))

    first, second = generator(z), generator(z)

    assert (generator.latent_dim, first.shape) == (3072, (1, 3, 32, 32))
    assert torch.equal(first, second)
    # Unlike in noise, neighbouring pixels are similar.
    assert np.abs(np.diff(convert_to_pixels(first)[0].astype(int), axis=1)).mean() < 25
