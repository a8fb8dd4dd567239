import math

import pytest
from PIL import Image

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from console.study_design import get_scene_shortage_warning
from evolgan_core.errors import UserError
from generation.models import Job
from studies.models import Pair, Stimulus, Study
from studies.spec.toml import parse_spec
from tests.support.images import write_image_directory


def get_comparisons(study):
    return sorted(study.comparisons.values_list("a__label", "b__label", "pair_count"))


def test_each_condition_is_compared_with_its_datasets_baseline(make_evolgan_study):
    study = make_evolgan_study(
        [
            {"dataset": "flowers", "budgets": [1, 40], "alphas": [0, math.inf], "seeds": 3},
            {"dataset": "flowers", "name": "again", "budgets": [9], "alphas": [0.5], "seeds": 2},
        ]
    )

    assert get_comparisons(study) == [
        ("again/realism/b9/a0.5", "again", 2),
        ("flowers/realism/b40/a0", "flowers", 3),
        ("flowers/realism/b40/ainf", "flowers", 3),
    ]
    assert set(study.conditions.values_list("stream", flat=True)) == {0}


def test_compare_all_creates_every_comparison_with_independent_streams(make_evolgan_study):
    study = make_evolgan_study(compare="all", budgets=[10, 20, 40], alphas=[math.inf])

    assert sorted(study.comparisons.values_list("a__budget", "b__budget")) == [
        *[(10, 1), (20, 1), (20, 10)],
        *[(40, 1), (40, 10), (40, 20)],
    ]
    assert study.conditions.values("stream").distinct().count() == 4


def test_named_comparisons_create_only_the_required_stimuli(make_evolgan_study):
    study = make_evolgan_study(
        [{"dataset": "flowers"}, {"dataset": "flowers", "name": "twin"}], compare=[["twin", "flowers"]]
    )

    assert get_comparisons(study) == [("twin", "flowers", 50)]
    assert Stimulus.objects.count() == 100


def test_seeding_is_idempotent_and_a_new_budget_adds_only_its_own_rows(make_evolgan_study):
    def count_rows():
        return [model.objects.count() for model in (Pair, Stimulus, Job)]

    make_evolgan_study(budgets=[5], seeds=4)
    assert make_evolgan_study(budgets=[5], seeds=4).waves.count() == 1
    assert count_rows() == [4, 8, 1]

    study = make_evolgan_study(budgets=[5, 9], seeds=4)

    assert count_rows() == [8, 12, 2]
    assert set(study.waves.get(number=2).stimuli.values_list("condition__budget", flat=True)) == {9}


def test_scene_shortage_is_reported(make_study):
    assert "each rater will get 5" in get_scene_shortage_warning(
        make_study(trials_per_rater=8, rating={"practice": 2, "checks": 1})
    )
    assert get_scene_shortage_warning(make_study(slug="enough", trials_per_rater=8)) == ""


def test_all_errors_in_a_directory_are_reported_together(seed_renders, tmp_path):
    (tmp_path / "renders/original/scene0.png").unlink()
    (tmp_path / "renders/quokka/scene1.png").write_text("not an image")

    with pytest.raises(UserError) as caught:
        seed_renders()

    assert "quokka/scene0.png has no matching file in original/" in str(caught.value)
    assert "quokka/scene1.png is not a PNG" in str(caught.value)
    assert not Study.objects.exists()


def test_images_of_unequal_size_are_rejected(seed_renders, tmp_path):
    Image.new("RGB", (32, 33)).save(tmp_path / "renders/quokka/scene2.png")

    with pytest.raises(UserError, match=r"quokka/scene2\.png is 32×33 px but original/scene2\.png is 32×32 px"):
        seed_renders()


def test_two_directories_with_the_same_name_are_rejected(db, tmp_path):
    write_image_directory(tmp_path / "a/renders", ["original", "quokka"], 2)
    write_image_directory(tmp_path / "b/renders", ["wombat", "numbat"], 2)
    blocks = [{"folder": "a/renders", "baseline": "original"}, {"folder": "b/renders", "baseline": "wombat"}]

    with pytest.raises(UserError, match=r"images\[2\]\.name: The block images\[1\] is also called renders"):
        seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": "s", "images": blocks}), tmp_path)


def test_one_generator_under_two_names_gives_a_rater_each_scene_once(make_evolgan_study):
    assert (
        make_evolgan_study([{"dataset": "flowers"}, {"dataset": "flowers", "name": "twin"}]).max_pairs_per_rater == 50
    )


def test_files_match_across_extensions_and_case_and_identical_pairs_are_flagged(seed_renders, tmp_path):
    (tmp_path / "renders/quokka/scene1.png").unlink()
    Image.open(tmp_path / "renders/original/scene1.png").save(tmp_path / "renders/quokka/SCENE1.TIF")

    seed_renders()

    assert dict(Pair.objects.values_list("scene__key", "identical")) == {
        "scene0": False,
        "scene1": True,
        "scene2": False,
    }


@pytest.mark.parametrize(
    ("block", "keys", "expected_path", "expected_code"),
    [
        ({"folder": "nowhere"}, {}, ("images", 0, "folder"), "not_found"),
        ({"folder": "nowhere", "pairing": "random"}, {}, ("images", 0, "folder"), "not_found"),
        ({"folder": "renders/quokka"}, {}, ("images", 0, "folder"), "too_few_conditions"),
        ({"baseline": "koala"}, {}, ("images", 0, "baseline"), "not_found"),
        ({"baseline": None}, {}, ("images", 0, "baseline"), "required_by_setting"),
        ({"reference": "koala"}, {}, ("images", 0, "reference"), "not_found"),
        ({"reference": "quokka"}, {}, ("images", 0, "reference"), "too_few_conditions"),
        ({"prompts": "koala.csv"}, {}, ("images", 0, "prompts"), "not_found"),
        ({}, {"compare": [["quokka", "original"], ["koala", "quokka"]]}, ("compare", 1), "unknown_condition"),
        ({}, {"primary": [["quokka", "quokka"]]}, ("primary", 0), "self_comparison"),
        ({}, {"evolgan": [{"dataset": "flowers"}], "primary": [["quokka", "flowers"]]}, ("primary", 0), "not_compared"),
        (
            {},
            {"evolgan": [{"dataset": "flowers"}], "compare": [["quokka", "flowers"]]},
            ("compare",),
            "no_common_scene",
        ),
        ({}, {"evolgan": [{"dataset": "flowers", "name": "quokka"}]}, ("images", 0, "name"), "duplicate_label"),
        ({}, {"evolgan": [{"dataset": "flowers", "name": "left"}]}, ("evolgan", 0, "name"), "reserved_label"),
    ],
)
def test_design_error_has_its_full_path_and_code(seed_renders, block, keys, expected_path, expected_code):
    with pytest.raises(UserError) as caught:
        seed_renders(block, **keys)

    assert [(error.path, error.code) for error in caught.value.errors] == [(expected_path, expected_code)]
