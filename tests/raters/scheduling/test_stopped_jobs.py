"""Scheduling while some of a study's pairs have not been generated."""

import pytest

from generation.jobs import queue
from generation.models import Job
from raters.models import Vote
from studies.lifecycle import open_study, pause_study
from studies.models import Stimulus
from studies.seeding.release import release_scenes
from tests.support.rater_client import RaterClient, post_enrolment


@pytest.fixture
def study(make_evolgan_study):
    study = make_evolgan_study(seeds=6, trials_per_rater=6)
    open_study(study, "test")
    return study


def finish_scenes(study, scene_count):
    Stimulus.objects.filter(scene__key__in=map(str, range(scene_count))).update(digest="0" * 64)
    release_scenes(study.waves.get().pk)


def test_cancelled_jobs_keep_raters_waiting_and_are_reported_to_staff(study, admin_client):
    queue.cancel_jobs(Job.objects.all())

    assert 'data-retries="held"' in post_enrolment(study).text
    html = admin_client.get(study.get_absolute_url()).text
    assert "have a stopped job" in html
    assert "Raters are being let in" not in html


def test_pause_during_generation_does_not_shorten_a_block(study):
    finish_scenes(study, 3)
    rater_client = RaterClient(study)
    pause_study(study, "test")
    assert not rater_client.answer_trials()["done"]

    finish_scenes(study, 6)

    assert rater_client.answer_trials()["done"]
    assert Vote.objects.count() == 6


@pytest.mark.parametrize(("is_retried", "vote_count"), [(True, 6), (False, 3)])
def test_block_started_while_a_job_was_stopped_is_refilled_after_a_retry(study, is_retried, vote_count):
    finish_scenes(study, 3)
    queue.cancel_jobs(Job.objects.all())
    rater_client = RaterClient(study)
    rater_client.answer_trials(2)

    if is_retried:
        queue.retry_study_jobs(study)
        finish_scenes(study, 6)

    assert rater_client.answer_trials()["done"]
    assert Vote.objects.count() == vote_count
