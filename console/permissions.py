"""Who may perform an action. Admins are superusers; researchers are a study's members."""

from dataclasses import dataclass
from typing import Self

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db.models import TextChoices

from studies.models import Study


class Role(TextChoices):
    RESEARCHER = "researcher"
    ADMIN = "admin"
    DEACTIVATED = "off"

    @classmethod
    def from_user(cls, user: User) -> Role:
        return cls.DEACTIVATED if not user.is_active else cls.ADMIN if user.is_superuser else cls.RESEARCHER


@dataclass(frozen=True)
class Actor:
    """The caller of a service. The log records `name`."""

    name: str
    # None for a local caller, such as a command. It can already write the database, so it has every permission.
    user: User | None

    @classmethod
    def from_user(cls, user: AbstractBaseUser | AnonymousUser) -> Self:
        if not isinstance(user, User) or not user.is_active:
            raise PermissionDenied("This action requires an active account.")
        return cls(user.get_username(), user)

    @property
    def is_admin(self) -> bool:
        return self.user is None or self.user.is_superuser


COMMAND_LINE_ACTOR = Actor("command line", None)


def require_admin(actor: Actor) -> None:
    if not actor.is_admin:
        raise PermissionDenied(f"{actor.name} is not an admin.")


def require_study_access(actor: Actor, study: Study) -> None:
    if not (actor.is_admin or Study.objects.visible_to(actor.user).filter(pk=study.pk).exists()):
        raise PermissionDenied(f"{actor.name} is not a member of the study {study.slug}.")
