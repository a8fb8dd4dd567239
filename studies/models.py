"""Studies and what they compare. `studies.seeding` and `studies.lifecycle` hold the rules that change these rows."""

import secrets
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from evolgan_core.files.encodings import Encoding
from studies.spec.schema import DEFAULT_QUESTION, StudySpec


def new_token() -> str:
    # Hexadecimal, so that it cannot spell a condition's name by chance.
    return secrets.token_hex(16)


def new_link_key() -> str:
    return secrets.token_hex(6)


def compute_ratings_per_pair(spec: StudySpec, budgeted_vote_count: int | None, possible_pair_count: int | None) -> int:
    """Return the number of ratings that every pair needs. The remainder of a budget goes to the least rated pairs."""
    if budgeted_vote_count and possible_pair_count:
        return max(1, budgeted_vote_count // possible_pair_count)
    return spec.ratings_per_pair


class StudyQuerySet(models.QuerySet["Study"]):
    def visible_to(self, user: Any) -> StudyQuerySet:
        return self if user.is_superuser else self.filter(members=user)


class Study(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft"
        OPEN = "open"
        PAUSED = "paused"
        CLOSED = "closed"

    class UnblindedChange(models.TextChoices):
        EXCLUSION = "exclusion"  # Made before closing, so it also affected which votes were collected.
        WITHDRAWAL = "withdrawal"

    slug = models.SlugField(unique=True)
    title = models.CharField(max_length=200)
    # Identifies the study in raters' URLs, because the slug may reveal what is being tested.
    key = models.CharField(max_length=32, unique=True, default=new_link_key)
    state = models.CharField(max_length=10, choices=State, default=State.DRAFT)
    definition = models.JSONField()
    members = models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="studies")
    sealed = models.BooleanField(default=False)
    max_pairs_per_rater = models.IntegerField(default=0)
    max_image_width = models.IntegerField(default=0)
    max_image_height = models.IntegerField(default=0)
    # Raters get every image in this encoding. `studies.seeding.image_encoding` chooses it.
    image_encoding = models.CharField(
        max_length=4, choices=[(encoding.value, encoding.name) for encoding in Encoding], default=Encoding.WEBP.value
    )
    # Both are None without a vote budget. The first exceeds `vote_budget` once conditions or scenes have been added.
    budgeted_vote_count = models.IntegerField(null=True)
    possible_pair_count = models.BigIntegerField(null=True)
    # Identifies the public page of the ranking in its URL. None unless the ranking is published.
    leaderboard_key = models.CharField(max_length=32, unique=True, null=True, blank=True)
    # Frozen at the first opening.
    planned_vote_count = models.IntegerField(null=True)
    # Whether pairs or ratings were added after the first opening.
    extended = models.BooleanField(default=False)
    # The planned interim analysis (1 to 4) at which the study closed. None if it did not close at one.
    final_analysis_number = models.SmallIntegerField(null=True)
    # Whether the study has had votes while unsealed. Sealing it afterwards does not restore blinding.
    outcomes_exposed = models.BooleanField(db_default=False)
    # An irreversible change to the counted votes, made by someone who could see the outcomes.
    unblinded_change = models.CharField(max_length=10, choices=UnblindedChange, blank=True, db_default="")
    created_at = models.DateTimeField(auto_now_add=True)
    opened_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    objects = StudyQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "studies"

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.slug])

    def count_pairs(self) -> int:
        return sum(self.comparisons.values_list("pair_count", flat=True))

    @cached_property
    def spec(self) -> StudySpec:
        return StudySpec.model_validate(self.definition)

    @property
    def ratings_per_pair(self) -> int:
        return compute_ratings_per_pair(self.spec, self.budgeted_vote_count, self.possible_pair_count)


class Criterion(models.Model):
    """A question that raters answer about each pair. A study has at least one, and they are frozen at its opening."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="criteria", db_index=False)
    key = models.CharField(max_length=50)
    # An empty text selects the built-in question, in the study's language.
    text = models.TextField(blank=True)
    show_prompt = models.BooleanField(default=True)
    is_primary = models.BooleanField(default=True)
    # The asking order, from 0.
    position = models.SmallIntegerField()

    class Meta:
        ordering = ["position"]
        verbose_name_plural = "criteria"
        constraints = [
            models.UniqueConstraint(fields=["study", "key"], name="one_criterion_per_key"),
            models.UniqueConstraint(fields=["study", "position"], name="one_criterion_per_position"),
        ]

    @property
    def question(self) -> str:
        return self.text or DEFAULT_QUESTION


class Wave(models.Model):
    """One seeding that added pairs."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="waves")
    number = models.IntegerField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "number"], name="one_wave_per_number")]


class Condition(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="conditions")
    # The `source_type` of the StimulusSource that produces its images.
    source_type = models.CharField(max_length=50)
    label = models.CharField(max_length=500)
    dataset = models.CharField(max_length=200)
    # EvolGAN's factors. Its baseline has budget 1 and no scorer. Other sources leave all three empty.
    scorer = models.CharField(max_length=200, blank=True)
    budget = models.IntegerField(null=True)
    alpha = models.FloatField(null=True)
    is_baseline = models.BooleanField()
    # The source's other settings, such as a generator's truncation. Immutable.
    recipe = models.JSONField(default=dict)
    # Searches with the same α and stream draw the same mutations.
    stream = models.BigIntegerField(default=0)
    # What the latest import of its directory counted, such as missing images, by name.
    import_counts = models.JSONField(blank=True, default=dict, db_default={})

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "label"], name="one_condition_per_label")]


class Scene(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="scenes")
    key = models.CharField(max_length=500)
    # Shown with the scene's pairs: its prompt, and the digests of its reference images.
    caption = models.TextField(blank=True, db_default="")
    references = models.JSONField(blank=True, default=list, db_default=[])
    # Values by tag name, which split the results. Raters never see them.
    tags = models.JSONField(blank=True, default=dict, db_default={})
    # The hash of the JPEG headers that all its stimuli share. Meaningful only while the study's encoding is JPEG.
    jpeg_signature = models.CharField(max_length=16, blank=True, db_default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="one_scene_per_key")]


class Stimulus(models.Model):
    """The image of one scene under one condition. Seeding creates the row; `digest` is empty until the image exists."""

    scene = models.ForeignKey(Scene, models.PROTECT, related_name="stimuli", db_index=False)
    condition = models.ForeignKey(Condition, models.PROTECT, related_name="stimuli")
    wave = models.ForeignKey(Wave, models.PROTECT, related_name="stimuli")
    digest = models.CharField(max_length=64, db_default="")
    width = models.IntegerField(null=True)
    height = models.IntegerField(null=True)
    score0 = models.FloatField(null=True)
    score = models.FloatField(null=True)
    evaluation_count = models.IntegerField(null=True)
    # The number of latent coordinates in which `z` differs from `z0`.
    changed_coordinate_count = models.IntegerField(null=True)
    # The search's own score at the start and after each improvement, as [budget spent, score].
    trajectory = models.JSONField(null=True)
    # Little-endian float32.
    z0 = models.BinaryField(null=True)
    z = models.BinaryField(null=True)
    provenance = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scene", "condition"], name="one_stimulus_per_cell")]


class Metric(models.Model):
    """A per-image score that the results compare with the votes. Its values are the StimulusMetric rows of its name."""

    class Kind(models.TextChoices):
        TABLE = "table"
        REFERENCE = "reference"
        SCORER = "scorer"

    study = models.ForeignKey(Study, models.PROTECT, related_name="metrics", db_index=False)
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=10, choices=Kind)
    higher_is_better = models.BooleanField()
    # Its settings, its scorer's title or its table's file name.
    description = models.CharField(max_length=500)
    # Whether it is a scorer that was fitted to this study's votes. Stored, because a pack has no scorers.
    is_trained_on_study = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="one_metric_per_name")]


class StimulusMetric(models.Model):
    stimulus = models.ForeignKey(Stimulus, models.PROTECT, related_name="metrics", db_index=False)
    name = models.CharField(max_length=200)
    # What produced the value: the metric's settings, or the SHA-256 of the scorer's weights or of the table.
    version = models.CharField(max_length=200)
    # May be infinite, as is the PSNR of an image that equals its reference. Never NaN.
    value = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["stimulus", "name"], name="one_value_per_metric")]


class Comparison(models.Model):
    """Two conditions that raters choose between."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="comparisons")
    a = models.ForeignKey(Condition, models.PROTECT, related_name="+")
    b = models.ForeignKey(Condition, models.PROTECT, related_name="+")
    wave = models.ForeignKey(Wave, models.PROTECT, related_name="comparisons")
    # Comparisons linked by shared conditions have one family number. A scene's images may recur in a family.
    family = models.IntegerField(default=0)
    pair_count = models.IntegerField(default=0)
    primary = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["a", "b"], name="one_comparison_per_two_conditions")]


class Pair(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting"
        READY = "ready"
        HELD = "held"  # A job that its scene needs has failed permanently.

    comparison = models.ForeignKey(Comparison, models.PROTECT, related_name="pairs", db_index=False)
    scene = models.ForeignKey(Scene, models.PROTECT, related_name="pairs")
    wave = models.ForeignKey(Wave, models.PROTECT, related_name="pairs", db_index=False)
    a = models.ForeignKey(Stimulus, models.PROTECT, related_name="+")
    b = models.ForeignKey(Stimulus, models.PROTECT, related_name="+")
    state = models.CharField(max_length=10, choices=State, db_default=State.WAITING)
    identical = models.BooleanField(db_default=False)
    # Counted votes plus live reservations.
    assignment_count = models.IntegerField(db_default=0)
    # The number of those assignments with `a` on the left, minus the number with `a` on the right.
    side_imbalance = models.IntegerField(db_default=0)
    # Breaks ties between pairs with equal `assignment_count`.
    random_order = models.IntegerField()
    # An image is missing or damaged, so the pair is not assigned. It stays READY, so that its votes still count.
    image_missing = models.BooleanField(db_default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["comparison", "scene"], name="one_pair_per_cell")]
        indexes = [
            models.Index(
                fields=["comparison", "assignment_count", "random_order"],
                condition=Q(state="ready", image_missing=False),
                name="least_rated_pairs",
            ),
            models.Index(fields=["comparison"], condition=Q(image_missing=True), name="pairs_with_missing_image"),
            models.Index(fields=["wave", "state", "scene"], name="pairs_by_state"),
        ]


class Event(models.Model):
    """An entry in the audit log."""

    # None for an installation-wide event, such as a sign-in or a study's deletion.
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="events")
    actor = models.CharField(max_length=150)
    text = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
