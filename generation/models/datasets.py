"""Datasets, their sample images and their training."""

from itertools import chain
from operator import itemgetter

from django.db import models
from django.urls import reverse

from generation.models.jobs import Job


class Dataset(models.Model):
    """A generator that was trained or added on this installation. Bundled and catalogue datasets have no row."""

    name = models.SlugField(unique=True)
    title = models.CharField(max_length=200)
    # A storage key, or the identifier of a diffusers pipeline.
    generator_source = models.CharField(max_length=1000)
    # The storage key of the realism scorer's features. Only a trained dataset has one.
    realism_key = models.CharField(max_length=200, blank=True)
    size = models.IntegerField()
    takes_truncation = models.BooleanField(default=False)
    class_count = models.IntegerField(default=0)
    licence = models.CharField(max_length=200, blank=True, db_default="")
    provenance = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)


class DatasetSamples(models.Model):
    """The gallery's sample images of a bundled, catalogue or stored dataset."""

    dataset = models.CharField(max_length=200, unique=True)
    sample_keys = models.JSONField()


class Training(models.Model):
    """The training of a new dataset. The row is updated after each slice, and any worker can resume from it."""

    job = models.OneToOneField(Job, models.PROTECT, related_name="training")
    name = models.SlugField()
    # The origin of the photographs, and their terms of use.
    source = models.CharField(max_length=200)
    licence = models.CharField(max_length=200, blank=True)
    recipe = models.CharField(max_length=20)
    size = models.IntegerField()
    seed = models.IntegerField(default=0)
    budget_seconds = models.FloatField()
    photo_count = models.IntegerField()
    # The uploaded zip, until all of its photographs have been decoded.
    archive_key = models.CharField(max_length=200, blank=True)
    # The decoded photographs as one array, which is incomplete while archive_key is set.
    photos_key = models.CharField(max_length=200, blank=True)
    # The latest trainer state and the best generator.
    state_key = models.CharField(max_length=200, blank=True)
    generator_key = models.CharField(max_length=200, blank=True)
    # The TrainingMetrics of each checkpoint, as dictionaries.
    history = models.JSONField(default=list)
    # Storage keys of [sample, nearest photograph] pairs, for the latest checkpoint and the best.
    latest_samples = models.JSONField(default=list)
    best_samples = models.JSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)

    def get_absolute_url(self) -> str:
        return reverse("training", args=[self.pk])

    @property
    def elapsed_seconds(self) -> float:
        return self.history[-1]["seconds"] if self.history else 0

    @property
    def remaining_seconds(self) -> float:
        return max(0, self.budget_seconds - self.elapsed_seconds)

    @property
    def is_published(self) -> bool:
        return not (self.archive_key or self.photos_key)

    @property
    def storage_keys(self) -> set[str]:
        sample_keys = chain.from_iterable(self.latest_samples + self.best_samples)
        return {self.archive_key, self.photos_key, self.state_key, self.generator_key, *sample_keys}

    @property
    def best_metrics(self) -> dict[str, float] | None:
        return min(self.history, key=itemgetter("distance"), default=None)
