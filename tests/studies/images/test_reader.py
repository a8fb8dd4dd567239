"""Import image directories in the layouts and formats that users have."""

import io
import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image

from analytics.results import compute_study_results
from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from evolgan_core.errors import UserError
from evolgan_core.files.encodings import is_bare_image
from studies.images.reader import read_image_set
from studies.images.storage import read_image_bytes, read_image_pixels
from studies.lifecycle import open_study
from studies.models import Stimulus, Study
from studies.spec.schema import ImageImportOptions
from studies.spec.toml import parse_spec
from tests.support.images import identify_image, write_image_directory
from tests.support.rater_client import RaterClient, parse_csv_rows, read_body

# For each EXIF orientation, the transposition from the upright image to the stored one.
STORED_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture
def renders(tmp_path):
    write_image_directory(tmp_path / "renders", ["original", "quokka"], 3)
    return tmp_path / "renders"


@pytest.fixture
def seed_renders(db, renders):
    def seed_directory(**keys):
        block = {"folder": "renders", "baseline": "original", **keys}
        return seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": "own", "images": [block]}), renders.parent)

    return seed_directory


@pytest.mark.parametrize("suffix", ["png", "JPG", "tiff", "avif"])
def test_every_orientation_is_stored_upright_without_metadata(tmp_path, suffix):
    quadrants = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 250]]], np.uint8)
    upright = Image.fromarray(quadrants).resize((48, 32), Image.Resampling.NEAREST)
    for subdirectory in ("plain", "oriented"):
        (tmp_path / subdirectory).mkdir()
    for tag, transposition in STORED_TRANSPOSITIONS.items():
        exif = Image.Exif()
        exif.update({ExifTags.Base.Orientation: tag, ExifTags.Base.Software: "our secret method"})
        upright.transpose(transposition).save(tmp_path / f"oriented/{tag}.{suffix}", exif=exif)
        upright.save(tmp_path / f"plain/{tag}.png")

    for image in read_image_set(tmp_path, ImageImportOptions()).directories["oriented"].values():
        assert np.abs(read_image_pixels(image.digest).astype(int) - np.asarray(upright)).mean() < 12, image.source
        assert is_bare_image(read_image_bytes(image.digest))


def test_accented_names_match_in_any_normalisation_form(tmp_path):
    content = io.BytesIO()
    Image.new("RGB", (8, 8)).save(content, "PNG")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("top/ours/CAFÉ.png", "top/mac/cafeXX.PNG", "top/linux/cafYY.png", "__MACOSX/top/mac/._a.png"):
            archive.writestr(name, content.getvalue())
    # Decomposed as macOS writes them, and composed as Linux does, neither with the UTF-8 flag.
    patched_content = (
        (tmp_path / "a.zip").read_bytes().replace(b"cafeXX", "cafe\u0301".encode()).replace(b"cafYY", "café".encode())
    )
    (tmp_path / "a.zip").write_bytes(patched_content)

    assert [
        list(images) for images in read_image_set(tmp_path / "a.zip", ImageImportOptions()).directories.values()
    ] == [["café"]] * 3


def test_every_invalid_file_is_reported_and_nothing_is_imported(renders, seed_renders):
    for index in range(30):
        Image.new("RGB", (32, 32)).save(renders / f"quokka/extra{index}.png")
    Image.new("RGB", (64, 32)).save(renders / "quokka/scene1.png")
    (renders / "original/scene2.png").write_text("not an image")

    with pytest.raises(UserError) as caught:
        seed_renders()

    assert "original/, which lacks 30 of the 33 scenes" in str(caught.value)
    assert "quokka/scene1.png is 64×32" in str(caught.value)
    assert "original/scene2.png is not a PNG" in str(caught.value)
    assert {error.path for error in caught.value.errors} == {("images", 0, "folder")}
    assert {error.code for error in caught.value.errors} == {"unmatched_file", "size_mismatch", "unsupported"}
    assert not Study.objects.exists()


@pytest.mark.parametrize(
    ("rescale", "size", "rescaled_condition", "original_size"),
    [("smallest", (32, 32), "quokka", "96×64"), ("largest", (96, 64), "original", "32×32")],
)
def test_rescaling_is_recorded_in_the_export_and_the_methods(
    renders, seed_renders, admin_client, rescale, size, rescaled_condition, original_size
):
    Image.new("RGB", (96, 64)).save(renders / "quokka/scene1.png")

    study = seed_renders(rescale=rescale).study

    assert set(Stimulus.objects.filter(scene__key="scene1").values_list("width", "height")) == {size}
    exported = parse_csv_rows(read_body(admin_client.get("/studies/own/export/stimuli.csv")))
    assert [(row["condition"], row["rescaled_from"]) for row in exported if row["rescaled_from"]] == [
        (rescaled_condition, original_size)
    ]
    assert f"brought 1 image to the {rescale} size" in compute_study_results(study).section.methods


def test_random_pairing_is_deterministic_and_uses_each_image_once(renders):
    write_image_directory(renders, ["original"], 20)
    write_image_directory(renders, ["quokka"], 25)

    image_set = read_image_set(renders, ImageImportOptions(pairing="random"))

    a_names, b_names = (
        [image.source.partition("/")[2] for image in images.values()] for images in image_set.directories.values()
    )
    assert len(set(a_names)) == len(set(b_names)) == len(b_names) == 20
    assert sum(a == b for a, b in zip(a_names, b_names, strict=True)) < 5
    assert read_image_set(renders, ImageImportOptions(pairing="random")) == image_set


def test_rater_gets_each_scenes_prompt_and_reference_but_no_file_name(renders, seed_renders):
    write_image_directory(renders, ["wombat"], 3)
    table = (
        'My prompts\n\nFile Name;Prompt\nSCENE0.png;"A; <b>zero"\nquokka/scene1.jpg;=One\nscene2;Two\nother;Unused\n'
    )
    (renders / "Prompts.CSV").write_text(table)
    study = seed_renders(reference="Wombat", prompts="prompts.csv").study
    open_study(study, "test")
    rater = RaterClient(study)

    trials = rater.get_progress()["trials"]

    assert len(trials) == 3
    for trial in trials:
        (_, scene), _ = rater.get_trial_images(trial["token"])
        assert identify_image(rater.client.get(f"{rater.url}{trial['token']}/reference.png").content) == (
            "wombat",
            scene,
        )
        assert trial.keys() == {"position", "token", "caption", "reference"}
        assert (trial["caption"], trial["reference"]) == (["A; <b>zero", "=One", "Two"][scene], True)
    assert set(study.conditions.values_list("label", flat=True)) == {"original", "quokka"}


def test_prompt_is_required_for_each_scene_and_is_immutable(renders, seed_renders):
    (renders / "prompts.csv").write_text("file,prompt\nscene0,A\nscene1,B\nscene1,C\n")
    with pytest.raises(UserError, match=r"no prompt for scene2.*\n.*two different prompts for scene1"):
        seed_renders(prompts="prompts.csv")

    (renders / "prompts.csv").write_text("file,prompt\nscene0,A\nscene1,B\nscene2,C\n")
    seed_renders(prompts="prompts.csv")
    (renders / "prompts.csv").write_text("file,prompt\nscene0,A\nscene1,B\nscene2,D\n")

    with pytest.raises(UserError, match="of scene2 has changed"):
        seed_renders(prompts="prompts.csv")


def test_unsupported_format_is_reported_unless_it_has_a_converted_copy(db, renders):
    write_image_directory(renders, ["wombat"], 3)
    for path in list((renders / "wombat").iterdir()):
        Image.open(path).save(path.with_suffix(".gif"))
    assert len(read_image_set(renders, ImageImportOptions()).directories) == 3
    for path in renders.glob("wombat/*.png"):
        path.unlink()

    with pytest.raises(UserError, match=r"wombat/scene2\.gif is not a PNG"):
        read_image_set(renders, ImageImportOptions())


def test_later_condition_may_spell_a_scene_in_another_letter_case(renders, seed_renders):
    seed_renders()
    write_image_directory(renders, ["bilby"], 3)
    (renders / "bilby/scene0.png").rename(renders / "bilby/SCENE0.png")

    result = seed_renders()

    assert (result.new_pair_count, result.study.scenes.count()) == (3, 3)


def test_randomly_paired_set_cannot_be_extended(renders, seed_renders):
    seed_renders(pairing="random")
    write_image_directory(renders, ["original", "quokka"], 9)

    with pytest.raises(UserError, match="quokka is paired at random"):
        seed_renders(pairing="random")


def test_baseline_shared_by_two_blocks_is_not_shown_twice(db, tmp_path):
    write_image_directory(tmp_path / "a", ["original", "quokka"], 8)
    write_image_directory(tmp_path / "b", ["original", "wombat"], 9)
    blocks = [{"folder": name, "name": name, "baseline": "original"} for name in "ab"]
    study = seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": "s", "images": blocks}), tmp_path).study
    open_study(study, "t")

    rater = RaterClient(study)
    shown_images = [image for trial in rater.get_trial_tokens() for image in rater.get_trial_images(trial)]

    assert len(shown_images) == len(set(shown_images)) == 18
