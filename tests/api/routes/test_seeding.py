import io
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.core.files.storage import default_storage
from django.db import connections

from console.permissions import COMMAND_LINE_ACTOR
from console.remote_requests import ConditionRequest, StudyRequest
from console.seeding_job import run_seeding_job
from console.services import process_pool
from console.services.remote_seeding import apply_request
from console.services.seeding import seed_study
from evolgan_core.errors import UserError
from generation.jobs.queue import LeaseLostError, claim_next_job
from generation.models import Job, StagedBatch
from generation.stimuli.staging import STAGING_DIRECTORY
from studies.models import Scene, Stimulus, Study
from studies.spec.toml import parse_spec
from tests.support.api import API_PATH, compute_digest, encode_batch, get_errors
from tests.support.images import write_image_directory, write_images

SPEC = {"slug": "remote", "compare": "all", "trials_per_rater": 3, "images": [{"folder": "renders"}]}


@pytest.fixture
def renders(tmp_path):
    write_image_directory(tmp_path / "renders", ("original", "quokka"), 3, size=8)
    return tmp_path / "renders"


@pytest.fixture
def new_study(admin_api, renders):
    """The body of a request that creates a study from `renders`."""
    return {"spec": SPEC, "directories": {"renders": admin_api.upload_directory(renders)}}


@pytest.fixture
def study(admin_api, new_study):
    assert admin_api.finish_seeding(admin_api.post("/studies", new_study))["state"] == "done"
    return Study.objects.get()


def upload_condition(client, tmp_path, name, scene_count=3, **keys):
    """Return the body of a request that adds the condition `name`."""
    write_image_directory(tmp_path / "added", [name], scene_count, size=8)
    return {"name": name, "directory": client.upload_directory(tmp_path / "added" / name), **keys}


def get_failures(seeding):
    return [(error["code"], error["path"]) for error in seeding["errors"]]


def describe_study(slug):
    study = Study.objects.get(slug=slug)
    stimuli = Stimulus.objects.filter(wave__study=study)
    return (
        study.spec.images,
        sorted(stimuli.values_list("condition__label", "scene__key", "digest", "provenance__source")),
        sorted(Scene.objects.filter(study=study).values_list("key", "caption", "references")),
    )


def test_an_uploaded_directory_gives_the_study_that_seed_gives(admin_api, renders):
    write_images(renders / "input", [f"scene{index}.png" for index in range(3)])
    (renders / "prompts.csv").write_text("scene,prompt\nscene0,=one\nscene1,two\nscene2,猫\n", encoding="utf-8")
    seed_study(COMMAND_LINE_ACTOR, parse_spec(SPEC | {"slug": "local"}), renders.parent)
    body = {"spec": SPEC, "directories": {"renders": admin_api.upload_directory(renders)}}

    seeding = admin_api.finish_seeding(admin_api.post("/studies", body))

    assert (seeding["state"], seeding["progress"], seeding["new_pair_count"]) == ("done", 1, 3)
    assert "reference images from input/; prompts from prompts.csv" in seeding["notes"][0]
    assert describe_study("remote") == describe_study("local")
    assert Study.objects.get(slug="remote").events.get().actor == "admin"


@pytest.mark.parametrize("fault", ["unmatched", "undecodable", "one condition"])
def test_an_invalid_directory_gives_the_errors_that_seed_gives(admin_api, renders, fault):
    if fault == "one condition":
        shutil.rmtree(renders / "quokka")
    else:
        (renders / "quokka" / ("extra.png" if fault == "unmatched" else "scene1.png")).write_bytes(b"text")
    with pytest.raises(UserError) as expected:
        seed_study(COMMAND_LINE_ACTOR, parse_spec(SPEC), renders.parent)
    expected.value.replace_in_messages(str(renders), "renders")
    body = {"spec": SPEC, "directories": {"renders": admin_api.upload_directory(renders)}}

    seeding = admin_api.finish_seeding(admin_api.post("/studies", body))

    assert seeding["state"] == "failed"
    assert [(tuple(error["path"]), error["code"], error["message"]) for error in seeding["errors"]] == (
        expected.value.errors
    )
    assert not Study.objects.exists()


def test_a_zip_can_replace_a_manifest(admin_api, renders):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in renders.rglob("*.png"):
            archive.write(path, path.relative_to(renders))
    admin_api.upload_files([buffer.getvalue()])
    body = {"spec": SPEC, "directories": {"renders": compute_digest(buffer.getvalue())}}

    assert admin_api.finish_seeding(admin_api.post("/studies", body))["new_pair_count"] == 3


def test_a_folder_is_never_opened_on_the_server(admin_api, renders):
    response = admin_api.post("/studies", {"spec": SPEC | {"images": [{"folder": str(renders)}]}})

    assert get_errors(response) == (422, ("missing_directory", ["images", 0, "folder"]))


@pytest.mark.parametrize(
    ("manifest", "code"),
    [
        ({"../outside.png": compute_digest(b"file")}, "unsafe_path"),
        ({"a/1.png": "0" * 64}, "missing_files"),
        ({"a/1.png": "x"}, "malformed_manifest"),
        ({"a\0.png": compute_digest(b"file")}, "malformed_manifest"),
        (["a/1.png"], "malformed_manifest"),
    ],
)
def test_an_invalid_manifest_is_named_by_its_folder(admin_api, manifest, code):
    admin_api.upload_files([b"file"])
    body = {"spec": SPEC, "directories": {"renders": admin_api.upload_manifest(manifest)}}

    seeding = admin_api.finish_seeding(admin_api.post("/studies", body))

    assert get_failures(seeding) == [(code, ["images", 0, "folder"])]
    assert "renders" in seeding["errors"][0]["message"]
    assert ".zip" not in seeding["errors"][0]["message"]


def test_an_unknown_manifest_or_folder_is_refused_without_a_job(admin_api):
    for folder, code in (("renders", "missing_files"), ("other", "unknown_key")):
        response = admin_api.post("/studies", {"spec": SPEC, "directories": {folder: "0" * 64}})
        assert get_errors(response) == (422, (code, ["directories", folder]))
    assert not Job.objects.exists()


def test_an_interrupted_upload_resumes_with_the_missing_files(admin_api):
    contents = [b"first", b"", b"third\n"]
    admin_api.upload_files(contents[:1])

    truncated = admin_api.post("/files", encode_batch(contents[1:])[:-1])
    corrupted = admin_api.post("/files", encode_batch(contents[1:])[:-1] + b"x")

    assert get_errors(truncated) == (422, ("malformed_batch", []))
    assert get_errors(corrupted) == (422, ("digest_mismatch", []))
    assert [admin_api.upload_files(contents) for _ in range(2)] == [2, 0]
    assert admin_api.post("/files", encode_batch(contents)).json() == {"file_count": 3}
    assert StagedBatch.objects.count() == 2


def test_a_batch_beyond_a_limit_is_refused(admin_api):
    too_long = admin_api.client.post(f"{API_PATH}/files", headers=admin_api.headers, CONTENT_LENGTH=str(2**31))

    assert get_errors(too_long) == (413, ("too_large", []))
    assert get_errors(admin_api.post("/files", encode_batch([b""] * 5001))) == (413, ("too_large", []))
    assert get_errors(admin_api.post("/files", b"PK")) == (422, ("malformed_batch", []))


def test_an_upload_is_refused_rather_than_occupy_a_raters_thread(admin_api, monkeypatch):
    monkeypatch.setattr(process_pool, "MAX_CONCURRENT_CALLS", 0)
    monkeypatch.setattr(process_pool, "_pool", process_pool._ProcessPool())

    assert get_errors(admin_api.post("/files", encode_batch([b"file"]))) == (503, ("unavailable", []))


def test_a_lost_batch_is_requested_again(admin_api):
    admin_api.upload_files([b"file"])
    default_storage.delete(StagedBatch.objects.get().storage_key)

    assert [admin_api.upload_files([b"file"]) for _ in range(2)] == [1, 0]


def test_a_repeated_creation_shares_the_unfinished_job_and_later_changes_nothing(admin_api, new_study):
    first, second = (admin_api.post("/studies", new_study) for _ in range(2))

    assert first.json() == second.json()
    assert admin_api.finish_seeding(second)["new_pair_count"] == 3
    repeat = admin_api.finish_seeding(admin_api.post("/studies", new_study))
    assert (repeat["state"], repeat["new_pair_count"]) == ("done", 0)
    assert Study.objects.get().events.count() == 1


def test_creation_never_changes_an_existing_study(admin_api, study, new_study, renders):
    other_settings = admin_api.post("/studies", new_study | {"spec": SPEC | {"title": "Other"}})
    write_image_directory(renders, ["wombat"], 3, size=8)
    other_images = admin_api.post(
        "/studies", new_study | {"directories": {"renders": admin_api.upload_directory(renders)}}
    )

    assert get_errors(other_settings) == (409, ("duplicate", ["slug"]))
    assert get_failures(admin_api.finish_seeding(other_images)) == [("duplicate", ["slug"])]
    assert study.conditions.count() == 2


def test_a_study_without_directories_is_created_at_once(admin_api):
    body = {"spec": {"slug": "evolved", "evolgan": [{"dataset": "flowers", "seeds": 2, "alphas": ["inf"]}]}}

    responses = [admin_api.post("/studies", body) for _ in range(2)]

    assert [(response.status_code, response.json()["new_pair_count"]) for response in responses] == [(200, 2), (200, 0)]
    assert admin_api.get("/studies/evolved/spec").json()["spec"] == body["spec"]


def test_a_repeated_creation_keeps_the_generated_completion_codes(admin_api):
    body = {"spec": {"slug": "paid", "evolgan": [{"dataset": "flowers"}], "recruitment": {"via": "prolific"}}}
    admin_api.post("/studies", body)
    exits = Study.objects.get().spec.recruitment.exits

    assert admin_api.post("/studies", body).status_code == 200
    assert Study.objects.get().spec.recruitment.exits == exits != {}


def test_a_change_keeps_the_stored_images_and_the_blocklist_and_detects_a_stale_spec(admin_api, study):
    recruitment = {"via": "platform", "id_parameter": "id", "blocklist": ["worker-17"]}
    admin_api.put("/studies/remote", {"spec": SPEC | {"recruitment": recruitment}})
    settings = admin_api.get("/studies/remote/spec").json()
    change = settings | {"spec": settings["spec"] | {"title": "Changed"}}

    assert [admin_api.put("/studies/remote", change).status_code for _ in range(2)] == [200, 200]

    assert get_errors(admin_api.put("/studies/remote", settings)) == (409, ("stale_spec", []))
    assert "worker-17" not in str(settings)
    study = Study.objects.get()
    assert (study.title, study.spec.recruitment.blocklist, study.count_pairs()) == ("Changed", ["worker-17"], 3)


def test_a_change_is_validated_like_seed(admin_api, study):
    def put_spec(**keys):
        return get_errors(admin_api.put("/studies/remote", {"spec": SPEC | keys}))

    admin_api.post("/studies/remote/open")

    assert put_spec(slug="other") == (422, ("frozen", ["slug"]))
    assert put_spec(rating={"allow_ties": True}) == (422, ("frozen", ["rating", "allow_ties"]))
    assert put_spec(images=[{"folder": "renders", "rescale": "largest"}])[1] == (
        "missing_directory",
        ["images", 0, "rescale"],
    )


def test_a_change_imports_a_larger_directory(admin_api, study, renders):
    write_image_directory(renders, ["wombat"], 3, size=8)
    body = {"spec": SPEC, "directories": {"renders": admin_api.upload_directory(renders)}}

    assert admin_api.finish_seeding(admin_api.put("/studies/remote", body))["new_pair_count"] == 6


def test_a_condition_is_added_once_and_its_name_cannot_get_other_images(admin_api, study, tmp_path):
    def add_condition(body):
        return admin_api.finish_seeding(admin_api.post("/studies/remote/conditions", body))

    body = upload_condition(admin_api, tmp_path, "wombat")

    assert [add_condition(body)["new_pair_count"] for _ in range(2)] == [6, 0]
    other_images = upload_condition(admin_api, tmp_path, "numbat") | {"name": "wombat"}
    assert get_failures(add_condition(other_images)) == [("duplicate_label", ["name"])]
    incomplete = upload_condition(admin_api, tmp_path, "bilby", scene_count=2)
    assert get_failures(add_condition(incomplete)) == [("unmatched_file", ["directory"])]
    assert [add_condition(incomplete | {"missing": "skip"})["new_pair_count"] for _ in range(2)] == [6, 0]
    assert admin_api.get("/studies/remote").json()["conditions"] == ["original", "quokka", "wombat", "bilby"]


def test_an_invalid_condition_is_refused_without_a_job(admin_api, study, tmp_path):
    body = upload_condition(admin_api, tmp_path, "wombat")

    for key, value, code in (("name", "a/b", "invalid"), ("dataset", "other", "unknown_dataset")):
        assert get_errors(admin_api.post("/studies/remote/conditions", body | {key: value})) == (422, (code, [key]))


def test_a_condition_that_no_comparison_would_include_is_an_error(admin_api, study, tmp_path):
    admin_api.put("/studies/remote", {"spec": SPEC | {"compare": [["original", "quokka"]]}})

    response = admin_api.post("/studies/remote/conditions", upload_condition(admin_api, tmp_path, "wombat"))

    assert get_failures(admin_api.finish_seeding(response)) == [("no_pairs", ["compare"])]


def test_a_cancelled_import_stores_no_study(admin_api, new_study):
    seeding_id = admin_api.post("/studies", new_study).json()["id"]
    job = claim_next_job()

    assert admin_api.post(f"/seedings/{seeding_id}/cancel").json()["state"] == "cancelled"

    with pytest.raises(LeaseLostError):
        run_seeding_job(job, lambda: None)
    assert not Study.objects.exists()


def test_an_import_fails_if_its_admin_has_lost_that_role(admin_api, new_study):
    response = admin_api.post("/studies", new_study)
    job = claim_next_job()
    User.objects.update(is_superuser=False)

    with pytest.raises(UserError, match="no longer an admin"):
        run_seeding_job(job, lambda: None)
    assert (response.status_code, Study.objects.count()) == (202, 0)


def test_concurrent_requests_are_each_applied_once(transactional_db, admin_api, new_study, tmp_path):
    def apply_concurrently(requests):
        def apply_in_thread(request):
            try:
                return apply_request(COMMAND_LINE_ACTOR, request).new_pair_count
            finally:
                connections.close_all()

        with ThreadPoolExecutor(len(requests)) as pool:
            return sorted(pool.map(apply_in_thread, requests))

    conditions = [upload_condition(admin_api, tmp_path, name) for name in ("wombat", "numbat")]

    assert apply_concurrently([StudyRequest(kind="create", slug="remote", **new_study)] * 3) == [0, 0, 3]
    assert apply_concurrently([ConditionRequest(slug="remote", **body) for body in conditions * 2]) == [0, 0, 6, 9]


def list_staged_files():
    return [f"{STAGING_DIRECTORY}/{name}" for name in default_storage.listdir(STAGING_DIRECTORY)[1]]


def test_deleting_a_study_deletes_only_its_uploaded_files(
    admin_api, study, tmp_path, django_capture_on_commit_callbacks
):
    admin_api.finish_seeding(
        admin_api.post("/studies/remote/conditions", upload_condition(admin_api, tmp_path, "wombat"))
    )
    admin_api.upload_files([other_file := b"an upload in progress"])

    with django_capture_on_commit_callbacks(execute=True):
        admin_api.delete("/studies/remote?confirmation=remote")

    assert list_staged_files() == [StagedBatch.objects.get(files__digest=compute_digest(other_file)).storage_key]


def test_a_queued_import_can_use_the_files_of_a_deleted_study(
    admin_api, study, new_study, django_capture_on_commit_callbacks
):
    response = admin_api.post("/studies", new_study | {"spec": SPEC | {"slug": "second"}})
    with django_capture_on_commit_callbacks(execute=True):
        admin_api.delete("/studies/remote?confirmation=remote")

    assert admin_api.finish_seeding(response)["state"] == "done"

    with django_capture_on_commit_callbacks(execute=True):
        admin_api.delete("/studies/second?confirmation=second")
    assert list_staged_files() == []
