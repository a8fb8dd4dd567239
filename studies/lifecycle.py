"""A study's state (draft → open ⇄ paused → closed), seal, public ranking and members. Every change is logged."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from evolgan_core.errors import UserError
from studies.models import Event, Study, new_token

State = Study.State


def log_event(study: Study | None, actor: str, text: str) -> None:
    Event.objects.create(study=study, actor=actor, text=text)


def lock_study(study: Study) -> None:
    """Lock the study's row until the transaction ends, and reload it. Changes and pair assignment share this lock."""
    study.refresh_from_db(from_queryset=Study.objects.select_for_update(no_key=True))
    vars(study).pop("spec", None)


def check_unsealed(study: Study) -> None:
    if study.sealed:
        raise UserError(
            f"{study.slug} is sealed, so its outcomes stay hidden until an admin unseals it on its page.", code="sealed"
        )


def could_see_outcomes(study: Study) -> bool:
    """Whether any outcome is or has been visible to staff."""
    return study.outcomes_exposed or (
        not study.sealed and study.raters.filter(blocks__trials__vote__isnull=False).exists()
    )


def get_target_vote_count(study: Study, pair_count: int | None = None) -> int:
    """A caller that already has the study's `pair_count` saves a query by passing it."""
    if study.budgeted_vote_count:
        return study.budgeted_vote_count
    return study.ratings_per_pair * (study.count_pairs() if pair_count is None else pair_count)


@transaction.atomic
def open_study(study: Study, actor: str) -> None:
    """The first opening freezes `planned_vote_count` and the primary comparisons."""
    lock_study(study)
    if study.spec.recruitment.has_withheld_exits:
        raise UserError(
            f"The completion codes of {study.slug} were withheld from its pack or export. "
            "Enter them on its Change tab, or pack it again with --platform-ids.",
            code="exits_withheld",
        )
    if study.state == State.DRAFT:
        study.planned_vote_count, study.opened_at = get_target_vote_count(study), timezone.now()
        rows = study.comparisons.values_list("pk", "a__label", "b__label")
        primary_ids = [comparison_id for comparison_id, *labels in rows if study.spec.is_primary(labels)]
        study.comparisons.filter(pk__in=primary_ids).update(primary=True)
    _change_state(study, actor, State.OPEN, (State.DRAFT, State.PAUSED), "Opened the study.")


@transaction.atomic
def pause_study(study: Study, actor: str) -> None:
    lock_study(study)
    _change_state(study, actor, State.PAUSED, (State.OPEN,), "Paused the study.")


@transaction.atomic
def close_study(study: Study, actor: str, analysis_number: int | None = None) -> None:
    """`analysis_number` is the planned interim analysis at which the study closes, if there is one."""
    lock_study(study)
    study.final_analysis_number, study.closed_at = analysis_number, timezone.now()
    log_text = (
        f"Closed the study at planned look {analysis_number}."
        if analysis_number
        else "Closed the study, not at a planned look."
    )
    _change_state(study, actor, State.CLOSED, (State.OPEN, State.PAUSED), log_text)


@transaction.atomic
def reopen_leaderboard(study: Study, actor: str) -> None:
    """Make a closed leaderboard accept votes again. Without its completion codes, it becomes paused instead."""
    lock_study(study)
    if not study.spec.is_leaderboard:
        raise UserError(f"{study.slug} is not a leaderboard, so it cannot be reopened.", code="invalid_transition")
    state = State.PAUSED if study.spec.recruitment.has_withheld_exits else State.OPEN
    study.final_analysis_number = study.closed_at = None
    _change_state(study, actor, state, (State.CLOSED,), f"Reopened the leaderboard for more votes. It is {state}.")


@transaction.atomic
def set_sealed(study: Study, actor: str, sealed: bool) -> None:
    lock_study(study)
    if sealed == study.sealed:
        return
    # Otherwise an exclusion made while the results were visible would appear to be blind.
    if sealed and study.state == State.CLOSED:
        raise UserError(
            f"{study.slug} is closed and its results have been visible, so it is too late to seal them.", code="closed"
        )
    study.outcomes_exposed, study.sealed = could_see_outcomes(study), sealed
    study.save(update_fields=["sealed", "outcomes_exposed"])
    log_event(study, actor, "Sealed the results." if sealed else "Unsealed the results.")
    if sealed:
        unpublish_leaderboard(study, actor)


@transaction.atomic
def publish_leaderboard(study: Study, actor: str) -> None:
    """Give the study a new `leaderboard_key`, unless it has one. Anyone who has the key can read the ranking."""
    lock_study(study)
    check_unsealed(study)
    if study.leaderboard_key is None:
        study.leaderboard_key = new_token()
        study.save(update_fields=["leaderboard_key"])
        log_event(study, actor, "Published the ranking.")


@transaction.atomic
def unpublish_leaderboard(study: Study, actor: str) -> None:
    lock_study(study)
    if study.leaderboard_key is not None:
        study.leaderboard_key = None
        study.save(update_fields=["leaderboard_key"])
        log_event(study, actor, "Unpublished the ranking.")


@transaction.atomic
def set_member(study: Study, user: User, actor: str, is_member: bool) -> None:
    if is_member != study.members.contains(user):
        (study.members.add if is_member else study.members.remove)(user)
        log_event(study, actor, f"{'Added' if is_member else 'Removed'} the researcher {user.username}.")


def _change_state(study: Study, actor: str, new_state: str, source_states: tuple[str, ...], log_text: str) -> None:
    if study.state == new_state:
        return
    if study.state not in source_states:
        current_state = "a draft" if study.state == State.DRAFT else study.state
        raise UserError(f"{study.slug} is {current_state}, so it cannot be {new_state} now.", code="invalid_transition")
    study.state = new_state
    study.save()
    log_event(study, actor, log_text)
