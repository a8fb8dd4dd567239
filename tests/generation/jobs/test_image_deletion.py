from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections
from django.utils import timezone

from generation.jobs import queue
from generation.jobs.image_deletion import request_image_deletion, run_image_deletion_job
from generation.models import Job
from studies.images.storage import prevent_image_deletion

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(("attempt", "expected_delay_seconds"), [(1, 10), (3, 90), (50, 600)])
def test_retry_delay_grows_while_the_images_lock_is_held(attempt, expected_delay_seconds):
    request_image_deletion(["0" * 64], "a study")
    Job.objects.update(attempt=attempt - 1)

    # PostgreSQL's advisory locks are re-entrant, so the job needs its own connection, as it has in a worker.
    with prevent_image_deletion(), ThreadPoolExecutor(1) as worker:
        future = worker.submit(run_image_deletion_job, queue.claim_next_job(), lambda: None)
        worker.submit(connections.close_all)
        future.result()

    job = Job.objects.get()
    assert job.state == "queued"
    assert (job.due_at - timezone.now()).total_seconds() == pytest.approx(expected_delay_seconds, abs=5)
