"""These need no Django: on a GPU host, run `pytest --confcutdir tests/generation/engine` with this file."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.optim.swa_utils import update_bn

from benchmarks.paper_baseline import create_random_weights

from generation.engine import evolve, load_generator, load_scorer
from generation.engine.chains import Chain
from generation.engine.cuda.graphs import GraphedFunction
from generation.engine.evolgan import search_chains
from generation.engine.generators.pokegan import FrozenPokeGan, PokeGan
from generation.engine.generators.stylegan2 import StyleGan2
from generation.engine.generators.zoo import build_zoo_generator
from generation.engine.hardware import use_exact_float32
from generation.engine.objective import Objective
from generation.engine.scorers.inception import Koncept512, Nima, create_backbone, create_koncept_head
from generation.engine.training.pokegan import DEFAULT_POKEGAN_CONFIG, PokeGanTrainer
from generation.engine.training.projected import ProjectedTrainer
from tests.support.checkpoints import create_tiny_dcgan

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
CUDA = torch.device("cuda")
PHOTOS = np.random.default_rng(0).integers(256, size=(16, 64, 64, 3), dtype=np.uint8)


def score_contrast(images):
    return images.std((1, 2, 3))


def get_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.fixture(scope="module")
def flower_models():
    return load_generator("flowers"), load_scorer("realism", dataset="flowers")


def test_a_seed_has_the_same_z0_mutations_and_image_on_cpu_and_gpu():
    cpu_results, gpu_results = (
        list(evolve(load_generator("flowers", device=device), score_contrast, range(20), [8]))
        for device in ("cpu", "cuda")
    )

    for cpu_result, gpu_result in zip(cpu_results, gpu_results, strict=True):
        assert (cpu_result.evaluations, cpu_result.z0.tolist()) == (gpu_result.evaluations, gpu_result.z0.tolist())
        assert np.abs(cpu_result.picture0.astype(int) - gpu_result.picture0).max() <= 1


def test_graphed_function_runs_once_per_call_and_returns_independent_outputs():
    total = torch.zeros((), device=CUDA)
    graphed = GraphedFunction(lambda x: x + total.add_(1), CUDA)

    outputs = [graphed(torch.full((size,), 10.0 * size, device=CUDA)) for size in (1, 1, 2, 1, 2, 2)]

    assert [output[0].item() for output in outputs] == [11, 12, 23, 14, 25, 26]
    assert len(graphed.graphs) == 2


@pytest.mark.parametrize(("width", "clamp"), [(24, 0.5), (256, None)])
def test_fused_stylegan2_matches_the_unfused_generator(width, clamp):
    generator = StyleGan2(replace(create_random_weights(64, width, 16 * width), clamp=clamp), truncation=0.7).cuda()
    z = torch.randn(5, width, device=CUDA)

    with use_exact_float32():
        expected, fused = generator(z), generator.copy_with_precision(torch.float32)
        assert not isinstance(fused, StyleGan2)
        assert get_relative_error(fused(z), expected) < 1e-5
    assert get_relative_error(generator.copy_with_precision(torch.bfloat16)(z), expected) < 0.02


@pytest.mark.parametrize("scorer_class", [Koncept512, Nima])
def test_a_search_step_matches_float32_and_does_not_synchronise(scorer_class):
    torch.manual_seed(0)
    generator, backbone = StyleGan2(create_random_weights(64)).cuda(), create_backbone().cuda()
    z = torch.randn(8, 512, device=CUDA)
    update_bn([torch.nn.functional.interpolate(generator(z), 299).clamp(-1, 1)], backbone)
    for module in backbone.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # Nearly linear, since a random network of this depth would amplify rounding errors.
            module.running_var += 0.5
    scorer = scorer_class(
        backbone, create_koncept_head() if scorer_class is Koncept512 else torch.nn.Linear(1536, 10)
    ).cuda()
    objective = Objective(generator, scorer)
    eager_scores, _ = objective(z), objective(z)

    torch.cuda.set_sync_debug_mode("error")
    try:
        scores = objective(z)
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert torch.equal(scores, eager_scores)
    assert get_relative_error(scores, scorer(generator(z))) < 0.05


@pytest.mark.parametrize(
    "create_generator",
    [lambda: build_zoo_generator(create_tiny_dcgan()), lambda: FrozenPokeGan(PokeGan(64).state_dict())],
)
def test_other_generators_search_in_graphs(create_generator, flower_models):
    results = list(evolve(create_generator().cuda(), flower_models[1], range(2), [30], alpha=1))

    assert sum(result.score - result.score0 for result in results) > 0


def test_reduced_precision_keeps_the_gain(flower_models):
    exact_gain, reduced_gain = (
        sum(result.score - result.score0 for result in evolve(*flower_models, range(256), [40], precision=precision))
        for precision in ("float32", None)
    )

    assert reduced_gain >= 0.95 * exact_gain


def test_a_speculative_search_equals_a_stepwise_search_and_renders_the_same_images(flower_models):
    speculative, stepwise = Objective(*flower_models), Objective(*flower_models)
    size = speculative.speculative_batch_size

    (result,) = search_chains(speculative, [Chain(7, 0, (40,))])
    # As many chains as the padded batch holds, so that the kernels and their rounding are the same.
    *_, expected = search_chains(stepwise, [Chain(7, 0, (40,))] * size)

    assert size > 1
    assert (result.trajectory, result.score) == (expected.trajectory, expected.score)
    assert np.array_equal(result.picture, expected.picture)


@pytest.mark.parametrize(
    "create_trainer",
    [lambda: ProjectedTrainer(PHOTOS, CUDA), lambda: PokeGanTrainer(PHOTOS, CUDA, 0, DEFAULT_POKEGAN_CONFIG)],
)
def test_every_training_step_changes_the_generator(create_trainer):
    trainer = create_trainer()

    for _ in range(5):
        previous_weights = next(trainer.average.parameters()).clone()
        trainer.step()
        assert 0 < (next(trainer.build_averaged_generator().parameters()) - previous_weights).abs().max() < 1


def test_training_resumes_on_the_other_device():
    state = None
    for device in (torch.device("cpu"), CUDA, torch.device("cpu")):
        trainer = ProjectedTrainer(PHOTOS, device)
        if state:
            trainer.load_state_dict(state)
        for _ in range(4 if device == CUDA else 1):
            trainer.step()
        torch.save(trainer.state_dict(), file := io.BytesIO())
        state = torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=True)

    assert (state["steps"], state["generator_optimiser"]["state"][0]["step"].item()) == (6, 6)
