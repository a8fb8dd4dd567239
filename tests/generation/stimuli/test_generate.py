import math
from functools import partial

import numpy as np
import pytest

from generation.engine import load_generator
from generation.engine.pixels import convert_to_pixels
from generation.jobs.queue import claim_next_job
from generation.models import Job
from generation.runner import Runner
from generation.stimuli import timing
from generation.stimuli.job import run_stimuli_job
from studies.images.storage import read_image_bytes
from studies.models import Pair, Stimulus
from tests.generation.helpers import get_scene_states, submit_interactive_job
from tests.support.images import decode_pixels
from tests.support.processes import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def test_stimulus_records_everything_needed_to_reproduce_it(make_evolgan_study):
    make_evolgan_study(budgets=[2, 6], alphas=[0, math.inf], seeds=3)

    Runner().run_due_jobs()

    generator = load_generator("flowers", device="cpu")
    for stimulus in Stimulus.objects.select_related("condition"):
        z0, z = (np.frombuffer(vector, "<f4").copy() for vector in (stimulus.z0, stimulus.z))
        rendered_pixels = convert_to_pixels(generator(z[None]))[0].astype(int)
        assert np.abs(rendered_pixels - decode_pixels(read_image_bytes(stimulus.digest))).max() <= 1
        assert stimulus.changed_coordinate_count == (z != z0).sum()
        assert stimulus.score >= stimulus.score0
        assert 1 <= stimulus.evaluation_count <= stimulus.condition.budget
        assert stimulus.provenance["generator_sha256"] == generator.sha256
        assert all(stimulus.provenance[key] for key in ("scorer_sha256", "precision", "device", "version"))
    rows = set(Pair.objects.values_list("state", "identical", "a__changed_coordinate_count"))
    assert {(state, identical == (changed_count == 0)) for state, identical, changed_count in rows} == {("ready", True)}
    assert {identical for _, identical, _ in rows} == {True, False}


def test_scene_waits_for_all_of_its_datasets(make_evolgan_study):
    block = {"dataset": "flowers", "budgets": [2], "seeds": 2}
    make_evolgan_study([block, {**block, "name": "twin", "seeds": 1}])

    run_stimuli_job(claim_next_job(), lambda: None)
    assert get_scene_states() == [(0, "waiting"), (1, "ready")]

    run_stimuli_job(claim_next_job(), lambda: None)
    assert get_scene_states() == [(0, "ready"), (1, "ready")]


def test_baselines_alone_need_no_scorer(make_evolgan_study):
    block = {"dataset": "flowers", "seeds": 1}
    make_evolgan_study([block, {**block, "name": "twin"}], compare=[["twin", "flowers"]])

    Runner().run_due_jobs()

    assert list(Pair.objects.values_list("state", "identical", "a__score")) == [("ready", True, None)]


def test_later_wave_rejects_different_weights(make_evolgan_study):
    make_evolgan_study(budgets=[2])
    Runner().run_due_jobs()
    Stimulus.objects.update(provenance={"generator_sha256": "0" * 64})
    make_evolgan_study(budgets=[2, 3])

    Runner().run_due_jobs()

    assert "is not the file that generated this study's other images" in Job.objects.get(wave__number=2).error


def patch_search(monkeypatch, before_step):
    """Search one chain at a time, and call `before_step(seed)` before each step. Return the seeds of each search."""
    search_chains, searched_seeds = timing.search_chains, []

    def search_sequentially(objective, chains, on_step):
        def run_hooks(seed):
            before_step(seed)
            on_step()

        searched_seeds.append([chain.seed for chain in chains])
        for chain in chains:
            yield from search_chains(objective, [chain], partial(run_hooks, chain.seed))

    monkeypatch.setattr(timing, "search_chains", search_sequentially)
    return searched_seeds


def test_preempted_job_keeps_its_finished_seeds(make_evolgan_study, monkeypatch):
    make_evolgan_study(budgets=[2, 3], seeds=3)
    runner = Runner()

    def preempt_once_at_last_seed(seed):
        if seed == 2 and len(searched_seeds) == 1:
            submit_interactive_job(runner)

    searched_seeds = patch_search(monkeypatch, preempt_once_at_last_seed)

    runner.run_due_jobs()

    assert searched_seeds == [[0, 1, 2], [2]]
    assert get_scene_states() == [(0, "ready"), (1, "ready"), (2, "ready")]
    assert Job.objects.values_list("state", "error_count", "interruption_count").get(kind="stimuli") == ("done", 0, 0)


def test_job_finishes_even_if_an_urgent_job_arrives_at_every_step(make_evolgan_study, monkeypatch):
    make_evolgan_study(budgets=[3], seeds=2)
    runner = Runner()

    def preempt_always(seed):
        assert len(searched_seeds) < 10, "The job is starving."
        # Wait for the writer thread, so that the attempts are deterministic.
        wait_until(lambda: Pair.objects.filter(state="ready").count() == seed)
        if seed > searched_seeds[-1][0]:
            wait_until(lambda: runner.leased_jobs[0].is_preemptible)
        submit_interactive_job(runner)

    searched_seeds = patch_search(monkeypatch, preempt_always)

    runner.run_due_jobs()

    # An attempt that stores nothing is followed by one that cannot be preempted before its first seed.
    assert searched_seeds == [[0, 1], [0, 1], [1], [1]]
    assert get_scene_states() == [(0, "ready"), (1, "ready")]
    assert not Job.objects.exclude(state="done").exists()
