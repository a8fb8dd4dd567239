import pytest

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from evolgan_core.errors import UserError
from studies import lifecycle
from studies.spec.toml import parse_spec

FIT, LOOKS = {"key": "fit", "text": "Closer?"}, {"key": "looks", "text": "Nicer?", "show_prompt": False}


def get_criteria(study):
    return list(study.criteria.values_list("position", "key", "text", "show_prompt", "is_primary"))


def write_prompts(path, **columns):
    rows = [
        ["file", "prompt", *columns],
        *([f"scene{index}", "A", *(values[index] for values in columns.values())] for index in range(3)),
    ]
    path.write_text("\n".join(map(",".join, rows)))


def test_criteria_of_a_draft_are_replaced(seed_renders):
    assert get_criteria(seed_renders()) == [(0, "preference", "", True, True)]

    study = seed_renders(criteria=[FIT | {"primary": False}, LOOKS])

    assert get_criteria(study) == [(0, "looks", "Nicer?", False, True), (1, "fit", "Closer?", True, False)]


@pytest.mark.parametrize("change", [{"key": "other"}, {"text": "Other?"}, {"show_prompt": False}, {"primary": False}])
def test_criteria_are_frozen_at_opening(seed_renders, change):
    lifecycle.open_study(seed_renders(criteria=[FIT, LOOKS]), "test")

    with pytest.raises(UserError, match="criteria: This was fixed"):
        seed_renders(criteria=[FIT | change, LOOKS])


def test_equivalent_criteria_keep_their_rows_after_opening(seed_renders):
    lifecycle.open_study(study := seed_renders(rating={"question": "Closer?"}), "test")
    criterion = study.criteria.get()

    assert seed_renders(criteria=[FIT | {"key": "preference"}]).criteria.get() == criterion


def test_only_scenes_is_frozen_among_the_analysis_keys(seed_renders):
    lifecycle.open_study(seed_renders(), "test")

    assert seed_renders(analysis={"reference": "quokka", "prior": "pwcmp"}).spec.analysis.reference == "quokka"
    with pytest.raises(UserError, match=r"analysis\.scenes: This was fixed"):
        seed_renders(analysis={"scenes": "fixed"})
    with pytest.raises(UserError, match=r"analysis\.reference: There is no condition 'Quokka'"):
        seed_renders(analysis={"reference": "Quokka"})


def test_tags_can_be_added_and_changed_after_closing(seed_renders, tmp_path):
    write_prompts(tmp_path / "renders/prompts.csv", category="aab")
    lifecycle.open_study(study := seed_renders(), "test")
    lifecycle.close_study(study, "test")
    seed_renders({"tags": ["category"]})
    write_prompts(tmp_path / "renders/prompts.csv", category="abb")

    seed_renders({"tags": ["category"]})

    assert [scene.tags for scene in study.scenes.order_by("key")] == [{"category": value} for value in "abb"]
    assert study.events.latest("pk").text == "Changed the tags of 1 scene."


def test_blocks_that_share_a_scene_merge_their_tags_unless_they_conflict(seed_renders, tmp_path):
    write_prompts(tmp_path / "renders/first.csv", category="aab")
    write_prompts(tmp_path / "renders/second.csv", category="abb", level="123")

    def seed_blocks(second_tags):
        blocks = [("first", ["category"]), ("second", second_tags)]
        images = [{"folder": "renders", "name": name, "prompts": f"{name}.csv", "tags": tags} for name, tags in blocks]
        return seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": "s", "compare": "all", "images": images}), tmp_path)

    with pytest.raises(UserError, match="scene1 has the category 'b' here, but 'a' in an earlier block"):
        seed_blocks(["category"])
    assert seed_blocks(["level"]).study.scenes.get(key="scene2").tags == {"category": "b", "level": "3"}
