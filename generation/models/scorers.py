"""Scorers that are trained on votes."""

from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse

from generation.models.jobs import Job
from studies.models import Study


class TrainedScorerQuerySet(models.QuerySet["TrainedScorer"]):
    def trained(self) -> TrainedScorerQuerySet:
        return self.exclude(sha256="")


class TrainedScorer(models.Model):
    """A scorer of this installation. Until `sha256` is set, the row only reserves the name for its job."""

    name = models.SlugField(unique=True)
    # None if a command trained it.
    job = models.OneToOneField(Job, models.PROTECT, null=True, related_name="trained_scorer")
    # None for a vote file. The scorer outlives its study, which `provenance` still names.
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="trained_scorers")
    # The storage key of the TrainingVotes, until the job has finished.
    votes_key = models.CharField(max_length=200, blank=True)
    sha256 = models.CharField(max_length=64, blank=True)
    provenance = models.JSONField()
    # Of the raters whose votes it was trained on. Unlike `provenance`, they are not written to its file.
    rater_pseudonyms = models.JSONField(default=list)
    # A ScorerEvaluation. It is empty until the scorer is trained.
    evaluation = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TrainedScorerQuerySet.as_manager()

    class Meta:
        # The name is also a file name, and some file systems ignore letter case.
        constraints = [models.UniqueConstraint(Lower("name"), name="unique_scorer_name")]

    def get_absolute_url(self) -> str:
        return reverse("scorer", args=[self.name])

    def is_trained_on(self, study: Study) -> bool:
        """Pseudonyms are random and survive an export or a pack, so they also identify the study of a vote file."""
        pseudonyms = study.raters.values_list("pseudonym", flat=True)
        return self.study_id == study.pk or not set(self.rater_pseudonyms).isdisjoint(pseudonyms)

    @property
    def is_trained(self) -> bool:
        return bool(self.sha256)

    @property
    def weights_key(self) -> str:
        """The storage key of its file. It has the hash, so no other scorer's file can replace it."""
        return f"weights/{self.sha256}" if self.sha256 else ""

    @property
    def is_better_than_chance(self) -> bool:
        return self.evaluation.get("is_better_than_chance", False)

    @property
    def is_sealed(self) -> bool:
        """A study can be sealed after training. The evaluation and the weights then reveal its outcomes."""
        return self.study is not None and self.study.sealed

    @property
    def criterion(self) -> str:
        return self.provenance["criterion"]

    @property
    def title(self) -> str:
        return f"Linear Bradley-Terry head on DINOv2 features, trained on {self.provenance['vote_count']:,} votes"

    @property
    def progress(self) -> float:
        """The fraction of the images whose features are cached."""
        return 1 if self.is_trained else self._get_job_result().get("progress", 0)

    @property
    def follow_up_url(self) -> str:
        return self._get_job_result().get("follow_up_url", "")

    def _get_job_result(self) -> dict:
        return (self.job and self.job.result) or {}
