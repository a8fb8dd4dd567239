import io
import json
import shutil
import stat
import threading

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.db import connection, connections
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Value
from django.test import Client

from backups.backup import write_backup
from backups.rows import build_row_adapter, get_fields, select_rows
from backups.staging import TRANSIENT_MODEL_LABELS, get_persistent_models
from backups.stored_files import list_keys
from generation.models import Job
from raters.models import Rater, Vote
from studies.images.storage import get_image_key
from studies.models import Condition, Stimulus, Study
from tests.support.rater_client import RaterClient
from tests.support.transfers import (
    capture_command,
    clear_installation,
    clear_storage,
    export_texts,
    read_archive_table,
    read_zip,
    replace_archive_table,
    update_manifest,
    write_zip,
)

pytestmark = pytest.mark.django_db(transaction=True)


def dump_installation():
    """Return every persistent row and every stored file."""
    rows = {model._meta.label: list(select_rows(model._base_manager.all())) for model in get_persistent_models()}
    return rows, {key: default_storage.open(key).read() for key in list_keys(default_storage)}


@pytest.fixture(autouse=True)
def _isolate_stored_files(settings, tmp_path):
    settings.LOCALE_PATHS = [tmp_path / "locale"]
    clear_storage()


@pytest.fixture
def backup_path(populated_study, tmp_path):
    capture_command("backup", tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def test_every_field_of_every_model_is_serializable():
    assert all(build_row_adapter(get_fields(model)) for model in apps.get_models(include_auto_created=True))


def test_transient_labels_name_existing_models():
    assert {model._meta.label_lower for model in apps.get_models()} >= TRANSIENT_MODEL_LABELS


def test_select_rows_rejects_an_override_of_an_unknown_column():
    with pytest.raises(ValueError, match=r"raters.Rater lacks: \['ticket'\]"):
        select_rows(Rater.objects.all(), ticket=Value(""))


def test_manifest_has_the_documented_keys(backup_path):
    manifest = json.loads(read_zip(backup_path)["archive.json"])

    assert list(manifest) == ["format", "kind", "version", "made_at", "migrations", "tables", "files", "notes"]
    assert list(manifest["tables"]["raters.vote"]) == ["columns", "rows"]


def test_restore_returns_every_row_and_file_and_raters_continue(populated_study, make_evolgan_study, tmp_path):
    make_evolgan_study(alphas=[float("inf")])
    Stimulus.objects.filter(digest="").update(z=bytes(range(256)), score=1 / 3)
    populated_study.members.add(User.objects.create_user("ada", password="a long password"))
    default_storage.save("of/a/later/feature", ContentFile(b"kept"))
    (translation_path := tmp_path / "locale/fr/LC_MESSAGES/django.po").parent.mkdir(parents=True)
    translation_path.write_text("Bonjour")
    expected_dump, expected_exports = dump_installation(), export_texts(populated_study.slug)

    output = capture_command("backup", tmp_path / "backup.zip")
    clear_installation()
    shutil.rmtree(tmp_path / "locale")
    capture_command("restore", tmp_path / "backup.zip")

    assert "2 studies, 26 answers and 26 files" in output
    assert dump_installation() == expected_dump
    assert export_texts(populated_study.slug) == expected_exports
    assert translation_path.read_text() == "Bonjour"
    assert Condition.objects.filter(alpha=float("inf")).exists()
    assert Job.objects.filter(state="queued").exists()
    assert Client().login(username="ada", password="a long password")
    assert populated_study.unfinished_client.answer_trials()["done"]
    consent = populated_study.spec.rating.consent_version
    assert RaterClient(populated_study, "?id=new", consent=consent, q_job="x").answer_trials()["done"]


def test_backup_is_private_and_contains_no_secret_key_or_session(populated_study, admin_client, settings, tmp_path):
    capture_command("backup", tmp_path / "backup.zip")

    content = b"".join(read_zip(tmp_path / "backup.zip").values())
    assert stat.S_IMODE((tmp_path / "backup.zip").stat().st_mode) == 0o600
    assert settings.SECRET_KEY.encode() not in content
    assert admin_client.session.session_key.encode() not in content


def test_backup_reads_one_snapshot_while_raters_enrol_and_vote(make_study, tmp_path):
    study, vote_counts = make_study(trials_per_rater=2, ratings_per_pair=100), []

    def simulate_rater():
        RaterClient(study).answer_trials()
        vote_counts.append(Vote.objects.count())
        connections.close_all()

    def vote_between_tables(step, *_):
        if step == "Writing rows":
            (thread := threading.Thread(target=simulate_rater)).start()
            thread.join()

    RaterClient(study).answer_trials()
    expected_dump = dump_installation()
    with (tmp_path / "backup.zip").open("wb") as file:
        write_backup(file, vote_between_tables)
    capture_command("restore", tmp_path / "backup.zip", "--replace")

    assert vote_counts == [4 + 2 * index for index in range(len(get_persistent_models()))]
    assert dump_installation() == expected_dump


def test_backup_contains_the_checkpoint_of_its_snapshot_despite_replacements(make_study, monkeypatch):
    study, original_open = make_study(), default_storage.open
    default_storage.save("checkpoints/1", ContentFile(b"1"))

    def replace_checkpoint(number):
        default_storage.save(f"checkpoints/{number + 1}", ContentFile(b"later"))
        Study.objects.filter(pk=study.pk).update(title=f"checkpoints/{number + 1}")
        default_storage.delete(f"checkpoints/{number}")
        connections.close_all()

    def open_after_replacement(key):
        if key in ("checkpoints/1", "checkpoints/2"):
            replace_checkpoint(int(key[-1]))
        return original_open(key)

    monkeypatch.setattr(default_storage, "open", open_after_replacement)
    write_backup(file := io.BytesIO())

    members = read_zip(file)
    assert read_archive_table(members, "studies.study")[0]["title"] == "checkpoints/3"
    assert members["files/checkpoints/3"] == b"later"


def test_backup_reports_a_missing_image_and_keeps_the_votes(populated_study, tmp_path):
    default_storage.delete(get_image_key(digest := Stimulus.objects.first().digest))

    output = capture_command("backup", tmp_path / "backup.zip")

    assert (
        f"had lost or damaged 1 image before this backup was made, such as the one with the digest {digest}" in output
    )
    assert len(read_archive_table(read_zip(tmp_path / "backup.zip"), "raters.vote")) == Vote.objects.count()


def test_overwriting_requires_an_option_and_replace_can_be_undone(backup_path, populated_study):
    populated_study.unfinished_client.answer_trials()
    later_dump, backup_content = dump_installation(), backup_path.read_bytes()

    with pytest.raises(CommandError, match=r"exists. Choose another name, or pass --overwrite"):
        capture_command("backup", backup_path)
    with pytest.raises(CommandError, match=r"already holds data \(studies: 1, answers: 32.*--replace"):
        capture_command("restore", backup_path)
    assert (dump_installation(), backup_path.read_bytes()) == (later_dump, backup_content)

    undo_command = capture_command("restore", backup_path, "--replace").partition("To undo this, run: ")[2]
    assert Vote.objects.count() == 26
    capture_command(*undo_command.split())
    assert dump_installation() == later_dump


def test_restore_rejects_a_corrupt_backup_and_changes_nothing(backup_path, tmp_path):
    members, expected_dump = read_zip(backup_path), dump_installation()
    votes, votes_name = read_archive_table(members, "raters.vote"), "tables/raters.vote.jsonl"
    image_name = next(name for name in members if name.startswith("files/"))

    def replace_votes(*rows):
        return replace_archive_table(members, "raters.vote", rows)

    members_by_error = {
        "has 25 rows instead of 26": members | {votes_name: members[votes_name].split(b"\n", 1)[1]},
        "violate a constraint.*UNIQUE": replace_votes(*votes, votes[0] | {"id": 10**6}),
        "violate a constraint.*foreign key": replace_archive_table(members, "raters.trial", []),
        f"row 1 of {votes_name}, cast_at": replace_votes(votes[0] | {"cast_at": "x"}),
        "23 stored files instead of 24": {name: members[name] for name in members.keys() - {image_name}},
        "lacks the table": update_manifest(members, tables={}),
        "a later release .'9.0'.": update_manifest(members, version="9.0", migrations=[["studies", "0099_later"]]),
        "holds one study, which `import` reads": update_manifest(members, kind="study"),
        "was not created by `backup` or `pack`": {"votes.csv": b""},
    }
    for error_pattern, altered_members in members_by_error.items():
        with pytest.raises(CommandError, match=error_pattern):
            capture_command("restore", write_zip(tmp_path / "altered.zip", altered_members), "--replace")
    image = members[image_name]
    (tmp_path / "altered.zip").write_bytes(backup_path.read_bytes().replace(image, image[::-1]))
    with pytest.raises(CommandError, match=r"webp is damaged in .*Bad CRC"):
        capture_command("restore", tmp_path / "altered.zip", "--replace")

    assert dump_installation() == expected_dump


def test_restore_accepts_an_extracted_or_nested_backup(backup_path, tmp_path):
    expected_dump = dump_installation()
    nested_members = {f"backup/{name}": content for name, content in read_zip(backup_path).items()}
    nested_path = write_zip(tmp_path / "nested.zip", nested_members | {"__MACOSX/._a": b""})
    shutil.unpack_archive(backup_path, tmp_path / "extracted")

    for source in (nested_path, tmp_path / "extracted"):
        clear_installation()
        capture_command("restore", source)
        assert dump_installation() == expected_dump


def test_restore_creates_the_permissions_that_the_backup_lacks(backup_path, tmp_path):
    expected_count = Permission.objects.count()
    members = replace_archive_table(read_zip(backup_path), "auth.permission", [])

    capture_command("restore", write_zip(tmp_path / "altered.zip", members), "--replace")

    assert Permission.objects.count() == expected_count


def test_backup_rejects_a_database_that_a_later_release_migrated(tmp_path):
    recorder = MigrationRecorder(connection)
    recorder.record_applied("studies", "0099_later")
    try:
        with pytest.raises(CommandError, match="A later release has migrated this database"):
            capture_command("backup", tmp_path / "backup.zip")
    finally:
        recorder.record_unapplied("studies", "0099_later")

    assert not list(tmp_path.iterdir())
