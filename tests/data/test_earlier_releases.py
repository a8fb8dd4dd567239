import hashlib
import io
import json
import shutil
import sqlite3
from contextlib import closing
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener
from zipfile import ZipFile

import pytest
from django.core.files.storage import default_storage
from PIL import Image

from backups.stored_files import CACHE_DIRECTORIES
from generation.datasets.loading import load_objective
from generation.jobs.queue import retry_jobs
from generation.models import Job, TrainedScorer, Training, Tuning, Upload
from generation.runner import Runner
from raters.models import ProlificSubmission
from studies.models import Pair, Study
from tests.data.make import PASSWORD
from tests.support.images import decode_pixels
from tests.support.processes import Server, run_command
from tests.support.rater_client import RaterClient, parse_csv_rows
from tests.support.transfers import capture_command, export_texts

RELEASE_DIRECTORIES = sorted(path.parent for path in Path(__file__).parent.glob("*/directory"))
parametrize_releases = pytest.mark.parametrize("release", RELEASE_DIRECTORIES, ids=lambda path: path.name)
# A running worker fills the first, and the others need large pretrained networks or images.
EMPTY_TABLES = {"generation_worker", "generation_diversity", "generation_datasetsamples"}


def copy_data_directory(release, tmp_path):
    return shutil.copytree(release / "directory", tmp_path / "data")


def list_exported_slugs(release):
    return sorted(path.name for path in (release / "exports").iterdir())


def assert_exports_match(release, slug, read_export):
    """A later release may add columns and log lines, and its libraries may round differently."""

    def parse_expected(text):
        try:
            return pytest.approx(float(text), rel=1e-6, abs=1e-9, nan_ok=True), float
        except ValueError:
            return text, str

    for path in (release / "exports" / slug).iterdir():
        name, old_rows, new_rows = path.stem, parse_csv_rows(path.read_bytes()), parse_csv_rows(read_export(path.name))
        for old_row, new_row in zip(old_rows, new_rows[: len(old_rows)] if name == "log" else new_rows, strict=True):
            for column, text in old_row.items():
                expected, convert = parse_expected(text)
                # The outcome of the rater who was mid-block depends on the time since the export.
                assert convert(new_row[column]) == expected or text == "in_progress", (slug, name, column)


class StaffSession:
    def __init__(self, url, username):
        self.url, cookies = url, CookieJar()
        self.opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(cookies))
        self.fetch_path("/sign-in/")
        token = next(cookie.value for cookie in cookies if "csrf" in cookie.name)
        credentials = {"username": username, "password": PASSWORD, "csrfmiddlewaretoken": token}
        self.fetch_path("/sign-in/", urlencode(credentials))

    def fetch_path(self, path, body=None, **headers):
        with self.opener.open(Request(self.url + path, body and body.encode(), headers), timeout=60) as response:
            return response.read()


@parametrize_releases
def test_old_data_directory_opens_and_its_unfinished_rater_continues(release, tmp_path):
    unfinished_block = json.loads((release / "midway.json").read_text())
    rater_path = unfinished_block["rater"]

    with Server(EVOLGAN_DATA_DIR=copy_data_directory(release, tmp_path)) as server:
        admin = StaffSession(server.url, "admin")
        for slug in list_exported_slugs(release):
            assert_exports_match(
                release, slug, lambda name, slug=slug: admin.fetch_path(f"/studies/{slug}/export/{name}")
            )
        record = ZipFile(io.BytesIO(admin.fetch_path("/studies/evolved/export/record.zip?pictures")))
        for row in parse_csv_rows(record.read("stimuli.csv")):
            hashed_content = (
                f"{row['width']}x{row['height']}".encode() + decode_pixels(record.read(row["file"])).tobytes()
            )
            assert hashlib.sha256(hashed_content).hexdigest() == row["pixel_sha256"]
        assert b"sealed" in admin.fetch_path("/studies/unfinished/results/")
        overview = StaffSession(server.url, "researcher").fetch_path("/")
        assert (b"/studies/uploaded/" in overview, b"/studies/evolved/" in overview) == (True, False)

        for trial_token in unfinished_block["unanswered"]:
            image = Image.open(io.BytesIO(admin.fetch_path(f"{rater_path}{trial_token}/left.png")))
            assert image.format == ("PNG" if release.name in ("0.1.0", "0.2.0") else "WEBP")
            admin.fetch_path(rater_path + "vote", json.dumps({"trial": trial_token, "choice": "left"}))
        assert json.loads(admin.fetch_path(rater_path + "upcoming", "{}"))["done"]
        assert b"SIMULATED" in admin.fetch_path(rater_path)

        if "api_token" in unfinished_block:
            listing = admin.fetch_path("/api/v1/studies", Authorization=f"Bearer {unfinished_block['api_token']}")
            assert (b'"uploaded"' in listing, b'"evolved"' in listing) == (True, False)
            assert b"heavy" in admin.fetch_path(f"/leaderboard/{unfinished_block['leaderboard_key']}/")


@pytest.mark.django_db(transaction=True)
@parametrize_releases
def test_old_installation_restores_and_its_jobs_finish_and_its_dataset_loads(release, tmp_path):
    """In the scaled-out run, this moves the data from SQLite and a disk to PostgreSQL and a bucket."""
    if not (backup_path := release / "backup.zip").exists():
        backup_path = tmp_path / "backup.zip"
        result = run_command("backup", backup_path, EVOLGAN_DATA_DIR=copy_data_directory(release, tmp_path))
        assert result.returncode == 0, result.stderr

    capture_command("restore", backup_path)

    for slug in list_exported_slugs(release):
        assert_exports_match(release, slug, lambda name, texts=export_texts(slug): texts[name].encode())  # noqa: B008
    for path in filter(Path.is_file, (release / "directory/files").rglob("*")):
        key = path.relative_to(release / "directory/files")
        assert key.parts[0] in CACHE_DIRECTORIES or default_storage.exists(str(key))
    # The training would take too long. The loop above has checked its files.
    retry_jobs(Job.objects.exclude(kind=Job.Kind.TRAINING))
    Runner().run_due_jobs()
    assert not Tuning.objects.filter(finished_at=None).exists()
    assert set(Pair.objects.values_list("state", flat=True)) == {"ready"}
    assert Study.objects.get(slug="unfinished").invitations.count() == 2
    assert load_objective("tiny", "").generator.size == 16


@pytest.mark.django_db(transaction=True)
def test_pages_render_the_json_columns_of_an_old_backup(client):
    capture_command("restore", Path(__file__).parent / "0.2.0/backup.zip")
    assert client.login(username="admin", password=PASSWORD)

    for model, expected_text in ((Upload, "numbat"), (Training, "blobs"), (Tuning, "table.csv")):
        assert expected_text in client.get(model.objects.get().get_absolute_url()).text


@pytest.mark.django_db(transaction=True)
def test_leaderboard_scorer_and_prolific_rows_of_an_old_backup_are_usable(client):
    capture_command("restore", Path(__file__).parent / "0.3.0/backup.zip")
    assert client.login(username="admin", password=PASSWORD)

    for path, expected_text in (
        ("/studies/ranked/results/", "category"),
        ("/studies/ranked/metrics/", "psnr"),
        ("/studies/prompted/gallery/", "two dogs"),
        (TrainedScorer.objects.get().get_absolute_url(), "taste"),
    ):
        assert expected_text in client.get(path).text, path
    assert ProlificSubmission.objects.filter(status="APPROVED", rater__study__slug="ranked").count() == 9
    assert set(Study.objects.values_list("image_encoding", flat=True)) == {"jpg", "webp"}
    assert "int8" in export_texts("evolved")["methods.txt"]
    assert "a step count of 2" in export_texts("prompted")["methods.txt"]
    rater_client = RaterClient(Study.objects.get(slug="ranked"), "?PROLIFIC_PID=simulated-later")
    assert rater_client.fetch_image(rater_client.get_trial_tokens()[0], "left")["Content-Type"] == "image/jpeg"
    assert rater_client.answer_trials()["done"]


def test_latest_sample_has_a_row_in_every_table():
    with closing(
        sqlite3.connect(f"{RELEASE_DIRECTORIES[-1].as_uri()}/directory/db.sqlite3?immutable=1", uri=True)
    ) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        empty_tables = {name for name in names if not database.execute(f'SELECT 1 FROM "{name}"').fetchone()}

    assert {name for name in empty_tables if not name.startswith(("auth_", "django_"))} <= EMPTY_TABLES


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*/studies/*.zip")), ids=lambda path: path.stem)
def test_old_pack_imports_with_the_same_exports(db, path):
    capture_command("import", path)

    texts = export_texts(path.stem)
    assert_exports_match(path.parents[1], path.stem, lambda name: texts[name].encode())


def dump_database(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {sql: database.execute(f'SELECT * FROM "{name}"').fetchall() for name, sql in tables}


def test_upgrade_copies_the_database_first_and_changes_nothing_if_that_fails(tmp_path):
    data_directory = copy_data_directory(RELEASE_DIRECTORIES[0], tmp_path)
    database_path, backups_path = data_directory / "db.sqlite3", data_directory / "backups"
    initial_dump = dump_database(database_path)
    backups_path.write_text("This file prevents the creation of the directory.")

    failed_result = run_command("migrate", EVOLGAN_DATA_DIR=data_directory)

    assert (failed_result.returncode, dump_database(database_path)) == (1, initial_dump)
    assert failed_result.stderr.startswith("Error: The database was not upgraded")
    backups_path.unlink()

    first_result, second_result = (run_command("models", EVOLGAN_DATA_DIR=data_directory) for _ in range(2))

    (copy_path,) = backups_path.iterdir()
    assert str(copy_path) in first_result.stderr
    assert (second_result.returncode, second_result.stderr) == (0, "")
    assert dump_database(copy_path) == initial_dump != dump_database(database_path)


def test_upgrade_moves_the_django_admin_log_into_the_event_log(tmp_path):
    data_directory = copy_data_directory(RELEASE_DIRECTORIES[0], tmp_path)
    with closing(sqlite3.connect(data_directory / "db.sqlite3", isolation_level=None)) as database:
        database.execute(
            "INSERT INTO django_admin_log (action_time, object_repr, action_flag, change_message, user_id) "
            "SELECT '2027-01-01 10:00:00', 'researcher', 1, '', id FROM auth_user WHERE username = 'admin'"
        )
        assert run_command("migrate", EVOLGAN_DATA_DIR=data_directory).returncode == 0
        events = database.execute("SELECT actor, text, created_at FROM studies_event WHERE study_id IS NULL").fetchall()

    assert events == [("admin", "Added researcher under Accounts. ", "2027-01-01 10:00:00")]
