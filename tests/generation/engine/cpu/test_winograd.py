import pytest
import torch
from torch.nn import functional as F

from benchmarks.paper_baseline import create_random_weights

from generation.engine import load_generator
from generation.engine.cpu.generators import NEAREST_TAPS, convert_generator
from generation.engine.cpu.search import has_onednn_kernels
from generation.engine.cpu.winograd import WinogradConv
from generation.engine.generators.stylegan2 import StyleGan2

pytestmark = pytest.mark.skipif(torch.backends.cpu.get_cpu_capability()[:3] != "AVX", reason="needs an x86 CPU")


def test_an_x86_cpu_passes_the_kernel_check():
    assert has_onednn_kernels()


@pytest.mark.parametrize("size", [16, 64, 128])
@pytest.mark.parametrize("taps", [(), NEAREST_TAPS])
def test_strips_equal_the_direct_convolution(size, taps):
    torch.manual_seed(0)
    input_size = size // 2 if taps else size
    weight, x = torch.randn(5, 3, 3, 3), torch.randn(1, 3, input_size, input_size)

    output = torch.full((size, size, 5), torch.nan)
    for rows, strip in WinogradConv(weight, size, taps).iterate_strips(x[0].permute(1, 2, 0)):
        output[rows] = strip

    expected = F.conv2d(F.interpolate(x, size), weight, padding=1)[0].permute(1, 2, 0)
    torch.testing.assert_close(output, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["flowers-256", "StyleGAN2"])
def test_a_converted_generator_gives_the_same_images_and_leaves_the_original_unchanged(name):
    torch.manual_seed(0)
    if name == "StyleGAN2":
        generator = StyleGan2(create_random_weights(size=128, width=40, channel_base=4096))
    else:
        generator = load_generator(name, device="cpu")
    z = torch.randn(2, generator.latent_dim)
    expected = generator(z)

    images = convert_generator(generator)(z)

    assert 0 < (images - expected).abs().max() < 1e-4
    assert torch.equal(generator(z), expected)
