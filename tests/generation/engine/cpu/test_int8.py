import pytest
import torch
from torch.nn import functional as F
from torch.optim.swa_utils import update_bn

from generation.engine import load_generator
from generation.engine.cpu.int8 import Int8Conv, convert_to_uint8
from generation.engine.cpu.scorers import quantise_scorer
from generation.engine.scorers.inception import InceptionScorer, create_backbone

pytestmark = pytest.mark.skipif(torch.backends.cpu.get_cpu_capability()[:3] != "AVX", reason="needs an x86 CPU")


def convolve_constant_input(weight, value, input_mean):
    input_scales = torch.ones(weight.shape[1])
    options = {"input_scales": input_scales, "input_means": input_mean * input_scales, "output_scales": None}
    conv = Int8Conv(weight, torch.zeros(len(weight)), (1, 1), (0, 0), **options)
    return conv(torch.full((1, 1, 1, weight.shape[1]), value, dtype=torch.uint8).permute(0, 3, 1, 2)).flatten()


def test_the_largest_activations_do_not_saturate_the_sums():
    weight = torch.tensor([[1.0] * 16, [-1.0] * 16, [1.0, 0.5] * 8])[:, :, None, None]

    assert convolve_constant_input(weight, 255, 0).tolist() == pytest.approx([4080, -4080, 3060], rel=0.01)


def test_weight_rounding_does_not_shift_the_output_at_the_mean_input():
    # All but the first weight round to 0.
    weight = torch.tensor([1.0] + [0.001] * 63).view(1, -1, 1, 1)

    assert convolve_constant_input(weight, 100, 100).item() == pytest.approx(106.3, rel=1e-4)


def test_conversion_to_uint8_rounds_and_saturates():
    x = torch.tensor([0.4, 0.6, 100.0, 1e9]).view(1, -1, 1, 1)

    assert convert_to_uint8(x, torch.tensor([1.0, 1, 2, 1])).flatten().tolist() == [0, 1, 200, 255]


class InceptionFeatures(InceptionScorer):
    def forward(self, images):
        return self.compute_outputs(images)


@torch.no_grad()
def test_int8_inception_has_the_features_of_float32():
    torch.manual_seed(0)
    images = load_generator("flowers", device="cpu")(torch.randn(6, 256))
    backbone = create_backbone()
    update_bn([images], backbone)
    scorer = InceptionFeatures(backbone, torch.nn.Identity())
    expected = scorer(images)

    features = quantise_scorer(scorer, lambda _: images)(images)

    assert not torch.equal(features, expected)
    assert F.cosine_similarity(features - expected.mean(0), expected - expected.mean(0)).min() > 0.9
    assert torch.equal(scorer(images), expected)
