"""The generation time that `seed` prints."""

import pytest
from django.utils import timezone

from evolgan_study.server.management.commands.seed import Command
from generation.engine.catalogue import GENERATOR_CARDS, SCORER_CARDS
from generation.models import Dataset, SearchThroughput, Worker
from generation.stimuli.assumed_rates import get_assumed_rate
from studies.models import Stimulus
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.transfers import capture_command

CATS_BLOCK = '{dataset = "cats", budgets = [40, 320], alphas = [0, 1, inf], seeds = 50}'
# Each seed takes one chain of 101 evaluations, and three images that cost three evaluations each.
FLOWERS_BLOCK = '{dataset = "flowers", budgets = [11, 101], alphas = [inf], seeds = 10}'


@pytest.fixture
def seed_blocks(db, tmp_path):
    """Return a function that seeds [[evolgan]] blocks, and returns the output of `seed`."""

    def run_seed(*blocks, options=()):
        (tmp_path / "study.toml").write_text(f'slug = "timed"\nevolgan = [{", ".join(blocks)}]')
        return capture_command("seed", tmp_path / "study.toml", *options)

    return run_seed


def store_flowers_throughput():
    SearchThroughput.objects.create(dataset="flowers", scorer="realism", latent_dim=256, evaluation_count=10, seconds=6)


def test_new_installation_prints_an_assumed_time_before_it_waits(seed_blocks, monkeypatch):
    monkeypatch.setattr(Command, "_wait_for_jobs", lambda command, study: command.write_line("Waiting."))

    output = seed_blocks(CATS_BLOCK, options=["--wait"])

    assert "hours, at a rate assumed for two CPU cores, with 1 worker." in output.partition("Waiting.")[0]


def test_measured_time_covers_the_remaining_images_and_all_workers(seed_blocks):
    store_flowers_throughput()
    assert "Generation time: about 11 minutes, at the rate measured here, with 1 worker.\n" in seed_blocks(
        FLOWERS_BLOCK
    )

    Stimulus.objects.filter(scene__key__in=list("01234567")).update(digest="0" * 64)
    Worker.objects.bulk_create(Worker(name=name, seen_at=timezone.now()) for name in "ab")

    assert "about 66 seconds, at the rate measured here, with 2 workers." in seed_blocks(FLOWERS_BLOCK)


def test_time_is_not_called_measured_if_one_rate_is_assumed(seed_blocks):
    store_flowers_throughput()

    assert "hours, at a rate partly measured here and partly assumed" in seed_blocks(FLOWERS_BLOCK, CATS_BLOCK)


def test_unknown_architecture_has_an_evaluation_count_and_no_time(seed_blocks):
    Dataset.objects.create(name="mine", generator_source="diffusers:me/mine", size=64, provenance={})

    output = seed_blocks(FLOWERS_BLOCK.replace("flowers", "mine"))

    assert "Generation time: unknown, for about 1,100 evaluations." in output


def test_study_with_nothing_to_generate_prints_no_time(db, tmp_path):
    write_image_directory(tmp_path / "renders", CONDITIONS[:2], 2)
    (tmp_path / "study.toml").write_text('slug = "uploaded"\nimages = [{folder = "renders", baseline = "original"}]')

    assert "Generation time" not in capture_command("seed", tmp_path / "study.toml")


def test_every_built_in_model_has_an_assumed_rate():
    assert all(get_assumed_rate(generator, scorer, None) for generator in GENERATOR_CARDS for scorer in SCORER_CARDS)
