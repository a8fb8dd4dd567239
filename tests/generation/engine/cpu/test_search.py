from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

from generation.engine import evolve, load_generator, load_scorer, objective
from generation.engine.cpu import scorers, search
from generation.engine.cpu.threads import map_on_cores
from generation.engine.errors import EngineError
from generation.engine.objective import Objective
from generation.engine.scorers.inception import FEATURE_COUNT, Nima, create_backbone

pytestmark = pytest.mark.skipif(torch.backends.cpu.get_cpu_capability()[:3] != "AVX", reason="needs an x86 CPU")
LATENTS = torch.randn(5, 256, generator=torch.Generator().manual_seed(1))


@contextmanager
def use_thread_count(thread_count):
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(original_thread_count)


@pytest.fixture(scope="module")
def models():
    return load_generator("flowers", device="cpu"), load_scorer("realism", dataset="flowers", device="cpu")


@pytest.fixture(autouse=True)
def disable_bfloat16(monkeypatch):
    monkeypatch.setattr(objective, "get_fastest_dtype", lambda _: torch.float32)


@pytest.fixture
def forbid_calibration(monkeypatch):
    monkeypatch.setattr(search, "quantise_scorer", lambda *_: pytest.fail("The scorer was calibrated."))


def test_int8_scores_are_near_float32_and_depend_only_on_the_latent(models):
    with use_thread_count(1):
        first_objective = Objective(*models)
        scores = first_objective(LATENTS)
        exact_scores = Objective(*models, "float32")(LATENTS)
    with use_thread_count(3):
        second_objective = Objective(*models)
        reordered_scores = [second_objective(LATENTS[3:]), second_objective(LATENTS[:1])]

    assert first_objective.precision == "int8"
    assert 1e-5 < (scores - exact_scores).abs().max() < 0.015
    assert torch.equal(torch.cat(reordered_scores), scores[[3, 4, 0]])


def test_an_int8_search_reports_float32_images_and_scores(models):
    (result,) = evolve(*models, [2], [4], alpha=1, precision="int8")

    (image,), (score,) = Objective(*models, "float32").render_images(result.z[None])

    assert result.trajectory[-1][1] != result.score == score
    assert (result.picture == image).all()


def test_a_cpu_with_bfloat16_uses_it_for_the_generator(models, monkeypatch):
    monkeypatch.setattr(objective, "get_fastest_dtype", lambda _: torch.bfloat16)
    # Emulated bfloat16 is slow.
    monkeypatch.setattr(scorers, "RESNET_CALIBRATION_COUNT", 1)
    mixed_objective = Objective(*models)

    assert mixed_objective.precision == "bfloat16 and int8"
    assert mixed_objective(LATENTS[:1]).item() == pytest.approx(models[1](models[0](LATENTS[:1])).item(), abs=0.05)
    assert mixed_objective.adapt_to_budget(1).precision == "bfloat16"


@pytest.mark.usefixtures("forbid_calibration")
def test_a_short_search_and_a_rendering_skip_calibration(models):
    (result,) = evolve(*models, [0], [2])
    default_objective = Objective(*models)
    default_objective.render_images(result.z[None])

    assert default_objective.adapt_to_budget(search.MIN_TOTAL_BUDGET).precision == "int8"
    assert Objective(*models, "int8").adapt_to_budget(1).precision == "int8"


def test_a_cpu_without_the_kernels_uses_float32(models, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "SVE256")
    monkeypatch.setattr(search, "has_onednn_kernels", search.has_onednn_kernels.__wrapped__)

    assert Objective(*models).precision == "float32"
    with pytest.raises(EngineError, match="int8 needs an x86 CPU with AVX2"):
        Objective(*models, "int8")


@pytest.mark.usefixtures("forbid_calibration")
def test_an_inception_scorer_is_quantised_only_on_request(models):
    generator, scorer = models[0], Nima(create_backbone(), torch.nn.Linear(FEATURE_COUNT, 10))
    default_objective = Objective(generator, scorer)

    assert (default_objective.precision, Objective(generator, scorer, "int8").precision) == ("float32", "int8")
    assert default_objective(LATENTS[:1]).item() == pytest.approx(scorer(generator(LATENTS[:1])).item(), rel=1e-4)


def test_a_plug_in_scorer_is_not_quantised(models):
    assert Objective(models[0], lambda images: images.mean((1, 2, 3))).precision == "float32"


def test_each_task_has_one_core_and_other_threads_keep_their_thread_count():
    with use_thread_count(4), ThreadPoolExecutor(1) as executor:
        settings = map_on_cores(lambda item: (item, torch.get_num_threads(), torch.is_grad_enabled()), range(9))
        thread_counts = torch.get_num_threads(), executor.submit(torch.get_num_threads).result()
        with pytest.raises(ZeroDivisionError):
            map_on_cores(lambda item: 1 / item, [1, 0, 2])

    assert settings == [(item, 1, False) for item in range(9)]
    assert thread_counts == (4, 4)
