"""Deleting a study or an upload deletes its images from storage, unless another study or upload uses them."""

import shutil
import threading
from pathlib import Path

import pytest
from django.core.files.storage import default_storage
from django.db import connections
from django.db.models.functions import Now

from backups import packed_images
from console.permissions import COMMAND_LINE_ACTOR
from console.services.deletion import delete_study
from generation.jobs import image_deletion
from generation.models import Job, Upload
from generation.runner import Runner
from generation.stimuli import generate, uploads
from studies.images import image_writer
from studies.images.storage import get_image_digests, get_image_key
from studies.models import Scene, Study
from studies.spec.schema import ImageImportOptions
from tests.support.transfers import capture_command

pytestmark = pytest.mark.django_db(transaction=True)


def get_study_digests(study):
    return get_image_digests(Study.objects.filter(pk=study.pk))


def filter_stored(digests):
    return {digest for digest in digests if default_storage.exists(get_image_key(digest))}


def upload_directory(directory):
    archive_path = Path(shutil.make_archive(directory, "zip", directory))
    uploads.request_image_import(uploads.add_upload("renders", archive_path), ImageImportOptions())
    Runner().run_due_jobs()


def test_deleting_a_study_deletes_only_the_images_that_no_other_study_uses(make_study, monkeypatch):
    monkeypatch.setattr(image_deletion, "BATCH_SIZE", 5)
    kept_study, deleted_study = make_study(slug="kept", scenes=3), make_study(slug="deleted", opened=False)
    unshared_digests = get_study_digests(deleted_study) - get_study_digests(kept_study)
    references = [min(get_study_digests(kept_study)), unshared_digests.pop()]
    Scene.objects.filter(study=kept_study).update(references=references)

    delete_study(COMMAND_LINE_ACTOR, deleted_study, "deleted")
    Runner().run_due_jobs()

    assert (len(unshared_digests), filter_stored(unshared_digests)) == (9, set())
    assert filter_stored(get_study_digests(kept_study)) == get_study_digests(kept_study)
    assert list(Job.objects.values_list("state", "parameters")) == [("done", {"digests": []})] * 4


def test_an_upload_keeps_its_images_until_it_is_deleted_too(make_study, tmp_path):
    digests = get_study_digests(study := make_study(opened=False))
    upload_directory(tmp_path / study.slug)

    delete_study(COMMAND_LINE_ACTOR, study, study.slug)
    Runner().run_due_jobs()
    assert filter_stored(digests) == digests

    uploads.delete_upload(Upload.objects.get())
    Runner().run_due_jobs()
    assert not filter_stored(digests)


@pytest.mark.parametrize("operation", ["seeding", "upload", "import", "generation"])
def test_a_reused_image_is_not_deleted_before_its_new_row_is_committed(
    operation, make_study, make_evolgan_study, tmp_path, monkeypatch
):
    def generate_study():
        study = make_evolgan_study(budgets=[2], seeds=1)
        Runner().run_due_jobs()
        return study

    def run_deletion_job():
        Job.objects.filter(kind=Job.Kind.IMAGE_DELETION).update(state=Job.State.QUEUED, due_at=Now())
        Runner().run_due_jobs()
        connections.close_all()

    module, function_name, store_images_again = {
        "seeding": (image_writer, "store_image", make_study),
        "upload": (image_writer, "store_image", lambda: upload_directory(tmp_path / "marsupials")),
        "import": (packed_images, "store_image_file", lambda: capture_command("import", tmp_path / "study.zip")),
        "generation": (generate, "store_image", generate_study),
    }[operation]
    study = generate_study() if operation == "generation" else make_study(scenes=1, opened=False)
    digests, worker_lock = get_study_digests(study), threading.Lock()
    original_store_image = getattr(module, function_name)
    capture_command("pack", study.slug, tmp_path / "study.zip")
    delete_study(COMMAND_LINE_ACTOR, study, study.slug)

    def store_image_then_run_deletion(*arguments):
        stored_image = original_store_image(*arguments)
        with worker_lock:
            (worker_thread := threading.Thread(target=run_deletion_job)).start()
            worker_thread.join()
        return stored_image

    monkeypatch.setattr(module, function_name, store_image_then_run_deletion)
    store_images_again()
    assert Job.objects.get(kind=Job.Kind.IMAGE_DELETION).state == "queued"
    run_deletion_job()

    assert Job.objects.get(kind=Job.Kind.IMAGE_DELETION).state == "done"
    assert filter_stored(digests) == digests
