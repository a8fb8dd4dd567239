"""The throughput that is assumed for a generator and a scorer until a worker has measured it.

A search is nearly all convolutions, so its time is about proportional to their multiply-accumulate operations (MACs).
"""

from dataclasses import dataclass

from generation.engine.catalogue import LEARNED_SCORER_BACKBONE, GeneratorCard, ScorerCard

# The geometric mean of the rates of `benchmarks.search full` on two CPU cores with and without bfloat16 instructions.
ASSUMED_GMACS_PER_SECOND = 160
# For every alpha but a very small one, the fraction of steps that are evaluated hardly depends on this.
ASSUMED_LATENT_DIM = 512

# Billions of MACs per image, by the image size in pixels.
FASTGAN_GMACS = {64: 1.2, 128: 1.4, 256: 1.7}
STYLEGAN2_GMACS = {32: 4.0, 64: 16.0, 128: 31.0, 256: 45.0, 512: 60.0, 1024: 74.0}
# A DCGAN at 64 px, and a PGAN above that.
ZOO_GMACS = {64: 0.1, 128: 21.0, 256: 28.0, 512: 35.0, 1024: 42.0}
# Per sampling step, by Hugging Face repository.
PIPELINE_GMACS = {"google/ddpm-cifar10-32": 6.1}
SCORER_GMACS = {"realism": 2.1, "koncept512": 30, "nima-ava": 13, "nima-koniq": 13, "clip": 4.4, "pickscore": 167}
LEARNED_SCORER_GMACS = 6.1


@dataclass(frozen=True)
class Rate:
    seconds_per_evaluation: float
    latent_dim: int = ASSUMED_LATENT_DIM


def get_assumed_rate(generator: GeneratorCard, scorer: ScorerCard | None, step_count: int | None) -> Rate | None:
    """Return None if the architecture of either model is unknown. `step_count` is the recipe's, if it has one."""
    generator_gmacs = _get_generator_gmacs(generator, step_count)
    scorer_gmacs = _get_scorer_gmacs(scorer) if scorer else 0
    if generator_gmacs is None or scorer_gmacs is None:
        return None
    return Rate((generator_gmacs + scorer_gmacs) / ASSUMED_GMACS_PER_SECOND)


def _get_generator_gmacs(card: GeneratorCard, step_count: int | None) -> float | None:
    if card.pipeline in PIPELINE_GMACS:
        return PIPELINE_GMACS[card.pipeline] * (step_count or card.sampling.steps or 1)
    if card.plugin or card.is_diffusion or card.takes_prompt:
        return None
    # Only StyleGAN2 takes a truncation, and only a generator that `train` made has a realism scorer.
    if card.takes_truncation:
        gmacs_by_size = STYLEGAN2_GMACS
    else:
        gmacs_by_size = FASTGAN_GMACS if card.default_scorer == "realism" else ZOO_GMACS
    return gmacs_by_size[min(gmacs_by_size, key=lambda size: abs(size - card.size))]


def _get_scorer_gmacs(card: ScorerCard) -> float | None:
    return LEARNED_SCORER_GMACS if card.backbone == LEARNED_SCORER_BACKBONE else SCORER_GMACS.get(card.name)
