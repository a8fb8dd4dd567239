"""Roles that span several columns."""

import pytest
from django.core.management import CommandError

HEADER = "rater,scene,method_a,level_a,method_b,level_b,winner\n"
OPTIONS = "--left method_a,level_a --right method_b,level_b"


def test_condition_spans_several_columns(read_pairs):
    text = HEADER + "r,s,blur,1,blur,2.0,A\nr,t,blur,2,blur,1.0,b\nr,s,blur,1,original,,right\n"

    assert read_pairs(text, OPTIONS) == {("blur / 1", "blur / 2"): (2, 0, 2), ("blur / 1", "original"): (0, 0, 1)}


def test_winner_and_loser_span_several_columns(read_pairs):
    text = "rater,scene,m1,n,m2,k\nr,s,blur,1,blur,2\n"

    assert read_pairs(text, "--winner m1,n --loser m2,k") == {("blur / 1", "blur / 2"): (1, 0, 1)}


def test_rater_spans_several_columns(analyze_text):
    text = 'lab,rater,"scene, name",left,right,winner\nx,1,s,a,b,a\ny,1,s,a,b,b\n'

    assert analyze_text(text, "--rater", "lab,rater", "--scene", "scene, name")["pairs"][0]["raters"] == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("r,s,x,,y,1,A\nr,s,,x,y,1,A\n", OPTIONS, "give 'x', as different values of another row do"),
        ("r,s,,,y,1,A\n", OPTIONS, "Row 2 of .* has no method_a,level_a"),
        ("r,s,x,1,y,1,A\n", "--left method_a,level_a --right method_b", "equally many columns"),
        ("r,s,x,1,y,1,A\n", "--left method_a,lvl --right method_b,level_b", "--left: .* has no column lvl"),
    ],
)
def test_ambiguous_combination_is_rejected(read_pairs, rows, options, message):
    with pytest.raises(CommandError, match=message):
        read_pairs(HEADER + rows, options)


def build_prompt_table(get_prompt):
    """`a` wins every vote on six of the eight scenes. `get_prompt` takes the rater and the scene."""
    rows = [
        f"{rater},{scene},a,b,{'a' if scene < 6 else 'b'},{get_prompt(rater, scene)}"
        for rater in range(20)
        for scene in range(8)
    ]
    return "\n".join(["rater,scene,left,right,winner,prompt", *rows])


def test_prompts_that_differ_within_a_scene_do_not_narrow_the_interval(analyze_text):
    expected = analyze_text(build_prompt_table(lambda rater, scene: scene))["pairs"][0]

    output = analyze_text(build_prompt_table(lambda rater, scene: f"Prompt {scene} for rater {rater}"))

    assert output["pairs"][0]["low"] == pytest.approx(expected["low"])
    assert "the groups that share a scene are merged" in output["notes"][-1]


def test_prompts_that_are_crossed_with_the_scenes_remain_the_clusters(analyze_text):
    output = analyze_text(build_prompt_table(lambda rater, scene: f"Prompt {rater % 4}"))

    assert output["pairs"][0]["scene_groups"] == 4
    assert "clustered by prompt" in output["notes"][-1]
