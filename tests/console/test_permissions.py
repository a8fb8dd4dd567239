import pytest
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR, Actor, require_admin, require_study_access


@pytest.mark.parametrize("user", [AnonymousUser(), User(username="former", is_superuser=True, is_active=False)])
def test_an_anonymous_or_deactivated_user_cannot_be_an_actor(user):
    with pytest.raises(PermissionDenied):
        Actor.from_user(user)


def test_only_an_admin_and_the_command_line_pass_the_admin_check(admin_user, researcher_actor):
    require_admin(Actor.from_user(admin_user))
    require_admin(COMMAND_LINE_ACTOR)

    with pytest.raises(PermissionDenied):
        require_admin(researcher_actor)


def test_a_researcher_has_access_only_to_their_own_studies(make_study, admin_user, researcher_actor):
    own_study, other_study = make_study(slug="own"), make_study(slug="other")
    own_study.members.add(researcher_actor.user)

    require_study_access(researcher_actor, own_study)
    require_study_access(Actor.from_user(admin_user), other_study)
    require_study_access(COMMAND_LINE_ACTOR, other_study)
    with pytest.raises(PermissionDenied):
        require_study_access(researcher_actor, other_study)
