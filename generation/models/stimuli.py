"""Uploaded images, and measurements of generated ones."""

from django.db import models
from django.urls import reverse

from generation.models.jobs import Job
from studies.models import Condition


class SearchThroughput(models.Model):
    """The recent search speed of this installation's workers for one dataset and scorer, as decayed totals."""

    dataset = models.CharField(max_length=200)
    scorer = models.CharField(max_length=200)
    latent_dim = models.IntegerField()
    evaluation_count = models.FloatField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "scorer"], name="one_throughput_per_objective")]


class Diversity(models.Model):
    """The mean LPIPS distance between random pairs of one condition's images."""

    condition = models.OneToOneField(Condition, models.PROTECT, related_name="diversity")
    image_count = models.IntegerField()
    # How many of those images are stimuli of the study. The others were generated for this measurement only.
    study_image_count = models.IntegerField()
    mean = models.FloatField(null=True)
    standard_error = models.FloatField(null=True)


class Upload(models.Model):
    """A zip of images for studies, with one subdirectory for each condition."""

    name = models.SlugField(unique=True)
    archive_key = models.CharField(max_length=200)
    # [subdirectory name, image count] pairs.
    directories = models.JSONField()
    # The names of the archive's CSV and TSV files.
    tables = models.JSONField()
    # ImageImportOptions, under the keys of an [[images]] block.
    import_options = models.JSONField(default=dict)
    # The job that imports the archive, and its result.
    job = models.OneToOneField(Job, models.PROTECT, null=True, related_name="upload")
    image_set = models.JSONField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def get_absolute_url(self) -> str:
        return reverse("upload", args=[self.name])
