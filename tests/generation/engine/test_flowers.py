import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from generation.engine import evolve, load_generator, load_scorer
from generation.engine.catalogue import BUNDLED_DIRECTORY, get_generator_cards
from generation.engine.layers import UpConv
from generation.engine.training.quality import compute_kernel_distance


@pytest.fixture(scope="module")
def models():
    return load_generator("flowers"), load_scorer("realism", dataset="flowers")


@pytest.mark.parametrize("name", ["flowers", "flowers-256"])
def test_a_bundled_dataset_is_small_and_matches_its_card(name):
    images = load_generator(name)(np.random.default_rng(0).standard_normal((2, 256)))

    size = get_generator_cards()[name].size
    assert (images.shape, images.dtype) == ((2, 3, size, size), torch.float32)
    assert sum(path.stat().st_size for path in (BUNDLED_DIRECTORY / name).glob("*.safetensors")) <= 8_000_000


def test_realism_prefers_a_flower_to_its_blurred_copy_and_to_noise(models):
    generator, scorer = models
    flowers = generator(torch.randn(8, 256, generator=torch.Generator().manual_seed(0)))

    sharp, blurred, noise = map(scorer, (flowers, F.avg_pool2d(flowers, 15, 1, 7), torch.rand_like(flowers) * 2 - 1))

    assert sharp.mean() > blurred.mean() + 0.03
    assert sharp.mean() > noise.max()


def test_the_search_raises_realism_and_reports_float32_scores(models):
    generator, scorer = models

    results = list(evolve(generator, scorer, range(4), [20], alpha=0))

    assert np.mean([result.score - result.score0 for result in results]) > 0.005
    for result in results:
        assert scorer(generator(result.z[None])).item() == pytest.approx(result.score, abs=2e-3)


def test_initial_image_does_not_depend_on_the_other_seeds_in_the_batch(models):
    (single_result,), (*_, batched_result) = (evolve(*models, seeds, [1]) for seeds in ([7], [5, 6, 7]))

    assert np.array_equal(single_result.picture0, batched_result.picture0)


def test_up_conv_equals_upsampling_followed_by_convolution():
    conv, x = UpConv(3, 4, 3, padding=1), torch.randn(2, 3, 5, 5)

    expected = F.conv2d(F.interpolate(x, scale_factor=2), conv.weight, conv.bias, padding=1)

    torch.testing.assert_close(conv(x), expected)


def test_kernel_distance_increases_with_low_diversity():
    real, other = F.normalize(torch.randn(2, 300, 16, generator=torch.Generator().manual_seed(0)), dim=2)

    assert abs(compute_kernel_distance(other, real)) < 2
    assert compute_kernel_distance(real[:3].repeat(100, 1), real) > 100


def test_the_engine_needs_neither_django_nor_celery():
    code = (
        "import sys; sys.modules.update(django=None, celery=None)\n"
        "from generation.engine import evolve, load_generator\n"
        "print(next(evolve(load_generator('flowers'), lambda x: x.mean((1, 2, 3)), [0], [2])).budget)"
    )

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2\n"
