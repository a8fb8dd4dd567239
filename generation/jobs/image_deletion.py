"""Delete the images of a deleted study or upload from storage, unless another row refers to the same digest."""

from collections.abc import Callable, Iterable
from itertools import batched

from django.core.files.storage import default_storage

from evolgan_core.db.locks import LockUnavailableError, acquire_exclusive_lock
from generation.feature_cache import get_features_key
from generation.jobs.queue import renew_lease, requeue_job, submit_job
from generation.models import Job, Upload
from studies.images.image_set import IMAGE_SET_ADAPTER
from studies.images.storage import IMAGES_LOCK, delete_image_files
from studies.images.thumbnails import delete_thumbnails
from studies.models import Scene, Stimulus

# No process can store an image while a batch is being deleted, so batches are small.
BATCH_SIZE = 500
# Each attempt preempts a running training, so the delay between attempts grows while the lock stays unavailable.
LOCK_RETRY_SECONDS, MAX_LOCK_RETRY_SECONDS = 10, 600


def request_image_deletion(digests: Iterable[str], owner_name: str) -> None:
    """Queue the deletion. Call this in the transaction that deletes the rows, so that a crash orphans no file."""
    for batch in batched(sorted(digests), BATCH_SIZE, strict=False):
        title = f"deleting the images of {owner_name}"
        submit_job(Job.Kind.IMAGE_DELETION, title, Job.BACKGROUND_PRIORITY, digests=list(batch))


def run_image_deletion_job(job: Job, on_step: Callable[[], None]) -> None:
    if _try_delete_images(job.parameters["digests"]):
        renew_lease(job, parameters={"digests": []})
    else:
        requeue_job(job, min(LOCK_RETRY_SECONDS * job.attempt**2, MAX_LOCK_RETRY_SECONDS))


def delete_unused_images(digests: Iterable[str], owner_name: str) -> None:
    """Delete now, or in a job if another process is storing images. Do not call this under `prevent_image_deletion`."""
    for batch in batched(digests, BATCH_SIZE, strict=False):
        if not _try_delete_images(batch):
            request_image_deletion(batch, owner_name)


def _try_delete_images(digests: Iterable[str]) -> bool:
    try:
        # Do not block: a seeding or a backup may hold the shared lock for an hour.
        with acquire_exclusive_lock(IMAGES_LOCK, wait=False):
            for digest in _filter_unused_digests(set(digests)):
                delete_thumbnails(digest)
                default_storage.delete(get_features_key(digest))
                delete_image_files(digest)
    except LockUnavailableError:
        return False
    return True


def _filter_unused_digests(digests: set[str]) -> set[str]:
    digests -= set(Stimulus.objects.filter(digest__in=digests).values_list("digest", flat=True))
    for references in Scene.objects.exclude(references=[]).values_list("references", flat=True).iterator():
        digests.difference_update(references)
    for image_set in Upload.objects.filter(image_set__isnull=False).values_list("image_set", flat=True).iterator(1):
        digests -= IMAGE_SET_ADAPTER.validate_python(image_set).digests
    return digests
