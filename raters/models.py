"""Raters and their blocks, trials and votes."""

import hashlib
import secrets
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse

from evolgan_core.db.queries import fetch_rows
from studies.models import Criterion, Pair, Study, new_token

# Omits characters that are easily confused, and E, which a spreadsheet may parse as an exponent.
CODE_ALPHABET = "ACDFGHJKMNPQRTVWXY34679"


# Migrations refer to new_code and new_pseudonym by name.
def new_code() -> str:
    """Generate an 8-character code that starts with a letter."""
    return secrets.choice(CODE_ALPHABET[:18]) + "".join(secrets.choice(CODE_ALPHABET) for _ in range(7))


def new_pseudonym() -> str:
    return f"r{secrets.token_hex(5)}"


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Consent(models.Model):
    """A version of the consent text that at least one rater accepted."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="consents")
    version = models.CharField(max_length=12)
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "version"], name="one_text_per_version")]


class Invitation(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="invitations")
    token = models.CharField(max_length=32, unique=True, default=new_token)
    used = models.BooleanField(default=False)


class Rater(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="raters")
    # The secret in this rater's URL. It is their only credential: raters get no cookies.
    token = models.CharField(max_length=32, unique=True, default=new_token)
    pseudonym = models.CharField(max_length=16, default=new_pseudonym)
    # Makes enrolment idempotent: a lowercase platform id, an invitation token, or the entry form's random token.
    enrolment_key = models.CharField(max_length=200)
    platform_id = models.CharField(max_length=200, blank=True)
    consent_version = models.CharField(max_length=12, blank=True)
    # Answers to the entry form's questions, by question key.
    answers = models.JSONField(default=dict)
    completion_code = models.CharField(max_length=8, default=new_code)
    # Non-empty if this rater is excluded from the results. Exclusion does not affect payment.
    exclusion_reason = models.TextField(blank=True)
    # Whether the rater would be excluded if only decisions made blind to their votes' outcomes applied.
    planned_exclusion = models.BooleanField(default=False)
    enrolled_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "enrolment_key"], name="one_rater_per_enrolment_key"),
            models.UniqueConstraint(fields=["study", "pseudonym"], name="one_rater_per_pseudonym"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("rate", args=[self.token])

    def fetch_block_ids(self) -> list[int]:
        """Filter trials by these. Without current statistics, PostgreSQL scans all trials for a join with blocks."""
        return [block_id for (block_id,) in fetch_rows("SELECT id FROM raters_block WHERE rater_id = %s", self.pk)]


class Block(models.Model):
    """The trials of one rating session. A live block reserves its unanswered pairs."""

    class State(models.TextChoices):
        LIVE = "live"
        EXPIRED = "lapsed"
        DONE = "done"

    study = models.ForeignKey(Study, models.PROTECT, related_name="+", db_index=False)
    rater = models.ForeignKey(Rater, models.PROTECT, related_name="blocks", db_index=False)
    number = models.IntegerField()
    # The Trial.Kind of each position. Trial rows are added as pairs become ready.
    trial_kinds = models.JSONField()
    # The number of counted positions that have no pair yet.
    unassigned_count = models.IntegerField(default=0)
    state = models.CharField(max_length=10, choices=State, default=State.LIVE)
    # A vote does not update this. get_enrolment_status extends it from the latest vote once it is overdue.
    reserved_until = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rater", "number"], name="one_block_per_number")]
        indexes = [models.Index(fields=["study", "reserved_until"], condition=Q(state="live"), name="live_blocks")]


class Trial(models.Model):
    class Kind(models.TextChoices):
        COUNTED = "counted"
        PRACTICE = "practice"
        CHECK = "check"  # The pair's `a` against a degraded copy, which replaces `b`.
        REPEAT = "repeat"
        INSTRUCTED = "instructed"  # An instruction check: a pair whose question is replaced by the side to choose.

    block = models.ForeignKey(Block, models.PROTECT, related_name="trials", db_index=False)
    position = models.IntegerField()
    token = models.CharField(max_length=32, unique=True)
    kind = models.CharField(max_length=10, choices=Kind)
    pair = models.ForeignKey(Pair, models.PROTECT, related_name="trials")
    a_on_left = models.BooleanField()
    # The side that an instruction check names, and None for every other kind. It is drawn independently of
    # `a_on_left`, which the instruction would otherwise reveal.
    target_on_left = models.BooleanField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["block", "position"], name="one_trial_per_position")]


class Vote(models.Model):
    """The answer to a trial. It has one CriterionChoice for each criterion of its study."""

    trial = models.OneToOneField(Trial, models.PROTECT, related_name="vote")
    # From the appearance of the images to the choice for the last criterion.
    response_ms = models.IntegerField(null=True)
    viewport_width = models.IntegerField(null=True)
    viewport_height = models.IntegerField(null=True)
    # Screen pixels per image pixel at the time of the vote.
    scale = models.FloatField(null=True)
    layout = models.CharField(max_length=12, blank=True, db_default="")
    # Cast after the study was paused or closed, or after the block expired. A late vote is still counted.
    late = models.BooleanField(db_default=False)
    cast_at = models.DateTimeField()

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("A vote is immutable: save() cannot update a stored vote.")
        super().save(*args, **kwargs)


class CriterionChoice(models.Model):
    class Choice(models.TextChoices):
        LEFT = "left"  # The upper image in the stacked layout.
        RIGHT = "right"
        TIE = "tie"

    # Queries reach a choice through its vote, so the unique constraint is the only index that an insert updates.
    vote = models.ForeignKey(Vote, models.PROTECT, related_name="choices", db_index=False)
    criterion = models.ForeignKey(Criterion, models.PROTECT, related_name="+", db_index=False)
    choice = models.CharField(max_length=5, choices=Choice)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vote", "criterion"], name="one_choice_per_criterion")]

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("A choice is immutable: save() cannot update a stored choice.")
        super().save(*args, **kwargs)


class Withdrawal(models.Model):
    """The receipt for an erased rater. The pseudonym identifies the rows to delete from earlier exports."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="withdrawals")
    receipt = models.CharField(max_length=8, default=new_code)
    pseudonym = models.CharField(max_length=16)
    vote_count = models.IntegerField()
    # hash_token of the rater's random token, so that their URL can tell them that their answers were erased.
    token_digest = models.CharField(max_length=64, blank=True, default="")
    created_at = models.DateTimeField(auto_now_add=True)


class Attempt(models.Model):
    """A rate-limit counter for one action and one hashed IP address. See throttle.py."""

    key = models.CharField(max_length=16, primary_key=True)
    count = models.IntegerField()
    expires_at = models.DateTimeField(db_index=True)


class ProlificStudy(models.Model):
    """A study's counterpart on Prolific, as it was last read. Amounts are in cents of `currency`."""

    # Prolific has further, transient statuses, which are stored as they are.
    class Status(models.TextChoices):
        UNPUBLISHED = "UNPUBLISHED"
        ACTIVE = "ACTIVE"
        PAUSED = "PAUSED"
        AWAITING_REVIEW = "AWAITING REVIEW"
        COMPLETED = "COMPLETED"

    study = models.OneToOneField(Study, models.PROTECT, related_name="prolific_study")
    # Empty until Prolific has confirmed the draft.
    remote_id = models.CharField(max_length=64, blank=True)
    workspace_id = models.CharField(max_length=64)
    currency = models.CharField(max_length=3)
    # While False, as after a restore, nothing is sent to Prolific.
    is_connected = models.BooleanField(default=True)
    status = models.CharField(max_length=32, blank=True)
    place_count = models.IntegerField(default=0)
    reward_cents = models.IntegerField(default=0)
    minutes = models.IntegerField(default=0)
    total_cost_cents = models.BigIntegerField(default=0)
    # A request whose effect has not been read yet: "CREATE", or the action of a transition.
    pending_action = models.CharField(max_length=10, blank=True)
    pending_since = models.DateTimeField(null=True)
    # Whether this installation paused it. A pause that was made on Prolific's site is never undone automatically.
    resumes_automatically = models.BooleanField(default=False)
    # Study.state at the latest attempt to synchronise. A difference makes the next attempt due at once.
    attempted_state = models.CharField(max_length=10, blank=True)
    next_sync_at = models.DateTimeField(null=True)
    # The start of the latest successful synchronisation, and of the latest reading of all submissions.
    synced_at = models.DateTimeField(null=True)
    listed_at = models.DateTimeField(null=True)
    # Prolific's counts at `listed_at`. They are only compared, to detect a change with one request.
    submission_counts = models.JSONField(default=dict)
    error = models.TextField(blank=True)
    failure_count = models.IntegerField(default=0)

    def update_fields(self, **values: Any) -> None:
        """Store only `values`, so that a stale instance cannot undo a concurrent disconnection."""
        ProlificStudy.objects.filter(pk=self.pk).update(**values)
        vars(self).update(values)


class ProlificSubmission(models.Model):
    """It omits the participant's id, so that a withdrawal leaves no copy of it."""

    class Status(models.TextChoices):
        AWAITING_REVIEW = "AWAITING REVIEW"
        APPROVED = "APPROVED"
        PARTIALLY_APPROVED = "PARTIALLY APPROVED"
        REJECTED = "REJECTED"
        RETURNED = "RETURNED"
        TIMED_OUT = "TIMED-OUT"
        SCREENED_OUT = "SCREENED OUT"

    prolific_study = models.ForeignKey(ProlificStudy, models.PROTECT, related_name="submissions", db_index=False)
    remote_id = models.CharField(max_length=64)
    rater = models.ForeignKey(Rater, models.PROTECT, null=True, related_name="+")
    status = models.CharField(max_length=32)
    # The completion code that the participant entered.
    code = models.CharField(max_length=100, blank=True)
    started_at = models.DateTimeField(null=True)
    approval_requested_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["prolific_study", "remote_id"], name="one_row_per_submission")]
