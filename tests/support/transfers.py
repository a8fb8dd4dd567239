"""A study with rows in every table, and helpers that read, compare and modify backups and packs."""

import io
import json
import random
import zipfile

from django.core.files.storage import default_storage
from django.core.management import call_command

from analytics.exports.csvs import StudyExport
from analytics.exports.dictionary import CSV_FILES
from backups.stored_files import list_keys
from evolgan_core.db.snapshot import open_snapshot
from raters.administration import set_exclusion, withdraw_rater
from studies.models import Study
from tests.support.rater_client import RaterClient

# Keyword arguments for the make_study fixture.
POPULATED_STUDY_OPTIONS = {
    "conditions": 3,
    "scenes": 8,
    "size": 8,
    "trials_per_rater": 5,
    "title": 'Naïve "quokkas", 花 🙂',
    "rating": {"consent": "I agree.", "allow_ties": True, "practice": 1, "checks": 1, "repeats": 1},
    "criteria": [{"key": "fit", "text": "Closer?"}, {"key": "looks", "text": "Nicer?", "show_prompt": False}],
    "questions": [{"key": "job", "text": "Job?"}],
    "recruitment": {"via": "platform", "id_parameter": "id", "blocklist": ["secret-blocked"]},
}


def simulate_raters(study, rater_count=5):
    """The first rater is excluded, the second withdraws, and the last is mid-block. Return the last one's client."""
    rng, consent = random.Random(0), study.spec.rating.consent_version
    clients = [
        RaterClient(study, f"?id=secret-{index}", consent=consent, q_job="=a\\b") for index in range(rater_count)
    ]
    for client in clients:
        client.answer_trials(
            2 if client is clients[-1] else None,
            lambda _: [rng.choice(["left", "right", "tie"]) for _ in study.spec.get_criteria()],
        )
    set_exclusion(clients[0].rater, "too fast", "test")
    withdraw_rater(clients[1].rater, "test")
    return clients[-1]


def capture_command(*arguments):
    """Run a management command in this process, and return its standard output."""
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output)
    return output.getvalue()


def export_texts(slug):
    """Return every CSV of a study and its methods paragraph, by file name."""
    export, texts = StudyExport(Study.objects.get(slug=slug)), {}
    with open_snapshot():
        for name in CSV_FILES:
            export.write_csv(name, file := io.StringIO())
            texts[name] = file.getvalue()
        return texts | {"methods.txt": export.results.methods}


def read_zip(path):
    """Return the content of each member, by name. The functions below take this dictionary as `members`."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def read_archive_table(members, label):
    columns = json.loads(members["archive.json"])["tables"][label]["columns"]
    return [dict(zip(columns, json.loads(line), strict=True)) for line in members[f"tables/{label}.jsonl"].splitlines()]


def replace_archive_table(members, label, rows):
    """Return a copy of `members` with `rows` in the table `label`, and with their count in the manifest."""
    manifest = json.loads(members["archive.json"])
    manifest["tables"][label]["rows"] = len(rows)
    lines = "".join(json.dumps(list(row.values())) + "\n" for row in rows)
    return members | {"archive.json": json.dumps(manifest).encode(), f"tables/{label}.jsonl": lines.encode()}


def update_manifest(members, **changes):
    return members | {"archive.json": json.dumps(json.loads(members["archive.json"]) | changes).encode()}


def clear_storage():
    for key in list(list_keys(default_storage)):
        default_storage.delete(key)


def clear_installation():
    capture_command("flush", "--no-input")
    clear_storage()
