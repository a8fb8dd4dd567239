import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR, Role
from console.services.accounts import change_own_password, create_account, reset_password, set_role
from evolgan_core.errors import UserError
from studies.models import Event

PASSWORD = "a long pass phrase"


def test_a_researcher_cannot_manage_accounts(researcher_actor, admin_user):
    users_before = list(User.objects.order_by("pk").values())

    with pytest.raises(PermissionDenied):
        create_account(researcher_actor, "colleague", PASSWORD, Role.ADMIN)
    with pytest.raises(PermissionDenied):
        set_role(researcher_actor, admin_user, Role.DEACTIVATED)
    with pytest.raises(PermissionDenied):
        reset_password(researcher_actor, admin_user, PASSWORD)

    assert list(User.objects.order_by("pk").values()) == users_before
    assert not Event.objects.exists()


def test_an_actor_without_an_account_has_no_password_to_change():
    with pytest.raises(PermissionDenied):
        change_own_password(COMMAND_LINE_ACTOR, PASSWORD)


@pytest.mark.parametrize(("username", "password", "key"), [("new", "abc", "password"), ("admin", PASSWORD, "username")])
def test_create_account_rejects_a_weak_password_and_a_duplicate_username(admin_user, username, password, key):
    with pytest.raises(UserError) as raised:
        create_account(COMMAND_LINE_ACTOR, username, password, Role.RESEARCHER)

    assert {detail.path for detail in raised.value.errors} == {(key,)}
    assert User.objects.get() == admin_user
