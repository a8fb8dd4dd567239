import pytest
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR
from console.services import seeding
from console.study_design import compute_spec_digest
from evolgan_core.errors import UserError
from generation.models import Job
from studies.models import Study
from studies.sources import build_design
from studies.spec.toml import parse_spec


def build_flowers_design(slug, seed_count=2, **keys):
    block = {"dataset": "flowers", "budgets": [3], "seeds": seed_count}
    return build_design(parse_spec({"slug": slug, "evolgan": [block], **keys}), get_image_set=None)


def get_error_codes(service, *arguments):
    with pytest.raises(UserError) as raised:
        service(COMMAND_LINE_ACTOR, *arguments)
    return [detail.code for detail in raised.value.errors]


def test_a_member_cannot_seed_change_or_preview(make_evolgan_study, researcher_actor, tmp_path):
    study, design = make_evolgan_study(), build_flowers_design("new")
    study.members.add(researcher_actor.user)
    job_count = Job.objects.count()
    arguments_by_service = {
        seeding.seed_study_file: (tmp_path / "absent.toml",),
        seeding.seed_demo_study: (tmp_path / "absent.toml",),
        seeding.seed_study: (design.spec, tmp_path),
        seeding.create_study: (design,),
        seeding.update_study: (study, build_flowers_design(study.slug, 4), compute_spec_digest(study)),
        seeding.preview_design: (design, None),
        seeding.restore_repaired_pairs: (study,),
    }

    for service, arguments in arguments_by_service.items():
        with pytest.raises(PermissionDenied):
            service(researcher_actor, *arguments)

    assert (Study.objects.get().spec, Job.objects.count()) == (study.spec, job_count)


def test_create_study_does_not_change_a_study_that_took_the_slug_concurrently(make_evolgan_study, monkeypatch):
    study = make_evolgan_study()
    monkeypatch.setattr(seeding, "check_slug_available", lambda slug: None)

    assert get_error_codes(seeding.create_study, build_flowers_design(study.slug, 4)) == ["duplicate"]
    assert Study.objects.get().count_pairs() == 2


def test_create_study_rejects_an_unsealed_clone_of_a_sealed_study(make_evolgan_study):
    original = make_evolgan_study(sealed=True)

    assert get_error_codes(seeding.create_study, build_flowers_design("clone"), original) == ["sealed"]
    assert Study.objects.get() == original


def test_update_study_compares_the_digest_with_the_stored_spec(make_evolgan_study):
    stale_study = make_evolgan_study()
    spec_digest = compute_spec_digest(stale_study)
    make_evolgan_study(title="Changed meanwhile")

    design = build_flowers_design(stale_study.slug, 4)
    assert get_error_codes(seeding.update_study, stale_study, design, spec_digest) == ["stale_spec"]
    assert Study.objects.get().title == "Changed meanwhile"


def test_update_study_rejects_a_design_for_another_slug(make_evolgan_study):
    study, design = make_evolgan_study(), build_flowers_design("other")

    assert get_error_codes(seeding.update_study, study, design, compute_spec_digest(study)) == ["frozen"]
    assert Study.objects.get() == study
