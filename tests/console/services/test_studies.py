import pytest
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR
from console.services import studies
from evolgan_core.errors import UserError


def test_a_member_cannot_manage_a_study(make_study, researcher_actor):
    study, user = make_study(), researcher_actor.user
    study.members.add(user)
    event_count = study.events.count()
    arguments_by_service = {
        studies.open_study: (),
        studies.pause_study: (),
        studies.close_study: (),
        studies.set_sealed: (True,),
        studies.set_published: (True,),
        studies.add_member: (user,),
        studies.remove_member: (user,),
        studies.retry_jobs: (),
        studies.cancel_jobs: (),
        studies.measure_diversity: (),
    }

    for service, arguments in arguments_by_service.items():
        with pytest.raises(PermissionDenied):
            service(researcher_actor, study, *arguments)

    assert study.events.count() == event_count


def test_only_a_member_reads_a_study(make_study, researcher_actor):
    study = make_study()
    study.scenes.update(references=["digest", "second"])
    comparison, scene = study.comparisons.get(), study.scenes.first()

    with pytest.raises(PermissionDenied):
        studies.export_study_file(researcher_actor, study)
    with pytest.raises(PermissionDenied):
        studies.get_ready_pairs(researcher_actor, study, comparison)
    with pytest.raises(PermissionDenied):
        studies.get_reference_digest(researcher_actor, study, scene.pk)
    study.members.add(researcher_actor.user)

    assert 'slug = "marsupials"' in studies.export_study_file(researcher_actor, study)
    assert studies.get_ready_pairs(researcher_actor, study, comparison).count() == 8
    assert studies.get_reference_digest(researcher_actor, study, scene.pk) == "digest"
    digests = [studies.get_reference_digest(researcher_actor, study, scene.pk, index) for index in (-1, 1, 2)]
    assert digests == [None, "second", None]


def test_a_sealed_studys_images_are_not_readable_even_through_another_study(make_study):
    sealed_study, other_study = make_study(slug="sealed", sealed=True), make_study(slug="other")
    sealed_study.scenes.update(references=["digest"])
    comparison, scene = sealed_study.comparisons.get(), sealed_study.scenes.first()

    with pytest.raises(UserError, match="is sealed"):
        studies.get_ready_pairs(COMMAND_LINE_ACTOR, sealed_study, comparison)
    with pytest.raises(UserError, match="is sealed"):
        studies.get_reference_digest(COMMAND_LINE_ACTOR, sealed_study, scene.pk)
    assert not studies.get_ready_pairs(COMMAND_LINE_ACTOR, other_study, comparison).exists()
    assert studies.get_reference_digest(COMMAND_LINE_ACTOR, other_study, scene.pk) is None


def test_a_closed_study_cannot_be_sealed(make_study):
    study = make_study()
    studies.close_study(COMMAND_LINE_ACTOR, study)

    with pytest.raises(UserError, match="too late to seal"):
        studies.set_sealed(COMMAND_LINE_ACTOR, study, True)
    with pytest.raises(UserError, match="too late to seal"):
        make_study(opened=False, sealed=True)
