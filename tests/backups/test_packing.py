"""Pack a study, and import the pack."""

import numpy as np
import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError

from generation.jobs.queue import retry_study_jobs
from generation.models import Job
from generation.runner import Runner
from raters.models import Rater, Trial, Vote
from studies import lifecycle
from studies.images.storage import get_image_digests, get_image_key, read_image_bytes, store_image
from studies.models import Condition, Pair, Stimulus, Study
from tests.support.rater_client import RaterClient, post_enrolment
from tests.support.transfers import (
    capture_command,
    export_texts,
    read_archive_table,
    read_zip,
    replace_archive_table,
    update_manifest,
    write_zip,
)
from tests.sweep.database import populate_database


def pack_study(study, directory, *options):
    capture_command("pack", study.slug, directory / "study.zip", "--overwrite", *options)
    return directory / "study.zip"


def import_copy(study, directory, *options):
    capture_command("import", pack_study(study, directory, *options), "--slug", "copy")
    return Study.objects.get(slug="copy")


def get_values(model, study, *columns):
    return list(model.objects.filter(wave__study=study).order_by("pk").values_list(*columns))


def test_imported_study_has_identical_exports(populated_study, make_study, tmp_path, admin_client):
    RaterClient(make_study(slug="another")).answer_trials()
    lifecycle.close_study(populated_study, "test")

    copy = import_copy(populated_study, tmp_path)

    original_texts, copy_texts = export_texts(populated_study.slug), export_texts(copy.slug)
    original_log, copy_log = original_texts.pop("log.csv"), copy_texts.pop("log.csv")
    assert copy_log.splitlines()[:-1] == original_log.splitlines()
    assert "Imported the study, as release" in copy_log.splitlines()[-1]
    assert copy_texts == original_texts
    assert (copy.state, copy.title, copy.created_at) == ("closed", populated_study.title, populated_study.created_at)
    for page in ("", "results/", "raters/"):
        assert admin_client.get(copy.get_absolute_url() + page).status_code == 200


def test_pack_includes_prompts_references_tags_trajectories_and_diversity(db, tmp_path):
    study = populate_database()
    references = [store_image(np.full((4, 4, 3), value, np.uint8)).digest for value in (1, 2, 3)]
    study.scenes.update(caption="A prompt", references=references, tags={"category": "花"})
    digests = get_image_digests(Study.objects.filter(pk=study.pk))
    pack_path = pack_study(study, tmp_path)
    for digest in digests:
        default_storage.delete(get_image_key(digest))

    capture_command("import", pack_path, "--slug", "copy")

    columns = ("scene__caption", "scene__references", "scene__tags", "trajectory", "condition__diversity__mean")
    copy_rows = get_values(Stimulus, Study.objects.get(slug="copy"), *columns)
    assert copy_rows == get_values(Stimulus, study, *columns)
    assert all(map(all, copy_rows))
    assert all(map(read_image_bytes, [*digests, *references]))


def test_pack_contains_no_token_platform_id_code_or_unanswered_side(populated_study, tmp_path):
    unanswered_trials = Trial.objects.filter(vote=None).order_by("pk")
    secrets = [populated_study.key, *Trial.objects.values_list("token", flat=True), "secret-"]
    secrets += [
        value for row in Rater.objects.values_list("token", "completion_code", "enrolment_key") for value in row
    ]

    packs = [read_zip(pack_study(populated_study, tmp_path)) for _ in range(6)]

    content = b"".join(packs[0].values())
    assert not [secret for secret in secrets if secret.encode() in content]
    pairs = read_archive_table(packs[0], "studies.pair")
    assert {(pair["assignment_count"], pair["side_imbalance"]) for pair in pairs} == {(0, 0)}
    sides_by_pack = [
        {row["id"]: row["a_on_left"] for row in read_archive_table(pack, "raters.trial")} for pack in packs
    ]
    assert len({tuple(sides[trial.pk] for trial in unanswered_trials) for sides in sides_by_pack}) > 1


def test_open_study_is_imported_as_paused_with_new_tokens_and_equal_counts(populated_study, tmp_path):
    output = capture_command("import", pack_study(populated_study, tmp_path), "--slug", "copy")

    copy = Study.objects.get(slug="copy")
    assert "Imported copy, with 16 pairs and 26 answers" in output
    assert "is imported as paused" in output
    assert "its blocklist is empty" in output
    assert (copy.state, copy.spec.slug, len(copy.key)) == ("paused", "copy", len(populated_study.key))
    assert all(len(token) == 32 for token in Rater.objects.values_list("token", flat=True))
    assert get_values(Pair, copy, "assignment_count") == get_values(Pair, populated_study, "assignment_count")


def test_published_key_is_neither_packed_nor_imported(make_study, tmp_path):
    lifecycle.publish_leaderboard(study := make_study(scenes=1), "test")
    members = read_zip(pack_study(study, tmp_path))
    (row,) = read_archive_table(members, "studies.study")
    altered_members = replace_archive_table(members, "studies.study", [row | {"leaderboard_key": "chosen"}])

    capture_command("import", write_zip(tmp_path / "altered.zip", altered_members), "--slug", "copy")

    assert study.leaderboard_key.encode() not in b"".join(members.values())
    assert Study.objects.get(slug="copy").leaderboard_key is None


def test_imported_study_keeps_its_grown_target_and_undrawn_images(make_study, tmp_path):
    make_study(3, compare="all", vote_budget=6)
    study = make_study(4, compare="all", vote_budget=6)

    copy = import_copy(study, tmp_path)

    assert (lifecycle.get_target_vote_count(copy), copy.count_pairs(), copy.possible_pair_count) == (12, 12, 48)
    assert len(get_values(Stimulus, copy, "digest")) == 32


def test_imported_pair_is_not_marked_as_missing_an_image(make_study, tmp_path):
    study = make_study()
    Pair.objects.update(image_missing=True)

    assert set(get_values(Pair, import_copy(study, tmp_path), "image_missing")) == {(False,)}


def test_pack_with_platform_ids_is_logged_and_lets_recruitment_continue(populated_study, tmp_path):
    original_rater = populated_study.unfinished_client.rater
    copy = import_copy(populated_study, tmp_path, "--platform-ids")
    lifecycle.open_study(copy, "test")

    returning_client = RaterClient(copy, "?id=secret-4")

    assert returning_client.rater.pseudonym == original_rater.pseudonym
    assert returning_client.rater.completion_code == original_rater.completion_code
    assert returning_client.answer_trials()["done"]
    consent = copy.spec.rating.consent_version
    assert post_enrolment(copy, "?id=secret-blocked", consent=consent, q_job="x").status_code == 403
    assert not copy.raters.filter(platform_id="secret-blocked").exists()
    assert post_enrolment(copy, "?id=not-blocked", consent=consent, q_job="x").status_code == 302
    assert populated_study.events.last().text == "Packed the study with raters' platform ids."


@pytest.mark.django_db(transaction=True)
def test_ready_pairs_are_rated_without_a_worker_and_the_rest_generate_on_retry(make_evolgan_study, tmp_path):
    options = {"alphas": [float("inf")], "budgets": [2], "trials_per_rater": 2, "sealed": True}
    study = make_evolgan_study(**options)
    Runner().run_due_jobs()
    make_evolgan_study(**options, seeds=3)
    Job.objects.all().delete()

    copy = import_copy(study, tmp_path)
    lifecycle.open_study(copy, "test")

    assert copy.sealed
    assert RaterClient(copy).answer_trials()["done"]
    columns = ("digest", "z0", "z", "score", "provenance")
    assert get_values(Stimulus, copy, *columns) == get_values(Stimulus, study, *columns)
    assert get_values(Pair, copy, "state") == [("ready",), ("ready",), ("held",)]
    assert "packed before this job had run" in Job.objects.get().error
    retry_study_jobs(copy)
    Runner().run_due_jobs()
    assert get_values(Pair, copy, "state") == [("ready",)] * 3


def test_pack_rejects_a_sealed_study_with_a_vote(make_study, tmp_path):
    study = make_study(sealed=True)
    RaterClient(study).answer_trials(1)
    (tmp_path / "output").mkdir()

    with pytest.raises(CommandError, match="is sealed"):
        pack_study(study, tmp_path / "output")

    assert not list((tmp_path / "output").iterdir())


def test_import_never_replaces_a_study(populated_study, tmp_path):
    with pytest.raises(CommandError, match=r"'marsupials' is taken here.*another slug"):
        capture_command("import", pack_study(populated_study, tmp_path))
    with pytest.raises(CommandError, match="slug: Use only letters"):
        capture_command("import", tmp_path / "study.zip", "--slug", "a/b")

    assert Study.objects.count() == 1


def test_import_rejects_an_altered_pack_and_stores_nothing(populated_study, tmp_path):
    members = read_zip(pack_study(populated_study, tmp_path))
    image_names = [name for name in members if name.startswith("files/")]
    for name in image_names:
        default_storage.delete(name.removeprefix("files/"))

    def update_first_row(label, **values):
        first_row, *other_rows = read_archive_table(members, label)
        return replace_archive_table(members, label, [first_row | values, *other_rows])

    path_recipe = {"dataset": "/etc/model.pkl", "truncation": None, "class_label": None}
    other_stimulus_id = read_archive_table(members, "studies.pair")[1]["a_id"]
    choices = read_archive_table(members, "raters.criterionchoice")
    resized_stimuli = [row | {"width": 9} for row in read_archive_table(members, "studies.stimulus")]
    members_by_error = {
        "do not have its digest": members | {image_names[-1]: members[image_names[0]]},
        "does not have the size": replace_archive_table(members, "studies.stimulus", resized_stimuli),
        "it has no files/pictures": {name: members[name] for name in members.keys() - {image_names[-1]}},
        "malformed hash": update_first_row("studies.stimulus", digest="../../secret-key"),
        "malformed recipe": update_first_row("studies.condition", source_type="evolgan", budget=1, recipe=path_recipe),
        "differ in size": update_first_row("studies.stimulus", width=9),
        "another scene or condition": update_first_row("studies.pair", a_id=other_stimulus_id),
        "violate a constraint": update_first_row("raters.vote", trial_id=10**6),
        "raters.criterionchoice.jsonl, choice": update_first_row("raters.criterionchoice", choice="both"),
        "one choice per criterion": replace_archive_table(members, "raters.criterionchoice", choices[1:]),
        "criteria differ": update_first_row("studies.criterion", show_prompt=True),
        "malformed references": update_first_row("studies.scene", references=["../../secret-key"]),
        "malformed tags": update_first_row("studies.scene", tags={"category": ["a"]}),
        "inconsistent with its vote budget": update_first_row("studies.study", budgeted_vote_count=5),
        "malformed pseudonym": update_first_row("raters.rater", pseudonym="a/b"),
        "malformed trial_kinds": update_first_row("raters.block", trial_kinds=["unknown"]),
        "unassigned_count is out of range": update_first_row("raters.block", unassigned_count=-1),
        "inconsistent with its state": update_first_row("studies.study", final_analysis_number=5),
        "study file is not valid": update_first_row("studies.study", definition={"slug": "x"}),
        "exactly one study": update_manifest(members, tables={}),
        "more than 20,000,000 rows": update_manifest(members, tables={"raters.vote": {"columns": [], "rows": 10**9}}),
        "a path that leaves the archive": members | {"../outside": b""},
        "holds a backup, which `restore` reads": update_manifest(members, kind="backup"),
    }
    expected_counts = Vote.objects.count(), Condition.objects.count()
    for error_pattern, altered_members in members_by_error.items():
        with pytest.raises(CommandError, match=error_pattern):
            capture_command("import", write_zip(tmp_path / "altered.zip", altered_members), "--slug", "copy")

    assert (Vote.objects.count(), Condition.objects.count()) == expected_counts
    assert not [name for name in image_names if default_storage.exists(name.removeprefix("files/"))]
