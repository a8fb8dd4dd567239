import json
import zipfile

import pytest

from backups.importing import import_study
from backups.restore import restore_backup
from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from evolgan_core.files import archives
from raters.models import Vote
from studies.models import Stimulus
from studies.spec.toml import parse_spec
from tests.fuzz.harness import get_error_message, run_fuzz_cases
from tests.fuzz.mutations import TEXTS, mutate_bytes, mutate_values
from tests.fuzz.study_checks import assert_study_works, get_row_counts, roll_back_on_success
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.transfers import (
    POPULATED_STUDY_OPTIONS,
    capture_command,
    read_archive_table,
    read_zip,
    replace_archive_table,
    simulate_raters,
    write_zip,
)


def mutate_zip(rng, valid_path, output_path):
    """Mutate the zip's own bytes, or write a valid zip in which one member's bytes or name are mutated."""
    members = read_zip(valid_path)
    name = rng.choice(sorted(members))
    match rng.randrange(5):
        case 0 | 1:
            output_path.write_bytes(mutate_bytes(rng, valid_path.read_bytes()))
            return output_path
        case 2 | 3:
            members[name] = mutate_bytes(rng, members[name])
        case _:
            parts = name.split("/")
            parts[rng.randrange(len(parts))] = rng.choice(TEXTS) + rng.choice(["", ".png"])
            mutated_name = "/".join(parts).partition("\0")[0] or "x"
            members[mutated_name] = members[name] if rng.random() < 0.5 else members.pop(name)
    return write_zip(output_path, members)


def mutate_archive(rng, valid_path, output_path):
    """Usually mutate the rows or the manifest, since the zip's checksums detect only accidental changes."""
    members, selector = read_zip(valid_path), rng.random()
    manifest = json.loads(members["archive.json"])
    if selector < 0.2:
        return mutate_zip(rng, valid_path, output_path)
    if selector < 0.3:
        return write_zip(output_path, members | {"archive.json": json.dumps(mutate_values(rng, manifest))})
    label = rng.choice([label for label, table in manifest["tables"].items() if table["rows"]])
    rows = mutate_values(rng, read_archive_table(members, label))
    return write_zip(output_path, replace_archive_table(members, label, [row for row in rows if isinstance(row, dict)]))


def test_a_mutated_image_zip_is_seeded_completely_or_rejected(db, tmp_path):
    write_image_directory(tmp_path / "renders", CONDITIONS[:2], 2, 8)
    images = {str(path.relative_to(tmp_path)): path.read_bytes() for path in sorted(tmp_path.rglob("*.png"))}
    valid_path = write_zip(tmp_path / "valid.zip", images)
    spec = parse_spec({"slug": "fuzzed", "compare": "all", "images": [{"folder": "mutated.zip"}]})

    def seed_mutated_zip(rng):
        mutate_zip(rng, valid_path, tmp_path / "mutated.zip")
        with roll_back_on_success():
            assert seed_study(COMMAND_LINE_ACTOR, spec, tmp_path).new_pair_count
            assert not Stimulus.objects.filter(digest="").exists()

    run_fuzz_cases(150, seed_mutated_zip, get_row_counts)


@pytest.fixture
def small_study(make_study):
    """A study with votes, in which one condition has the columns of a generated one."""
    study = make_study(
        **POPULATED_STUDY_OPTIONS | {"conditions": 2, "scenes": 5, "trials_per_rater": 2, "ratings_per_pair": 9}
    )
    simulate_raters(study, rater_count=4)
    recipe = {"dataset": "absent", "truncation": None, "class_label": None}
    study.conditions.filter(label="quokka").update(
        source_type="evolgan", scorer="realism", budget=2, alpha=0, recipe=recipe
    )
    provenance = {f"{model}_{suffix}": "x" for model in ("generator", "scorer") for suffix in ("title", "sha256")}
    provenance |= {"precision": "float32", "device": "cpu"}
    Stimulus.objects.filter(condition__label="quokka").update(
        z0=bytes(8), z=bytes(8), score0=0.1, score=0.2, trajectory=[[1, 0.1], [2, 0.2]], provenance=provenance
    )
    return study


def test_a_mutated_pack_is_imported_as_a_working_study_or_rejected(small_study, tmp_path, admin_client):
    capture_command("pack", small_study.slug, valid_path := tmp_path / "valid.zip", "--platform-ids")
    with roll_back_on_success():
        import_study(valid_path, "test", "copy")

    def import_mutated_pack(rng):
        with roll_back_on_success():
            result = import_study(mutate_archive(rng, valid_path, tmp_path / "mutated.zip"), "test", "copy")
            assert_study_works(result.study, admin_client)

    run_fuzz_cases(50, import_mutated_pack, get_row_counts)


@pytest.mark.django_db(transaction=True)
def test_a_mutated_backup_is_restored_completely_or_rejected(isolated_storage, small_study, tmp_path):
    capture_command("backup", valid_path := tmp_path / "valid.zip")

    def restore_mutated_backup(rng):
        result = restore_backup(mutate_archive(rng, valid_path, tmp_path / "mutated.zip"), replace=True)
        assert Vote.objects.count() == result.manifest.tables["raters.vote"].row_count

    run_fuzz_cases(25, restore_mutated_backup, get_row_counts)


def test_a_pack_that_would_exhaust_resources_is_rejected(small_study, tmp_path, monkeypatch):
    def get_import_error(path):
        return get_error_message(lambda: import_study(path, "test", "copy"))

    capture_command("pack", small_study.slug, valid_path := tmp_path / "valid.zip")
    with zipfile.ZipFile(tmp_path / "bzip2.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("archive.json", bytes(10**6))
    assert "unsupported compression method" in get_import_error(tmp_path / "bzip2.zip")
    for row in (b" " * 2**24, b"[" * 10**6):
        altered_path = write_zip(tmp_path / "row.zip", read_zip(valid_path) | {"tables/studies.study.jsonl": row})
        assert "row 1 of tables/studies.study" in get_import_error(altered_path)
    monkeypatch.setattr(archives, "MAX_INDEX_BYTES", 100)
    assert "too many files" in get_import_error(valid_path)
