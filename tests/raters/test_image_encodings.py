"""Whatever the sources' encoders were, only the pixels of the images that a rater receives depend on a condition."""

import numpy as np
import pytest
from django.core.files.storage import default_storage
from PIL import ExifTags, Image, ImageCms

from backups.stored_files import list_keys
from console.permissions import COMMAND_LINE_ACTOR
from console.services.deletion import delete_study
from console.services.seeding import seed_study
from generation.runner import Runner
from raters.models import Trial
from studies.images import storage
from studies.images.storage import compute_image_digest, get_image_digests, get_image_key, read_image_pixels
from studies.lifecycle import open_study
from studies.models import Stimulus, Study
from studies.spec.toml import parse_spec
from tests.support.images import decode_pixels
from tests.support.jpegs import (
    ENCODER_SETTINGS,
    create_pixels,
    encode_jpeg,
    get_headers,
    renumber_components,
    write_jpeg_condition,
)
from tests.support.rater_client import RaterClient, parse_csv_rows
from tests.support.transfers import capture_command, clear_installation

pytestmark = pytest.mark.django_db
ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[ExifTags.Base.Orientation] = 3


@pytest.fixture(autouse=True)
def empty_storage(isolated_storage):
    """These tests store the same pixels with different headers, so degraded copies must not remain either."""
    for key in list(list_keys(default_storage, "degraded/")):
        default_storage.delete(key)


def seed_directory(directory, block=None, **keys):
    blocks = [{"folder": directory.name, "baseline": "original", **(block or {})}]
    keys = {"slug": directory.name, "trials_per_rater": 2, "images": blocks, **keys}
    study = seed_study(COMMAND_LINE_ACTOR, parse_spec(keys), directory.parent).study
    if study.state == Study.State.DRAFT:
        open_study(study, "test")
    return study


def seed_jpegs(directory, settings=None, quokka_settings=None, **keys):
    write_jpeg_condition(directory, "original", **(settings or {}))
    write_jpeg_condition(directory, "quokka", **(quokka_settings or settings or {}))
    return seed_directory(directory, **keys)


def fetch_images(study, sides=("left", "right")):
    """Return the content types and the contents of a new rater's block, and check the pixels of its ordinary trials."""
    rater_client, content_types, contents = RaterClient(study), set(), []
    for trial in Trial.objects.filter(token__in=rater_client.get_trial_tokens()):
        responses = [rater_client.fetch_image(trial.token, side) for side in sides]
        content_types |= {response["Content-Type"] for response in responses}
        contents += [response.content for response in responses]
        if trial.kind != Trial.Kind.CHECK:
            digests = {compute_image_digest(decode_pixels(response.content)) for response in responses}
            assert digests == {trial.pair.a.digest, trial.pair.b.digest, *trial.pair.scene.references}
    assert not any(name in content for content in contents for name in (b"original", b"quokka", b"wombat", b"JFIF"))
    return content_types, contents


def assert_uniform_encoding(study, content_type):
    content_types, contents = fetch_images(study)
    assert content_types == {content_type}
    assert len(set(map(get_headers, contents))) == 1


def get_stored_suffixes():
    return {key.rpartition(".")[2] for key in list_keys(default_storage, "pictures/")}


@pytest.mark.parametrize("name", ["default", "4:4:4", "restart markers", "greyscale"])
def test_jpegs_of_one_encoder_keep_their_bitstreams_and_every_kind_of_trial_has_their_headers(tmp_path, name):
    study = seed_jpegs(tmp_path, ENCODER_SETTINGS[name], rating={"practice": 1, "checks": 1, "repeats": 1})
    sources = [path.read_bytes() for path in tmp_path.rglob("*.jpg")]

    content_types, contents = fetch_images(study)

    assert set(Trial.objects.values_list("kind", flat=True)) >= {"practice", "check", "counted"}
    assert (content_types, get_stored_suffixes()) == ({"image/jpeg"}, {"jpg"})
    assert len(set(map(get_headers, contents))) == 1
    assert sum(any(content[2:] in source for source in sources) for content in contents) >= len(contents) - 2


@pytest.mark.parametrize("name", [name for name in ENCODER_SETTINGS if name != "default"])
def test_condition_with_other_jpeg_headers_makes_all_images_lossless(tmp_path, name):
    study = seed_jpegs(tmp_path, quokka_settings=ENCODER_SETTINGS[name], rating={"checks": 1})

    assert_uniform_encoding(study, "image/webp")
    assert get_stored_suffixes() == {"webp"}


def test_headers_may_differ_between_scenes(tmp_path):
    for condition in ("original", "quokka"):
        write_jpeg_condition(tmp_path, condition, quality=90)
        write_jpeg_condition(tmp_path, condition, scene_count=2, progressive=True)

    assert fetch_images(seed_directory(tmp_path))[0] == {"image/jpeg"}


@pytest.mark.parametrize(
    ("settings", "expected_type"),
    [
        ({"exif": ROTATED_EXIF}, "image/webp"),
        ({"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()}, "image/jpeg"),
    ],
    ids=["rotated", "sRGB"],
)
def test_metadata_prevents_keeping_a_jpeg_only_if_it_changes_the_pixels(tmp_path, settings, expected_type):
    assert_uniform_encoding(seed_jpegs(tmp_path, quokka_settings=settings), expected_type)


def test_rescaled_jpegs_are_lossless(tmp_path):
    for condition in ("original", "quokka"):
        write_jpeg_condition(tmp_path, condition)
    (tmp_path / "quokka/scene3.jpg").write_bytes(encode_jpeg(create_pixels(9, (106, 74))))

    assert_uniform_encoding(seed_directory(tmp_path, {"rescale": "smallest"}), "image/webp")


def test_both_sides_of_a_check_have_equal_headers_if_libjpeg_cannot_write_the_sources(tmp_path):
    study = seed_jpegs(tmp_path, {"transform": renumber_components}, rating={"checks": 1})
    rater_client, trial = RaterClient(study), Trial.objects.get(kind="check")

    left, right = (rater_client.fetch_image(trial.token, side).content for side in ("left", "right"))

    assert (study.image_encoding, get_headers(left)) == ("jpg", get_headers(right))
    intact = decode_pixels(left if trial.a_on_left else right)
    assert np.abs(intact.astype(int) - read_image_pixels(trial.pair.a.digest)).mean() < 4


@pytest.mark.parametrize(("suffix", "expected_type"), [("jpg", "image/jpeg"), ("png", "image/webp")])
def test_references_have_the_studys_encoding(tmp_path, suffix, expected_type):
    (tmp_path / "input").mkdir()
    for scene in range(4):
        Image.fromarray(create_pixels(scene, (20, 20))).save(tmp_path / f"input/scene{scene}.{suffix}", quality=30)

    assert fetch_images(seed_jpegs(tmp_path), ("left", "right", "reference"))[0] == {expected_type}


@pytest.mark.parametrize(("settings", "expected_type"), [({}, "image/jpeg"), ({"quality": 90}, "image/webp")])
def test_added_condition_leaves_one_encoding_for_all(tmp_path, settings, expected_type):
    digests = get_image_digests(Study.objects.filter(pk=seed_jpegs(tmp_path).pk))
    write_jpeg_condition(tmp_path, "wombat", **settings)

    study = seed_directory(tmp_path, trials_per_rater=4)

    assert digests < get_image_digests(Study.objects.all())
    assert_uniform_encoding(study, expected_type)


def test_blocks_with_different_encodings_are_converted_while_seeding(tmp_path):
    for condition in ("original", "quokka"):
        write_jpeg_condition(tmp_path / "a", condition)
    write_jpeg_condition(tmp_path / "b", "wombat", quality=90)
    write_jpeg_condition(tmp_path / "b", "numbat", quality=90)
    blocks = [{"folder": "a", "baseline": "original"}, {"folder": "b", "baseline": "wombat"}]

    study = seed_directory(tmp_path / "a", images=blocks)

    assert all(default_storage.exists(get_image_key(digest)) for digest in get_image_digests(Study.objects.all()))
    assert_uniform_encoding(study, "image/webp")


def test_jpegs_beside_generated_images_are_stored_as_webp(tmp_path):
    study = seed_jpegs(tmp_path, evolgan=[{"dataset": "flowers", "budgets": [2], "seeds": 1}])

    assert (study.image_encoding, get_stored_suffixes()) == ("webp", {"webp"})


def test_request_for_either_side_converts_a_missing_lossless_copy(tmp_path):
    study = seed_jpegs(tmp_path)
    Study.objects.update(image_encoding="webp")
    rater_client, trial = RaterClient(study), Trial.objects.earliest("position")

    assert rater_client.fetch_image(trial.token, "left")["Content-Type"] == "image/webp"

    assert all(default_storage.exists(get_image_key(image.digest)) for image in (trial.pair.a, trial.pair.b))


def test_study_of_an_earlier_release_gets_new_images_as_png(tmp_path):
    study = seed_jpegs(tmp_path, rating={"checks": 1})
    Study.objects.update(image_encoding="png")
    for digest in get_image_digests(Study.objects.all()):
        storage.store_image(read_image_pixels(digest), "png")
        default_storage.delete(get_image_key(digest, "jpg"))
    write_jpeg_condition(tmp_path, "wombat")

    study = seed_directory(tmp_path, rating={"checks": 1}, trials_per_rater=4)

    assert get_stored_suffixes() == {"png"}
    assert_uniform_encoding(study, "image/png")


def test_one_image_too_wide_for_webp_makes_all_images_png(tmp_path):
    for index, condition in enumerate(("original", "quokka")):
        write_jpeg_condition(tmp_path, condition, scene_count=1)
        Image.new("RGB", (16_384, 1), (index, 0, 0)).save(tmp_path / condition / "panorama.png")

    assert fetch_images(seed_directory(tmp_path))[0] == {"image/png"}


def test_pixels_that_are_stored_from_a_jpeg_with_other_headers_are_not_kept_for_one_condition(tmp_path):
    first_study = seed_jpegs(tmp_path / "first")
    # Optimising the Huffman tables changes no pixel, so only wombat's files are new.
    for condition in ("original", "wombat"):
        write_jpeg_condition(tmp_path / "second", condition, optimize=True)

    assert_uniform_encoding(seed_directory(tmp_path / "second"), "image/webp")
    assert_uniform_encoding(first_study, "image/jpeg")


@pytest.mark.django_db(transaction=True)
def test_shared_pixels_outlive_one_study_and_every_file_is_deleted_with_the_last(tmp_path):
    jpeg_study = seed_jpegs(tmp_path / "jpeg", {"transform": renumber_components}, rating={"checks": 1})
    webp_study = seed_jpegs(tmp_path / "webp", quokka_settings={"quality": 90}, rating={"checks": 1})
    fetch_images(jpeg_study)

    for study, content_type in ((webp_study, "image/webp"), (jpeg_study, "image/jpeg")):
        assert fetch_images(study)[0] == {content_type}
        Study.objects.filter(pk=study.pk).update(state="closed")
        delete_study(COMMAND_LINE_ACTOR, Study.objects.get(pk=study.pk), study.slug)
        Runner().run_due_jobs()

    assert [*list_keys(default_storage, "pictures/"), *list_keys(default_storage, "degraded/")] == []


@pytest.mark.django_db(transaction=True)
def test_lost_jpeg_is_not_replaced_by_another_encoding_and_seeding_repairs_it(tmp_path):
    study = seed_jpegs(tmp_path)
    rater_client, trial = RaterClient(study), Trial.objects.earliest("position")
    storage.store_image(read_image_pixels(trial.pair.a.digest))
    default_storage.delete(get_image_key(trial.pair.a.digest, "jpg"))

    assert rater_client.fetch_image(trial.token, "left" if trial.a_on_left else "right").status_code == 404

    assert_uniform_encoding(seed_directory(tmp_path), "image/jpeg")
    assert not Trial.objects.filter(pair__image_missing=True).exists()


@pytest.mark.django_db(transaction=True)
def test_jpeg_study_exports_pngs_and_survives_packing(tmp_path):
    study = seed_jpegs(tmp_path / "study")

    capture_command("export", study.slug, "--pictures", "--out", tmp_path / "out")
    capture_command("pack", study.slug, tmp_path / "pack.zip")

    rows = parse_csv_rows((tmp_path / "out/stimuli.csv").read_bytes())
    assert len(rows) == Stimulus.objects.count()
    for row in rows:
        content = (tmp_path / "out" / row["file"]).read_bytes()
        assert content.startswith(b"\x89PNG")
        assert compute_image_digest(decode_pixels(content)) == row["pixel_sha256"]
    clear_installation()
    # The importing site has one condition's pixels already, from files with other headers.
    for condition in ("original", "wombat"):
        write_jpeg_condition(tmp_path / "other", condition, optimize=True)
    seed_directory(tmp_path / "other")
    capture_command("import", tmp_path / "pack.zip")
    Study.objects.update(state="open")
    assert_uniform_encoding(Study.objects.get(slug=study.slug), "image/webp")
