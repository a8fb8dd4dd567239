"""Manage staff accounts. An account is deactivated and never deleted, because log entries name it."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from console.permissions import Actor, Role, require_admin
from evolgan_core.errors import ErrorDetail, UserError
from studies.lifecycle import log_event


def create_account(actor: Actor, username: str, password: str, role: Role) -> User:
    require_admin(actor)
    user = User(username=username)
    _assign_role(user, role)
    _assign_password(user, password)
    with _translate_validation_error("username"):
        user.full_clean()
    with transaction.atomic():
        user.save()
        log_event(None, actor.name, f"Added the {role.label.lower()} account {user.username}.")
    return user


@transaction.atomic
def set_role(actor: Actor, user: User, role: Role) -> None:
    require_admin(actor)
    # An admin who cannot demote themselves cannot leave the site without an admin.
    if user == actor.user:
        raise UserError("Only another admin can change your role.", code="own_role")
    _assign_role(user, role)
    user.save(update_fields=["is_active", "is_superuser"])
    log_event(None, actor.name, f"Changed the account {user.username} to: {role.label.lower()}.")


def reset_password(actor: Actor, user: User, password: str) -> None:
    """Set the password of `user`, which ends all of their sessions."""
    require_admin(actor)
    _save_password(actor, user, password, f"Set the password of {user.username}.")


def change_own_password(actor: Actor, password: str) -> None:
    """The caller must have verified the actor's current password."""
    if actor.user is None:
        raise PermissionDenied(f"{actor.name} has no account.")
    _save_password(actor, actor.user, password, "Changed their password.")


def record_sign_in(actor: Actor) -> None:
    log_event(None, actor.name, "Signed in.")


def record_lockout(actor: Actor, attempt_count: int) -> None:
    log_event(None, actor.name, f"Was locked out at one address after {attempt_count} wrong passwords.")


def _assign_role(user: User, role: Role) -> None:
    user.is_active, user.is_superuser = role != Role.DEACTIVATED, role == Role.ADMIN


def _assign_password(user: User, password: str) -> None:
    with _translate_validation_error("password"):
        validate_password(password, user)
    user.set_password(password)


def _save_password(actor: Actor, user: User, password: str, log_text: str) -> None:
    # Hashing takes about half a second, so it precedes the transaction, which would block votes on SQLite.
    _assign_password(user, password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        log_event(None, actor.name, log_text)


@contextmanager
def _translate_validation_error(key: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise UserError.from_errors([ErrorDetail((key,), "invalid", message) for message in error.messages]) from error
