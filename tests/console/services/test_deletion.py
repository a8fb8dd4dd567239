import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db.models import PROTECT, ProtectedError

from console.services.deletion import delete_study
from studies.models import Study
from tests.support.rater_client import RaterClient


def test_a_member_cannot_delete_a_study(make_study, researcher_actor):
    study = make_study(opened=False)
    study.members.add(researcher_actor.user)

    with pytest.raises(PermissionDenied):
        delete_study(researcher_actor, study, study.slug)

    assert Study.objects.get() == study


def test_no_foreign_key_cascades_to_votes(make_study):
    study = make_study()
    RaterClient(study).answer_trials(1)
    relations = [field for model in apps.get_models() for field in model._meta.fields if field.is_relation]
    foreign_keys = [field for field in relations if field.related_model._meta.app_label in ("studies", "raters")]

    assert {field.remote_field.on_delete for field in foreign_keys} == {PROTECT}
    with pytest.raises(ProtectedError):
        study.delete()
