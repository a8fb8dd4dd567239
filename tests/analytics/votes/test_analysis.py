"""Criteria, tags and the statistical options of `analyze`."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from django.core.management import CommandError, call_command

from tests.support.simulation import run_analyze


@pytest.fixture
def votes():
    """Simulated votes. x wins more on `fit` than on `look`, and more on animals than on food."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [range(12), range(24), ["look", "fit"], ["x"], ["y", "z"]],
        names=["rater", "scene", "criterion", "left", "right"],
    )
    frame = index.to_frame(index=False)
    probability = 0.35 + 0.1 * (frame.criterion == "fit") + 0.4 * (frame.scene % 2)
    return frame.assign(
        winner=np.where(rng.random(len(frame)) < probability, "left", "right"),
        lab=np.where(frame.rater < 6, "north", "south"),
        tag_category=np.where(frame.scene % 2, "animals", "food"),
    )


def apply_holm(p_values):
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)].tolist()


def test_criteria_are_reported_separately_with_one_holm_family(analyze_text, votes):
    report = analyze_text(votes.to_csv())

    assert [pair["criterion"] for pair in report["pairs"]] == ["look", "look", "fit", "fit"]
    p_values = [pair["p"] for pair in report["pairs"]]
    assert [pair["adjusted_p"] for pair in report["pairs"]] == pytest.approx(apply_holm(p_values))
    expected_scores = analyze_text(votes.query("criterion == 'fit'").to_csv())["scores"]
    assert report["scores"][3:] == [{"criterion": "fit"} | score for score in expected_scores]
    assert "criterion" not in expected_scores[0]


def test_each_group_has_its_own_holm_family_over_the_criteria(analyze_text, votes):
    pairs = analyze_text(votes.to_csv(), "--by", "lab")["pairs"]

    assert pairs[4:] == [
        {"group": "south"} | pair for pair in analyze_text(votes.query("rater >= 6").to_csv())["pairs"]
    ]


def test_grouping_by_criterion_keeps_one_holm_family(analyze_text, votes):
    pairs = analyze_text(votes.to_csv(), "--by", "Criterion")["pairs"]

    assert pairs == [{"group": pair["criterion"]} | pair for pair in analyze_text(votes.to_csv())["pairs"]]


def test_criterion_option_names_the_column_or_pools_the_criteria(read_pairs, votes):
    renamed_text = votes.rename(columns={"criterion": "aspect"}).to_csv()

    assert read_pairs(renamed_text, "--criterion aspect") == read_pairs(votes.to_csv())
    assert read_pairs(votes.to_csv(), "--criterion none") == read_pairs(renamed_text)


def test_vote_without_a_criterion_is_rejected(analyze_text, votes):
    votes.loc[3, "criterion"] = ""

    with pytest.raises(CommandError, match=r"Row 5 of .* has no criterion"):
        analyze_text(votes.to_csv())


def test_groups_times_criteria_are_limited(analyze_text, votes):
    with pytest.raises(CommandError, match="288 groups for each of 2 criteria, and the limit is 200"):
        analyze_text(votes.to_csv(), "--by", "rater,scene")


@pytest.mark.parametrize("options", [(), ("--scene", "none")])
def test_tag_column_gives_scores_for_each_value(analyze_text, votes, options):
    records = analyze_text(votes.to_csv(), *options)["tag_scores"]

    expected = analyze_text(votes.query("criterion == 'fit' and tag_category == 'food'").to_csv())["scores"]
    scores = {
        record["condition"]: record["bt"]
        for record in records
        if (record["criterion"], record["tag"], record["value"]) == ("fit", "category", "food")
    }
    assert scores == pytest.approx({score["condition"]: score["bt"] for score in expected}, abs=1e-4)


def test_tag_that_differs_within_a_scene_gets_a_note(analyze_text, votes):
    report = analyze_text(votes.rename(columns={"lab": "tag_lab"}).to_csv())

    assert {record["tag"] for record in report["tag_scores"]} == {"category"}
    assert any("give --by tag_lab" in note for note in report["notes"])


def test_text_report_has_a_section_for_each_group_and_criterion(tmp_path, votes):
    votes.to_csv(tmp_path / "votes.csv")

    call_command("analyze", tmp_path / "votes.csv", by="lab", scenes="fixed", stdout=(output := io.StringIO()))

    assert "lab: south, criterion: fit: 288 votes" in output.getvalue()
    assert "animals" in output.getvalue()
    assert "clustered by rater and scene" not in output.getvalue()


def test_reference_condition_scores_zero(analyze_text, votes):
    text = votes.query("criterion == 'fit'").to_csv()
    centred, anchored = (
        {score["condition"]: score["bt"] for score in analyze_text(text, *options)["scores"]}
        for options in ((), ("--reference", "z"))
    )

    assert anchored == pytest.approx({name: bt - centred["z"] for name, bt in centred.items()})


def test_unknown_reference_is_rejected_with_the_conditions(analyze_text, votes):
    with pytest.raises(CommandError, match=r"--reference: .* has no condition 'zz'. The nearest names are 'z'"):
        analyze_text(votes.to_csv(), "--reference", "zz")


def test_fixed_scenes_remove_the_variance_between_scenes(analyze_text, votes):
    random_pair, fixed_pair = (
        analyze_text(votes.to_csv(), "--scenes", name)["pairs"][0] for name in ("random", "fixed")
    )

    assert fixed_pair["wins"] == random_pair["wins"]
    assert fixed_pair["high"] - fixed_pair["low"] < 0.8 * (random_pair["high"] - random_pair["low"])


def test_pwcmp_prior_gives_the_expected_jod_scores(reference_directory):
    directory = reference_directory / "votes/pwcmp_tmo"
    options = "--rater observer --left condition_A --right condition_B --winner is_A_selected --by scene --prior pwcmp"

    report = run_analyze(directory / "ex3_tmo_cmp_data.csv", "--resamples", "200", *options.split())

    expected = pd.read_csv(directory / "expected_jod_with_prior.csv", index_col=["scene", "condition"]).jod.to_dict()
    scores = {(score["group"], score["condition"]): score["jod"] for score in report["scores"]}
    assert scores == pytest.approx(expected, abs=0.01)


def test_imagenhub_votes_need_no_option(reference_directory):
    path = reference_directory / "imagenhub/votes.csv"

    pairs = pd.DataFrame(run_analyze(path)["pairs"])

    assert pairs.groupby("criterion").n.sum().to_dict() == pd.read_csv(path).criterion.value_counts().to_dict()


def test_analysis_does_not_import_django():
    code = "import sys, analytics.table_analysis; sys.exit('django' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
