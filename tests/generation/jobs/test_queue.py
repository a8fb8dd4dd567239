from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections, transaction

from generation.jobs import queue
from generation.models import Job
from generation.stimuli.job import run_stimuli_job
from studies.lifecycle import lock_study
from studies.models import Stimulus
from tests.generation.helpers import expire_leases, get_scene_states
from tests.support.processes import wait_until
from tests.support.services import has_lock_waiter

pytestmark = pytest.mark.django_db(transaction=True)
PRIORITIES = [Job.INTERACTIVE_PRIORITY, 0, 3, Job.BACKGROUND_PRIORITY, Job.LONG_RUNNING_PRIORITY]


def test_worker_that_lost_its_lease_writes_nothing(make_evolgan_study):
    make_evolgan_study()
    stalled_job = queue.claim_next_job()
    assert queue.claim_next_job() is None
    expire_leases()
    assert queue.claim_next_job().attempt == 2

    with pytest.raises(queue.LeaseLostError):
        run_stimuli_job(stalled_job, lambda: None)

    assert not Stimulus.objects.exclude(digest="").exists()


def test_job_fails_after_max_interruption_count_expired_leases(make_evolgan_study):
    make_evolgan_study()

    while queue.claim_next_job():
        expire_leases()

    assert Job.objects.get().attempt == queue.MAX_INTERRUPTION_COUNT
    assert {state for _, state in get_scene_states()} == {"held"}


@pytest.mark.parametrize(
    ("running_priority", "expected_priorities"),
    [
        (Job.INTERACTIVE_PRIORITY, []),
        (3, [Job.INTERACTIVE_PRIORITY]),
        (Job.BACKGROUND_PRIORITY, [Job.INTERACTIVE_PRIORITY]),
        (Job.LONG_RUNNING_PRIORITY, PRIORITIES[:-1]),
    ],
)
def test_due_jobs_are_limited_to_those_that_preempt_the_running_job(running_priority, expected_priorities):
    for priority in PRIORITIES:
        queue.submit_job(Job.Kind.PREVIEW, "a job", priority)

    due_jobs = queue.get_due_jobs(running_job=Job(priority=running_priority))

    assert sorted(job.priority for job in due_jobs) == expected_priorities


@pytest.mark.scaled_out
def test_cancelling_a_job_while_it_stores_an_image_does_not_deadlock(make_evolgan_study):
    study, job = make_evolgan_study(budgets=[2], seeds=1), queue.claim_next_job()

    with ThreadPoolExecutor(1) as worker:
        with transaction.atomic():
            lock_study(study)
            future = worker.submit(run_stimuli_job, job, lambda: None)
            wait_until(has_lock_waiter)
            queue.cancel_jobs(Job.objects.all())
        worker.submit(connections.close_all)

    assert isinstance(future.exception(), queue.LeaseLostError)
