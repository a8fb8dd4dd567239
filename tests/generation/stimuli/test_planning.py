import pytest
from django.utils import timezone

from generation.jobs.queue import claim_next_job
from generation.models import Job, Worker
from generation.stimuli.planning import split_first_job

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(
    ("worker_count", "expected_seed_counts"), [(1, [4, 32, 64]), (2, [4, 32, 32, 16, 8, 4, 4]), (100, [4] * 25)]
)
def test_wave_is_split_so_that_workers_finish_together(make_evolgan_study, worker_count, expected_seed_counts):
    Worker.objects.bulk_create(Worker(name=index, seen_at=timezone.now()) for index in range(worker_count))

    make_evolgan_study(seeds=100)

    assert [len(job.parameters["seeds"]) for job in Job.objects.order_by("priority")] == expected_seed_counts


def test_split_first_job_is_claimed_one_seed_at_a_time(make_evolgan_study):
    split_first_job(make_evolgan_study(seeds=6))

    assert [job.parameters["seeds"] for job in iter(claim_next_job, None)] == [["0"], ["1"], ["2"], ["3"], ["4", "5"]]
