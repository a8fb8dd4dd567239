import tomllib

import pytest

from evolgan_core.errors import UserError
from studies.spec.toml import format_study_file, parse_spec

BENCHMARK = """
slug = "t2i"
compare = "all"
vote_budget = 6000
mode = "leaderboard"

[[criteria]]
key = "alignment"
text = "Which image follows the prompt better?"

[[criteria]]
key = "quality"
text = "Which image looks better?"
show_prompt = false

[[images]]
folder = "renders"
prompts = "dataset_lookup.json"
tags = ["category"]
conditions = ["ours", "rival"]
reference = ["input", "mask"]
missing = "skip"
"""


def test_benchmark_study_file_survives_formatting():
    spec = parse_spec(tomllib.loads(BENCHMARK))

    assert parse_spec(tomllib.loads(format_study_file(spec))).model_dump() == spec.model_dump()


def test_criteria_that_hide_the_prompt_are_asked_first():
    assert [block.key for block in parse_spec(tomllib.loads(BENCHMARK)).get_criteria()] == ["quality", "alignment"]


@pytest.mark.parametrize("question", ["", "Sharper?"])
def test_question_is_the_short_form_of_one_criterion(question):
    (block,) = parse_spec({"slug": "s", "images": [{"folder": "a"}], "rating": {"question": question}}).get_criteria()

    assert block.model_dump() == {"key": "preference", "text": question, "show_prompt": True, "primary": True}


@pytest.mark.parametrize(
    ("keys", "expected_references"),
    [({}, []), ({"reference": "input"}, ["input"]), ({"reference": ["input", "mask", "input"]}, ["input", "mask"])],
)
def test_references_is_always_a_list(keys, expected_references):
    assert parse_spec({"slug": "s", "images": [{"folder": "a", **keys}]}).images[0].references == expected_references


def test_vote_budget_conflicts_with_an_explicit_ratings_per_pair():
    with pytest.raises(UserError) as caught:
        parse_spec(tomllib.loads(f"ratings_per_pair = 3\n{BENCHMARK}"))

    assert [(error.path, error.code) for error in caught.value.errors] == [(("vote_budget",), "conflict")]
