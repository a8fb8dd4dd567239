import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError

from backups.stored_files import list_keys
from studies.images.storage import get_image_digests, is_image_intact
from studies.models import Condition, Scene, Study
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.transfers import capture_command


@pytest.fixture
def seed_renders(db, tmp_path):
    """Seed the layout that the manual describes: two methods, input/ and prompts.csv."""
    write_image_directory(tmp_path / "renders", CONDITIONS[:3], scene_count=2)
    (tmp_path / "renders/original").rename(tmp_path / "renders/Input")
    (tmp_path / "renders/prompts.csv").write_text('file,prompt\nscene0,"OPEN" written on a sign\nscene1,a cat\n')

    def run_seed(keys=""):
        (tmp_path / "study.toml").write_text(f'slug = "a"\ncompare = "all"\n[[images]]\nfolder = "renders"\n{keys}')
        return capture_command("seed", tmp_path / "study.toml")

    return run_seed


def test_seed_infers_the_reference_directory_and_the_prompt_table(seed_renders):
    output = seed_renders()

    assert "renders: conditions quokka, wombat; reference images from Input/; prompts from prompts.csv." in output
    scenes = Scene.objects.order_by("key")
    assert [(scene.caption, len(scene.references)) for scene in scenes] == [
        ('"OPEN" written on a sign', 1),
        ("a cat", 1),
    ]
    assert "no new pairs" in seed_renders()


def test_input_is_a_condition_if_the_study_names_it_or_already_has_it(seed_renders, tmp_path):
    assert "conditions Input, quokka, wombat; no reference images" in seed_renders('baseline = "input"')
    Condition.objects.update(is_baseline=False)
    Study.objects.update(definition={"slug": "a", "compare": "all", "images": [{"folder": "renders"}]})
    Scene.objects.update(caption="")

    assert "no new pairs.\nrenders: conditions Input, quokka, wombat; no reference images; no prompts" in seed_renders()


def test_none_disables_inference(seed_renders):
    for _ in range(2):
        output = seed_renders('reference = "none"\nprompts = "none"')

        assert "conditions Input, quokka, wombat; no reference images; no prompts" in output


def test_two_reference_candidates_are_rejected_as_ambiguous(seed_renders, tmp_path):
    (tmp_path / "renders/wombat").rename(tmp_path / "renders/source")

    with pytest.raises(
        CommandError,
        match=r'images\[1\]\.reference: .* has both Input and source\. Choose one, as in reference = "Input"',
    ):
        seed_renders()


def test_rejected_seed_deletes_only_the_images_that_it_stored(seed_renders, make_study, tmp_path):
    make_study(conditions=2, scenes=1)
    write_image_directory(tmp_path / "renders", CONDITIONS[3:4], scene_count=2, size=19)
    initial_keys = set(list_keys(default_storage))

    with pytest.raises(CommandError, match="make them the same size"):
        seed_renders()

    assert set(list_keys(default_storage)) <= initial_keys
    assert all(map(is_image_intact, get_image_digests(Study.objects.all())))
