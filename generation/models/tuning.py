"""The database state of a hyperparameter search that runs as jobs."""

from django.db import models
from django.urls import reverse

from generation.models.jobs import Job

# A search on photographs creates one dataset per role.
DATASET_ROLES = ("tuned", "standard")
# A search shows the state of its job that comes first in this order.
STATE_PRECEDENCE = (Job.State.FAILED, Job.State.CANCELLED, Job.State.RUNNING, Job.State.QUEUED, Job.State.DONE)
# The key in Job.parameters of a preempted job's checkpoints: their storage keys, by run key.
CHECKPOINTS_PARAMETER = "checkpoints"


class TuningQuerySet(models.QuerySet["Tuning"]):
    def reserving_dataset(self, dataset_name: str) -> TuningQuerySet:
        """Return the unfinished searches that will create `dataset_name`."""
        name, _, role = dataset_name.rpartition("-")
        return self.filter(config__name=name, finished_at=None) if name and role in DATASET_ROLES else self.none()


class Tuning(models.Model):
    """A search. Its state is a function of `config` and its candidate results, so any worker can continue it."""

    config = models.JSONField()
    jobs = models.ManyToManyField(Job, related_name="tunings")
    # Storage keys, until the search ends. For photographs, the decoded array replaces the uploaded file.
    upload_key = models.CharField(max_length=200, blank=True)
    photos_key = models.CharField(max_length=200, blank=True)
    # The current generation or the finalists: its name, its number of runs, and how many of those have no result.
    stage = models.CharField(max_length=50, blank=True)
    stage_size = models.IntegerField(default=0)
    pending_count = models.IntegerField(default=0)
    report = models.JSONField(default=dict)
    # Storage keys of the downloads, by file name.
    files = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    objects = TuningQuerySet.as_manager()

    def get_absolute_url(self) -> str:
        return reverse("tuning", args=[self.pk])

    @property
    def status_job(self) -> Job | None:
        """The job whose state represents the search."""
        return min(self.jobs.all(), key=lambda job: (STATE_PRECEDENCE.index(job.state), -job.error_count), default=None)

    @property
    def trained_count(self) -> int:
        return self.stage_size - self.pending_count

    def get_working_keys(self) -> list[str]:
        """Return the storage keys that only an unfinished search needs."""
        key_mappings = [
            *self.candidate_results.values_list("files", flat=True),
            *(job.parameters.get(CHECKPOINTS_PARAMETER, {}) for job in self.jobs.all()),
        ]
        return [self.upload_key, self.photos_key, *(key for mapping in key_mappings for key in mapping.values())]


class CandidateResult(models.Model):
    """The result of one run of an unfinished search."""

    tuning = models.ForeignKey(Tuning, models.CASCADE, related_name="candidate_results")
    # CandidateRun.key
    key = models.CharField(max_length=200)
    # Null if the training diverged.
    fitness = models.FloatField(null=True)
    # Storage keys of a final run's files, by file name.
    files = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tuning", "key"], name="one_result_per_candidate_run")]
