import pytest
import torch
from django.core.files.storage import default_storage

from generation.engine.training import run
from generation.jobs import queue
from generation.models import Dataset, Job, Training
from generation.runner import Runner, WorkerStopping
from generation.training import photos
from generation.training.job import run_training_job
from generation.training.runs import create_training_run
from studies.models import Pair
from tests.support.images import write_photos
from tests.support.processes import SmallSampleWorker, wait_until
from tests.support.small_samples import MAX_BATCH_SIZE, limit_batch_size
from tests.support.training import post_training, queue_training

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("small_image_samples")]


def set_slice_seconds(monkeypatch, seconds):
    monkeypatch.setattr(run, "FIRST_SLICE_SECONDS", seconds)
    monkeypatch.setattr(run, "MAX_SLICE_SECONDS", seconds)


def train_one_slice():
    job, initial_checkpoint_count = queue.claim_next_job(), len(Training.objects.get().history)

    def stop_after_checkpoint():
        if len(Training.objects.get().history) > initial_checkpoint_count:
            raise WorkerStopping

    with pytest.raises(WorkerStopping):
        run_training_job(job, stop_after_checkpoint)
    queue.requeue_job(job)
    return Training.objects.get()


def run_until_preempted(call_number):
    """Run the queued training, and preempt it at the given call of `on_step`. Return the Training."""
    job, call_count = queue.claim_next_job(), 0

    def count_calls():
        nonlocal call_count
        call_count += 1
        if call_count == call_number:
            raise queue.JobPreempted

    with pytest.raises(queue.JobPreempted):
        run_training_job(job, count_calls)
    queue.requeue_job(job)
    return Training.objects.get()


def load_state(training):
    with default_storage.open(training.state_key) as file:
        return torch.load(file, weights_only=True)


def test_training_resumes_from_storage_and_can_finish_early_at_its_best_checkpoint(admin_client, tmp_path, monkeypatch):
    limit_batch_size(monkeypatch)
    set_slice_seconds(monkeypatch, 0.01)
    url = post_training(admin_client, write_photos(tmp_path / "photos")).url
    first = train_one_slice()
    admin_client.post(f"/jobs/{first.job_id}/act", {"action": "cancel"})
    assert queue.claim_next_job() is None
    admin_client.post(f"/jobs/{first.job_id}/act", {"action": "retry"})
    second = train_one_slice()

    assert [metrics["pictures"] for metrics in second.history] == [MAX_BATCH_SIZE, 2 * MAX_BATCH_SIZE]
    assert [default_storage.exists(training.state_key) for training in (first, second)] == [False, True]
    html = admin_client.get(url).text
    assert "60 minutes</b> of training left" in html
    assert html.count("nearest to sample") == 12

    # The stored state is now one step past the last checkpoint. Finishing early must not evaluate that step.
    preempted = run_until_preempted(1)
    admin_client.post(url)
    Runner().run_due_jobs()
    dataset = Dataset.objects.get()
    assert (dataset.licence, dataset.title) == ("CC0", "FastGAN on 16 photographs from holiday.zip")
    assert (dataset.provenance["kept"], dataset.provenance["history"]) == (second.best_metrics, second.history)
    assert not any(map(default_storage.exists, (second.state_key, preempted.state_key, second.photos_key)))
    assert "Does it copy?" in admin_client.get("/datasets/blobs/").text


@pytest.mark.embedded
def test_preempted_training_reaches_the_same_state_as_an_uninterrupted_one(tmp_path, monkeypatch):
    limit_batch_size(monkeypatch)
    set_slice_seconds(monkeypatch, 3600)
    monkeypatch.setattr("generation.engine.training.trainer.get_default_device", lambda: torch.device("cpu"))
    archive_key = queue_training(write_photos(tmp_path / "photos")).archive_key

    # The first call precedes the decoding of the photographs, and each later one follows a training step.
    first_state = load_state(first := run_until_preempted(2))
    torch.rand(1)  # The urgent job draws random numbers.
    second_state = load_state(second := run_until_preempted(2))

    pixels, _ = photos.prepare_photos(tmp_path / "photos.zip", 64, tmp_path / "photos.bin")
    trainer = create_training_run(pixels, tmp_path, "fastgan", seed=0).trainer
    for _ in range(3):
        trainer.step()
    expected_state = trainer.state_dict()
    for key in ("steps", "random", "generator", "average"):
        torch.testing.assert_close(second_state["trainer"][key], expected_state[key], rtol=0, atol=0)
    assert 0 < first_state["seconds"] < second_state["seconds"]
    assert second.history == []
    assert not any(map(default_storage.exists, (archive_key, first.state_key)))


def test_training_preempted_while_decoding_photographs_decodes_each_once(tmp_path, monkeypatch):
    limit_batch_size(monkeypatch)
    queue_training(write_photos(tmp_path / "photos"))
    expected_pixels, _ = photos.prepare_photos(tmp_path / "photos.zip", 64, tmp_path / "photos.bin")
    read_image, decoded_paths = photos.read_image, []

    def record_read(entry, min_side):
        decoded_paths.append(entry.path)
        return read_image(entry, min_side)

    monkeypatch.setattr(photos, "read_image", record_read)
    monkeypatch.setattr(photos, "BATCH_SIZE", 6)

    run_until_preempted(3)
    assert len(decoded_paths) == 12
    training = run_until_preempted(2)

    assert len(decoded_paths) == len(set(decoded_paths)) == 16
    assert training.archive_key == ""
    with default_storage.open(training.photos_key) as file:
        assert file.read() == expected_pixels.tobytes()


@pytest.mark.embedded
def test_one_worker_trains_a_dataset_and_then_generates_from_it(admin_client, make_evolgan_study, tmp_path):
    def wait_for_jobs():
        wait_until(lambda: not Job.objects.unfinished().exists(), 600)
        assert list(Job.objects.exclude(state="done").values_list("error", flat=True)) == []

    post_training(admin_client, write_photos(tmp_path / "photos"), minutes=1)
    Training.objects.update(budget_seconds=0.01)

    with SmallSampleWorker(HF_HUB_ETAG_TIMEOUT=1_500_000_000):
        wait_for_jobs()
        make_evolgan_study([{"dataset": "blobs", "budgets": [3], "seeds": 2}])
        wait_for_jobs()

    assert [pair.a.provenance["scored_by"] for pair in Pair.objects.filter(state="ready")] == ["realism"] * 2
