"""Files that API clients have uploaded, until they expire. This is a cache, so backups and packs omit it."""

from django.db import models
from django.db.models.functions import Now


class StagedBatch(models.Model):
    """The files of one request, concatenated into one stored file, so that storing them takes one disk sync."""

    storage_key = models.CharField(max_length=200)
    used_at = models.DateTimeField(db_default=Now())
    # The first study that imported any of its files, and whose deletion deletes it. That study may not exist yet.
    study_slug = models.CharField(max_length=50, blank=True, default="")


class StagedFile(models.Model):
    batch = models.ForeignKey(StagedBatch, models.CASCADE, related_name="files")
    # The SHA-256 of the file's bytes. Concurrent uploads may store one file in several batches.
    digest = models.CharField(max_length=64, db_index=True)
    offset = models.BigIntegerField()
    size = models.BigIntegerField()
