import errno
import weakref
from datetime import timedelta

import pytest
import torch
from django.utils import timezone

from evolgan_core.errors import UserError
from evolgan_core.outages import StorageUnavailableError
from generation.datasets.loading import clear_model_caches, load_objective
from generation.datasets.services import request_samples
from generation.engine.errors import DownloadError, EngineError
from generation.jobs import queue
from generation.models import Job, Training
from generation.runner import JOB_HANDLERS, Runner
from generation.stimuli import generate, timing
from tests.generation.helpers import get_scene_states, submit_interactive_job
from tests.support.images import write_photos
from tests.support.processes import SmallSampleWorker, wait_until
from tests.support.training import queue_training

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def submit_long_job(monkeypatch):
    """Return a function that queues a long-running job with the given handler."""

    def submit_job(handler):
        monkeypatch.setitem(JOB_HANDLERS, Job.Kind.TRAINING, handler)
        return queue.submit_job(Job.Kind.TRAINING, "a long job", Job.LONG_RUNNING_PRIORITY)

    return submit_job


def test_job_that_always_fails_holds_only_its_own_scenes(make_evolgan_study, monkeypatch, admin_client):
    study = make_evolgan_study(budgets=[2], seeds=6)
    search_chains = timing.search_chains

    def fail_on_second_job(objective, chains, on_step):
        if chains[0].seed == 4:
            raise RuntimeError("out of <memory>")
        return search_chains(objective, chains, on_step)

    monkeypatch.setattr(timing, "search_chains", fail_on_second_job)
    monkeypatch.setattr(queue, "RETRY_DELAY_SECONDS", -1)
    Runner().run_due_jobs()

    assert get_scene_states() == [(0, "ready"), (1, "ready"), (2, "ready"), (3, "ready"), (4, "held"), (5, "held")]
    assert Job.objects.get(state="failed").attempt == queue.MAX_ERROR_COUNT
    html = admin_client.get(study.get_absolute_url()).text
    assert "2 pairs held back" in html
    assert "RuntimeError: out of &lt;memory&gt;" in html

    monkeypatch.undo()
    admin_client.post(study.get_absolute_url() + "act", {"action": "retry"})
    Runner().run_due_jobs()
    assert {state for _, state in get_scene_states()} == {"ready"}


@pytest.mark.parametrize(
    ("error_class", "expected_attempt_count"), [(UserError, 1), (EngineError, 1), (DownloadError, 3)]
)
def test_user_error_is_retried_only_if_retryable(submit_long_job, monkeypatch, error_class, expected_attempt_count):
    def raise_error(job, on_step):
        raise error_class("The cause.", path=("dataset",))

    monkeypatch.setattr(queue, "RETRY_DELAY_SECONDS", -1)
    submit_long_job(raise_error)

    Runner().run_due_jobs()

    assert Job.objects.values_list("state", "attempt", "error").get() == (
        "failed",
        expected_attempt_count,
        "The cause.",
    )


@pytest.mark.parametrize("outage", [StorageUnavailableError(errno.EIO, "no bucket"), OSError(errno.ENOSPC, "no space")])
def test_outage_counts_as_an_interruption_and_fails_a_job_only_at_the_limit(make_evolgan_study, monkeypatch, outage):
    make_evolgan_study(budgets=[2], seeds=1)

    def raise_outage(pixels, encoding):
        raise outage

    monkeypatch.setattr(generate, "store_image", raise_outage)
    Runner().run_due_jobs()
    job = Job.objects.get()
    assert (job.state, job.error_count, job.interruption_count) == ("queued", 0, 1)
    assert job.error == f"Files cannot be stored or read: {outage.strerror}."

    Job.objects.update(interruption_count=queue.MAX_INTERRUPTION_COUNT - 1, due_at=timezone.now() - timedelta(hours=1))
    Runner().run_due_jobs()
    assert (Job.objects.get().state, get_scene_states()) == ("failed", [(0, "held")])


def test_preempted_job_is_requeued_and_frees_its_memory_before_the_urgent_job_runs(submit_long_job, monkeypatch):
    runner, references, events = Runner(), [], []
    clear_model_caches()  # The tracebacks of earlier tests may refer to the cached generator.

    def run_long_job(job, on_step):
        events.append(f"attempt {job.attempt}")
        if job.attempt == 1:
            generator, tensor = load_objective("flowers", "").generator, torch.zeros(1)
            tensor.cycle = tensor  # Only the cycle collector can free it.
            references.extend([weakref.ref(generator), weakref.ref(tensor)])
            submit_interactive_job(runner)
        on_step()

    def run_urgent_job(job, on_step):
        events.append((Job.objects.get(pk=long_job.pk).state, [reference() for reference in references]))

    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: events.append("empty_cache"))
    monkeypatch.setitem(JOB_HANDLERS, Job.Kind.PREVIEW, run_urgent_job)
    long_job = submit_long_job(run_long_job)

    runner.run_due_jobs()

    assert events == ["attempt 1", "empty_cache", ("queued", [None, None]), "attempt 2"]
    assert set(Job.objects.values_list("state", "error_count", "interruption_count", "error")) == {("done", 0, 0, "")}


def test_job_is_not_preempted_if_another_worker_claims_the_urgent_job(submit_long_job):
    runner = Runner()

    def run_long_job(job, on_step):
        urgent_job = submit_interactive_job(runner)
        assert runner.preemption_requested.is_set()
        assert queue.claim_next_job() == urgent_job
        on_step()

    long_job = submit_long_job(run_long_job)

    runner.run_due_jobs()

    long_job.refresh_from_db()
    assert (long_job.state, long_job.attempt) == ("done", 1)


def test_urgent_job_runs_even_if_the_preempted_job_is_cancelled_during_its_checkpoint(submit_long_job):
    runner = Runner()

    def run_long_job(job, on_step):
        submit_interactive_job(runner)
        try:
            on_step()
        finally:
            queue.cancel_jobs(Job.objects.filter(pk=job.pk))

    submit_long_job(run_long_job)

    runner.run_due_jobs()

    assert dict(Job.objects.values_list("kind", "state")) == {"training": "cancelled", "preview": "done"}


@pytest.mark.embedded
def test_short_jobs_preempt_a_training_and_a_stopping_worker_requeues_it(make_evolgan_study, tmp_path):
    training_job = queue_training(write_photos(tmp_path / "photos")).job
    other_jobs = Job.objects.exclude(pk=training_job.pk)

    with SmallSampleWorker() as worker:
        wait_until(Training.objects.exclude(photos_key="").exists, 120)
        request_samples("flowers")
        make_evolgan_study(budgets=[2])
        wait_until(lambda: not other_jobs.unfinished().exists(), 180)
        wait_until(Job.objects.filter(pk=training_job.pk, state="running", attempt__gt=1).exists)
        assert worker.stop() == 0

    assert set(other_jobs.values_list("kind", "state")) == {("dataset", "done"), ("stimuli", "done")}
    training_job.refresh_from_db()
    assert (training_job.state, training_job.error_count, training_job.interruption_count) == ("queued", 0, 0)
    assert Training.objects.get().state_key
