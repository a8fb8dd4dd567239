import pytest
from django.contrib.auth.models import User

from console.permissions import Actor


@pytest.fixture
def researcher_actor(db):
    """A researcher who is a member of no study."""
    return Actor.from_user(User.objects.create(username="researcher"))
