import pytest

from studies.images.scene_names import NameLayout, SceneNameMatcher, classify_names
from studies.scene_groups import assign_scene_groups


def build_names(pattern, stems, numbers):
    return [pattern.format(stem, number) for stem in stems for number in numbers]


@pytest.mark.parametrize(
    "names",
    [
        build_names("{}/{}", ["cat", "dog"], range(4)),
        build_names("{}_{}", ["a red cat", "dog_2"], range(1, 4)),
        build_names("prompt_{}_{}", range(30), range(20)),
        build_names("{:05}/samples/{:04}", range(3), range(4)),
        build_names("{}_seed{}", ["cat", "dog", "eel"], [42, 1234]),
        build_names("seed{1}/{0}", ["cat", "dog"], range(2)),
        ["cat_0", "cat_1", "cat_2", "dog_0", "dog_2", "eel_0"],
        ["a red car_000000", "a red car_000001", "a blue bench_000002", "a blue bench_000003"],
    ],
    ids=lambda names: names[1],
)
def test_repeated_sample_numbers_are_samples(names):
    assert classify_names(names) == NameLayout.SAMPLES


@pytest.mark.parametrize(
    "names",
    [
        ["sample_4", "sample_5", "sample_96"],
        ["img_001", "img_002", "teaser"],
        ["IMG_1", "IMG_2", "photo_1", "photo_2"],
        ["flower_1", "flower_2"],
        ["0", "1", "scene0", "scene1"],
        ["cat_0", "dog_0"],
        ["animals/cat", "animals/dog", "food/pie", "food/tea"],
        [],
    ],
    ids=str,
)
def test_serial_numbers_and_plain_names_are_distinct_scenes(names):
    assert classify_names(names) == NameLayout.DISTINCT


@pytest.mark.parametrize(
    "names",
    [
        build_names("{}_{}", ["cat", "dog"], range(50)),
        build_names("{}/img_{:03}", ["day", "night"], range(1, 5)),
        ["n01440764_10026", "n01440764_1775", "n01443537_2298", "n01443537_17514"],
        ["cat", "dog", "car_1", "car_2"],
    ],
    ids=lambda names: names[-1],
)
def test_names_that_may_be_categories_are_ambiguous(names):
    assert classify_names(names) == NameLayout.AMBIGUOUS


def test_matcher_gives_each_spelling_of_a_sample_the_first_key():
    matcher = SceneNameMatcher(["cat/0", "cat/1", "dog"])

    assert matcher.match_names(["Cat_00", "cat_01", "cat_02"]) == {
        "Cat_00": "cat/0",
        "cat_01": "cat/1",
        "cat_02": "cat_02",
    }
    assert matcher.match_names(["cat", "dog/0", "dog/1"]) == {"cat": "cat/0", "dog/0": "dog", "dog/1": "dog/1"}


def test_matcher_never_merges_two_files_of_one_subdirectory():
    names = ["cat", "cat/0", "cat_0", "cat_00"]

    assert SceneNameMatcher(["cat_0"]).match_names(names) == dict(zip(names, names, strict=True))


def test_scene_groups_join_through_stems_and_prompts():
    scenes = [("a_0", "x", []), ("a_1", "y", []), ("b", "y", []), ("c_1", "", []), ("c_1/1", "", []), ("c_2", "", [])]

    groups = assign_scene_groups(scenes, [key for key, _, _ in scenes])

    assert groups == {"a_0": "a_0", "a_1": "a_0", "b": "a_0", "c_1": "c_1", "c_1/1": "c_1", "c_2": "c_2"}
