import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR, Actor
from console.services import backups
from evolgan_core.errors import UserError
from studies.models import Study
from tests.support.rater_client import RaterClient
from tests.support.transfers import read_archive_table, read_zip


@pytest.fixture
def study(make_study):
    return make_study(scenes=2)


@pytest.fixture
def member(study):
    study.members.add(user := User.objects.create(username="member"))
    return Actor.from_user(user)


def test_only_an_admin_writes_an_archive_to_the_server(study, member, tmp_path):
    with pytest.raises(PermissionDenied):
        backups.create_backup(member, tmp_path / "archive.zip")
    with pytest.raises(PermissionDenied):
        backups.pack_study(member, study, tmp_path / "archive.zip")

    assert not (tmp_path / "archive.zip").exists()


def test_only_an_admin_restores_or_imports(study, member, tmp_path):
    backups.pack_study(COMMAND_LINE_ACTOR, study, tmp_path / "study.zip")

    with pytest.raises(PermissionDenied):
        backups.restore_backup(member, tmp_path / "backup.zip", replace=True)
    with pytest.raises(PermissionDenied):
        backups.import_study(member, tmp_path / "study.zip", slug="copy")

    assert Study.objects.count() == 1


def test_download_pack_requires_membership(study):
    event_count = study.events.count()

    with pytest.raises(PermissionDenied):
        backups.download_pack(Actor.from_user(User.objects.create(username="other")), study, include_platform_ids=True)

    assert study.events.count() == event_count


def test_download_pack_logs_platform_ids_and_leaves_no_file(study, member):
    with backups.download_pack(member, study, include_platform_ids=True) as file:
        assert not list(settings.DATA_DIR.rglob("study.zip"))
        last_event = read_archive_table(read_zip(file), "studies.event")[-1]

    assert (last_event["actor"], last_event["text"]) == ("member", "Packed the study with raters' platform ids.")


def test_download_pack_applies_a_seal_that_follows_the_loading_of_the_study(study, member):
    Study.objects.update(sealed=True)

    with pytest.raises(UserError, match="is sealed"):
        backups.download_pack(member, study)


def test_an_admin_downloads_a_sealed_study_only_before_its_first_vote(make_study, admin_user):
    study, admin = make_study(sealed=True), Actor.from_user(admin_user)
    with backups.download_pack(admin, study) as file:
        assert read_archive_table(read_zip(file), "studies.study")[0]["sealed"]

    RaterClient(study).answer_trials(1)

    with pytest.raises(UserError, match="is sealed"):
        backups.download_pack(admin, study)
