"""Seed directories with samples, several references, unselected subdirectories and missing images."""

import shutil
from collections import Counter

import pytest
from django.conf import settings
from django.core.management import CommandError

from studies.directory_source import DirectorySource
from studies.images.image_set import load_image_set
from studies.lifecycle import open_study
from studies.models import Pair, Scene, Study
from studies.scene_groups import get_design_scene_groups, get_scene_groups
from studies.sources import build_design
from tests.support.images import write_images
from tests.support.transfers import capture_command

SAMPLE_PATTERNS = ["{}/{}.png", "{}_{}.png"]


@pytest.fixture
def renders(tmp_path):
    return tmp_path / "renders"


@pytest.fixture
def seed_renders(db, tmp_path):
    def run_seed(block_keys="", study_keys=""):
        content = f'slug = "a"\ncompare = "all"\n{study_keys}\n[[images]]\nfolder = "renders"\n{block_keys}'
        (tmp_path / "study.toml").write_text(content)
        return capture_command("seed", tmp_path / "study.toml")

    return run_seed


def write_samples(directory, pattern, conditions=("ours", "rival"), sample_count=3, prompts=("cat", "dog")):
    names = [pattern.format(prompt, index) for prompt in prompts for index in range(sample_count)]
    write_images(directory, [f"{condition}/{name}" for condition in conditions for name in names])


def write_scenes(directory, scene_counts):
    for name, count in scene_counts.items():
        write_images(directory, [f"{name}/sample_{index}.png" for index in range(count)])


def get_group_sizes():
    return sorted(Counter(get_scene_groups(Study.objects.get()).values()).values())


def get_methods_text():
    return " ".join(DirectorySource().describe_stimuli(Study.objects.get()).methods_sentences)


@pytest.mark.parametrize("pattern", SAMPLE_PATTERNS)
def test_samples_without_prompts_form_one_group_per_prompt(seed_renders, renders, pattern):
    write_samples(renders, pattern)

    output = seed_renders()

    study = Study.objects.get()
    assert "Samples: 6 scenes in 2 scene groups, with 3 samples of each prompt." in output
    assert get_group_sizes() == [3, 3]
    design = build_design(study.spec, lambda _: load_image_set(study, study.spec.images[0]))
    assert get_design_scene_groups(design) == get_scene_groups(study)
    assert "counted as samples of one prompt" in get_methods_text()
    assert "no new pairs" in seed_renders()


@pytest.mark.parametrize("pattern", SAMPLE_PATTERNS)
def test_samples_share_the_prompt_tags_and_references(seed_renders, renders, pattern):
    write_samples(renders, pattern)
    write_images(renders, [f"{name}/{prompt}.png" for name in ("input", "mask") for prompt in ("cat", "dog")], size=5)
    write_images(renders, ["input/eel.png", "input/fox.png"])
    (renders / "metadata.jsonl").write_text(
        '{"file_name": "cat", "text": "A cat", "kind": "feline"}\n{"file_name": "dog", "text": "A dog", "kind": "pet"}'
    )

    output = seed_renders('tags = ["kind"]\nrescale = "largest"')

    assert "reference images from input/ and mask/; prompts from metadata.jsonl." in output
    assert "Tags: kind (2 values)." in output
    assert "Ignored: 2 reference images in input/ without a matching scene." in output
    assert Counter((scene.caption, scene.tags["kind"]) for scene in Scene.objects.all()) == {
        ("A cat", "feline"): 3,
        ("A dog", "pet"): 3,
    }
    assert len({digest for scene in Scene.objects.all() for digest in scene.references}) == 4
    assert get_group_sizes() == [3, 3]
    assert "shown with its prompt and 2 reference images" in get_methods_text()


def test_references_keep_the_order_of_the_study_file(seed_renders, renders):
    write_scenes(renders, dict.fromkeys(["a", "b", "ours", "rival"], 1))
    seed_renders('reference = ["a", "b"]')

    with pytest.raises(CommandError, match="of sample_0 has changed"):
        seed_renders('reference = ["b", "a"]')


def test_conditions_may_name_their_samples_differently(seed_renders, renders):
    write_samples(renders, "{}/{}.png", ["ours"], sample_count=2)
    write_samples(renders, "{}_{:02}.jpg", ["rival"], sample_count=2)
    seed_renders()
    write_images(renders, ["base/cat.png", "base/dog.png"])

    assert "added 4 pairs" in seed_renders('missing = "skip"')
    assert set(Scene.objects.values_list("key", flat=True)) == {"cat/0", "cat/1", "dog/0", "dog/1"}
    assert get_group_sizes() == [2, 2]


def test_serial_numbers_are_distinct_scenes(seed_renders, renders):
    write_scenes(renders, {"ours": 3, "rival": 3})

    assert "Samples: none. 3 distinct scenes." in seed_renders()


@pytest.mark.parametrize(("value", "group_sizes"), [("true", [9, 9]), ("false", [1] * 18)])
def test_ambiguous_names_need_the_samples_key(seed_renders, renders, value, group_sizes):
    write_samples(renders, "{}_{}.png", sample_count=9)
    with pytest.raises(CommandError, match=r"images\[1\]\.samples: cat_0 and cat_1 may be samples of one prompt"):
        seed_renders()

    seed_renders(f"samples = {value}")

    assert "no new pairs" in seed_renders()
    assert get_group_sizes() == group_sizes


def test_later_samples_join_the_group_of_their_prompt(seed_renders, renders):
    write_samples(renders, "{}_{}.png", sample_count=1)
    seed_renders()
    write_samples(renders, "{}_{}.png", sample_count=2)

    seed_renders()

    assert get_group_sizes() == [2, 2]


def test_study_stored_without_the_samples_key_keeps_its_groups(seed_renders, renders):
    write_samples(renders, "{}_{}.png")
    seed_renders()
    definition = {"slug": "a", "compare": "all", "images": [{"folder": "renders"}]}
    Study.objects.update(definition=definition)

    assert "If they are, set samples = true." in seed_renders()
    assert (Study.objects.get().definition, get_group_sizes()) == (definition, [1] * 6)


def test_open_study_cannot_split_its_samples(seed_renders, renders):
    write_samples(renders, "{}_{}.png")
    seed_renders()
    open_study(Study.objects.get(), "test")

    with pytest.raises(CommandError, match=r"images\[1\]\.samples: .* when the study opened"):
        seed_renders("samples = false")


def test_open_study_with_prompts_cannot_split_its_samples(seed_renders, renders):
    write_samples(renders, "{}_{}.png")
    names = sorted(path.name for path in (renders / "ours").iterdir())
    (renders / "prompts.csv").write_text("file,prompt\n" + "".join(f"{name},About {name}\n" for name in names))
    seed_renders("samples = true")
    open_study(Study.objects.get(), "test")

    with pytest.raises(CommandError, match=r"images\[1\]\.samples: .* when the study opened"):
        seed_renders("samples = false")


def test_unselected_subdirectories_are_not_decoded(seed_renders, renders):
    write_scenes(renders, {"ours": 2, "rival": 2, "old": 1})
    (renders / "old/sample_0.png").write_text("not an image")

    output = seed_renders('conditions = ["Ours/", "rival"]')

    assert "conditions ours, rival;" in output
    assert "Ignored: old/ (not among the conditions)." in output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('conditions = ["ours", "rivals"]', r"conditions: 'rivals' is not among the subdirectories: old, ours, rival"),
        ('conditions = ["ours"]', "conditions: At least two subdirectories must be conditions"),
        ('conditions = ["ours", "rival"]\nreference = "ours"', "conditions: ours/ cannot be both"),
        ('tags = ["category"]', "tags: Tags are columns of a table of prompts, and there is none"),
    ],
)
def test_invalid_selection_names_its_key(seed_renders, renders, keys, message):
    write_scenes(renders, {"ours": 1, "rival": 1, "old": 1})

    with pytest.raises(CommandError, match=message):
        seed_renders(keys)


def test_missing_images_give_one_error_per_subdirectory(seed_renders, renders):
    write_scenes(renders, {"ours": 9, "rival": 2, "wombat": 8})

    with pytest.raises(CommandError) as caught:
        seed_renders()

    assert str(caught.value).splitlines() == [
        "images[1].folder: ours/sample_2.png has no matching file in rival/, which lacks 7 of the 9 scenes: sample_2, "
        'sample_3, sample_4, sample_5, sample_6 and 2 more. Add the files, or set missing = "skip".',
        "images[1].folder: ours/sample_8.png has no matching file in wombat/, which lacks 1 of the 9 scenes: sample_8. "
        'Add the file, or set missing = "skip".',
    ]


@pytest.mark.django_db(transaction=True)
def test_skipped_images_are_counted_in_the_methods_of_an_imported_pack(seed_renders, renders, tmp_path):
    write_scenes(renders, {"ours": 6, "rival": 2, "wombat": 4, "input": 5})
    summary = "of 6 scenes, rival lacked 4, wombat lacked 2 and 1 had no reference image"

    assert f"Skipped: {summary}." in seed_renders('missing = "skip"')

    assert Counter(Pair.objects.values_list("comparison__a__label", "comparison__b__label")) == {
        ("rival", "ours"): 2,
        ("wombat", "ours"): 4,
        ("wombat", "rival"): 2,
    }
    capture_command("pack", "a", tmp_path / "a.zip")
    capture_command("import", tmp_path / "a.zip", "--slug", "copy")
    for slug in ("a", "copy"):
        assert summary in " ".join(DirectorySource().describe_stimuli(Study.objects.get(slug=slug)).methods_sentences)


def test_methods_stop_reporting_images_that_were_added_later(seed_renders, renders):
    write_scenes(renders, {"ours": 3, "rival": 2})
    seed_renders('missing = "skip"')
    assert "of 3 scenes, rival lacked 1." in get_methods_text()
    write_scenes(renders, {"rival": 3})

    assert "added 1 pair" in seed_renders('missing = "skip"')
    assert "lacked" not in get_methods_text()


def test_skip_rejects_a_condition_that_shares_no_scene(seed_renders, renders):
    write_scenes(renders, {"ours": 2, "rival": 2})
    write_images(renders, ["wombat/other.png"])

    with pytest.raises(CommandError, match="wombat/ has no scene in common with another condition"):
        seed_renders('missing = "skip"')


def test_text_files_are_inferred_as_prompts_and_metadata_without_prompts_is_not(seed_renders, renders):
    write_samples(renders, "{}_{}.png")
    (renders / "metadata.csv").write_text("file_name,label\ncat_0.png,1\n")
    for prompt in ("cat", "dog"):
        (renders / f"ours/{prompt}.txt").write_text(f"A {prompt}\n")

    assert "prompts from a .txt file beside each image" in seed_renders()
    assert Counter(Scene.objects.values_list("caption", flat=True)) == {"A cat": 3, "A dog": 3}


def test_seeding_again_adds_a_checkpoint_to_an_open_leaderboard(seed_renders, renders):
    write_scenes(renders, dict.fromkeys(["step-2000", "step-3000", "step-4000"], 6))
    study_keys = 'mode = "leaderboard"\nvote_budget = 9'
    seed_renders(study_keys=study_keys)
    open_study(Study.objects.get(), "test")
    stored_pairs = set(Pair.objects.values_list("pk", "a", "b"))
    write_scenes(renders, {"step-10000": 6})

    output = seed_renders(study_keys=study_keys)

    assert "conditions step-10000, step-2000, step-3000, step-4000" in output
    assert stored_pairs < set(Pair.objects.values_list("pk", "a", "b"))


def test_imagenhub_example_seeds_the_published_directory(db, reference_directory, tmp_path):
    (tmp_path / "images").symlink_to(reference_directory / "imagenhub/images")
    shutil.copy(settings.ASSETS_DIR / "examples/imagenhub.toml", tmp_path)

    capture_command("seed", tmp_path / "imagenhub.toml")

    study = Study.objects.get()
    assert (study.conditions.count(), study.criteria.count(), study.count_pairs()) == (7, 2, 2000)
    assert get_group_sizes() == [1] * 120
    assert study.scenes.values_list("caption", "tags").get(key="sample_4") == (
        "An orange colored sandwich.",
        {"category": "Colors"},
    )


def test_methods_omit_a_prompt_that_no_criterion_shows(seed_renders, renders):
    write_scenes(renders, {"ours": 1, "rival": 1})
    (renders / "prompts.csv").write_text("file,prompt\nsample_0,A cat\n")

    seed_renders(study_keys='criteria = [{key = "quality", text = "Which is sharper?", show_prompt = false}]')

    assert "shown with" not in get_methods_text()


def test_numbered_scene_takes_the_prompt_of_an_unnumbered_one_only_as_its_sample(seed_renders, renders):
    write_images(renders, ["base/cat.png", "base/cat_2.png", "ours/cat.png", "ours/cat_2.png"])
    (renders / "prompts.csv").write_text("file,prompt\ncat,A cat\n")
    with pytest.raises(CommandError, match="no prompt for cat_2"):
        seed_renders()
    (renders / "ours/cat.png").rename(renders / "ours/cat_1.png")

    seed_renders()

    assert dict(Scene.objects.values_list("key", "caption")) == {"cat": "A cat", "cat_2": "A cat"}
