"""Vote files, read through the `analyze` command."""

import io

import pandas as pd
import pytest
from django.core.management import CommandError, call_command

from tests.support.simulation import run_analyze

REFERENCE_STUDY_OPTIONS = {
    "dynavect_gan_edits/votes_long.csv": "--rater worker --scene item --left method_A --right method_B --winner choice",
    "krasula_sharpening/votes.csv": "--rater subject --scene content",
    "llmfao/crowd-comparisons.csv": "--rater worker --scene prompt",
    "pwcmp_tmo/ex3_tmo_cmp_data.csv": "--rater observer --left condition_A --right condition_B --winner is_A_selected",
}
HEADER = "rater,scene,left,right,winner"
VALID_CSV = f"""{HEADER}
r1,s1,ours,rival,left
r1,s2,rival,ours,right
r2,s1,rival,ours,left
r2,s2,ours,rival,tie
r3,s1,ours,rival,left
"""


def replace_winners(column_name, *values):
    lines = [line.rpartition(",")[0] for line in VALID_CSV.splitlines()]
    return "".join(f"{line},{value}\n" for line, value in zip(lines, [column_name, *values], strict=True))


@pytest.mark.parametrize("name", REFERENCE_STUDY_OPTIONS)
def test_reference_study_gives_its_expected_scores(reference_directory, name):
    path, options = reference_directory / "votes" / name, REFERENCE_STUDY_OPTIONS[name].split()
    expected = pd.read_csv(path.with_name("expected_bt.csv"))
    scores = {("ALL", score["condition"]): score for score in run_analyze(path, *options)["scores"]}
    if set(expected.group) != {"ALL"}:
        report_by_scene = run_analyze(path, *options, "--by", "content" if "content" in options else "scene")
        scores |= {(score["group"], score["condition"]): score for score in report_by_scene["scores"]}

    for row in expected.itertuples():
        score = scores[row.group, row.condition]
        assert (score["wins"], score["n"], score["prior"]) == (row.wins, row.n, not row.mle_exists)
        if row.mle_exists:
            assert (score["bt"], score["jod"]) == pytest.approx((row.bt_log, row.jod_mle), abs=1e-6)
            assert score["low"] < row.bt_log - 1.95 * row.bt_se_independent < row.bt_log < score["high"]


def test_side_bias_of_a_reference_study_has_a_clustered_interval(reference_directory):
    name = "llmfao/crowd-comparisons.csv"

    (bias,) = run_analyze(reference_directory / "votes" / name, *REFERENCE_STUDY_OPTIONS[name].split())["side_bias"]

    assert [bias[key] for key in ("frequency", "low", "high")] == pytest.approx([0.533, 0.482, 0.584], abs=0.001)


def test_valid_file_gives_the_documented_json(analyze_text):
    report = analyze_text(VALID_CSV)

    (pair,) = report["pairs"]
    assert [pair[key] for key in ("a", "b", "wins", "n", "frequency")] == ["ours", "rival", 3.5, 5, 0.7]
    assert pair["se"] == pytest.approx((0.7 * 0.3 / 4) ** 0.5)
    assert [score["bt"] for score in report["scores"]] == pytest.approx([0.42365, -0.42365], abs=1e-5)


def test_json_keys_keep_their_public_names(analyze_text):
    report = analyze_text(VALID_CSV)

    assert " ".join(report) == "pairs scores differences side_bias agreement notes"
    assert {name: " ".join(records[0]) for name, records in report.items() if records and name != "notes"} == {
        "pairs": "a b wins n ties raters scenes scene_groups frequency se low high effective_n p adjusted_p "
        "identical primary verdict status",
        "scores": "condition component wins n bt jod prior low high jod_low jod_high "
        "rank rank_low rank_high elo elo_low elo_high reference",
        "side_bias": "frequency wins n ties raters scenes low high effective_n p scene_groups",
        "agreement": "items observed alpha",
    }


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeff" + VALID_CSV.replace(",", ";").replace("\n", "\r\n"), ""),
        (VALID_CSV.replace(",", "\t").replace("\n", "\r"), ""),
        ("sep=;\n" + VALID_CSV.replace(",", ";"), ""),
        ('My "study", spring, 2027,,\n\n' + VALID_CSV.replace("r2,s1", ",,,,\n\nr2,s1") + "\n\n", ""),
        (VALID_CSV.replace(",", " , "), ""),
        (VALID_CSV.replace(HEADER, "Rater,SCENE,Left,Right,Winner").replace("tie", "TIE"), ""),
        (VALID_CSV.replace("r3,", HEADER + "\nr3,"), ""),
        (replace_winners("winner", "ours", "Ours", "rival", "draw", "ours"), ""),
        (replace_winners("left_won", "1", "0", "TRUE", "0.5", "1.0"), "--winner left_won"),
        (replace_winners("winner", "0", "1", "0", "tie", "0"), "--left-wins 0"),
        (replace_winners("winner", "-1", "1", "-1", "0", "-1"), "--left-wins=-1 --right-wins 1 --tie 0"),
        (replace_winners("winner", "left", "right", "left", "", "left"), "--tie="),
        (replace_winners("winner", "left", "right", "left", "both bad", "left"), "--tie both_bad --tie fine"),
        (
            replace_winners("winner", "model_a", "B", "a", "tie", "A").replace("left,right", "model_a,model_b"),
            "--left model_a --right model_b",
        ),
    ],
)
def test_equivalent_file_format_gives_the_same_report(analyze_text, text, options):
    assert analyze_text(text, *options.split()) == analyze_text(VALID_CSV)


def test_winner_and_loser_columns_need_no_sides(analyze_text):
    report = analyze_text("rater,scene,winner,loser\n1,1,x,y\n2,2,y,x\n3,1,x,y\n")

    assert (report["pairs"][0]["wins"], report["side_bias"]) == (2, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (replace_winners("winner", "1", "0", "1", "1", "0"), "does not say which side each means. Give --left-wins"),
        (f"{HEADER}\n1,1,1,2,1\n2,1,2,1,2\n", "could be a side or the name.*--winner-is-name"),
        ("rater,scene,winner,loser\n1,1,tie,y\n", "does not say who tied"),
        (replace_winners("winner", "A", "B", "A", "A", "B"), "--left-wins"),
        (replace_winners("winner", "left", "right", "left", "tie", "lefft"), "Row 6: the winner is 'lefft'"),
        (replace_winners("winner", "left", "", "left", "tie", "left"), "Row 3 has no winner"),
        (VALID_CSV.replace("rival", "left").replace("ours", "right"), "could be a side or the name of a condition"),
        (VALID_CSV.replace("r2,s2", ",s2"), "Row 5 of .* has no rater"),
        (VALID_CSV.replace("rater", "worker"), "--rater: .* has no column rater.*\nIts columns are worker, scene"),
        (VALID_CSV.replace("r3", "Doe, J"), "needs quotes around it"),
        ("", "is empty"),
    ],
)
def test_ambiguous_or_malformed_file_is_rejected_with_the_cause(analyze_text, text, message):
    with pytest.raises(CommandError, match=message):
        analyze_text(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (VALID_CSV, "--rater worker --by lab", [("--rater", "missing_column"), ("--by", "missing_column")]),
        (VALID_CSV, "--right left", [("--right", "duplicate_column")]),
        (VALID_CSV, "--resamples 1", [("--resamples", "out_of_range")]),
        (VALID_CSV, "--seed=-1", [("--seed", "out_of_range")]),
        (replace_winners("winner", "1", "0", "1", "1", "0"), "", [("--winner", "unmapped_codes")]),
        ("rater,scene,winner,loser,n\n1,1,x,y,3\n", "", [("--count", "ambiguous_count_column")]),
    ],
)
def test_error_about_an_option_has_its_path_and_code(analyze_text, text, options, expected):
    with pytest.raises(CommandError) as error_info:
        analyze_text(text, *options.split())

    assert [(*detail.path, detail.code) for detail in error_info.value.__cause__.errors if detail.path] == expected


def test_tie_column_applies_to_winner_and_loser_columns(analyze_text):
    report = analyze_text("rater,scene,winner,loser,Tie\n1,1,x,y,1\n2,2,x,y,true\n3,1,x,y,0\n")

    assert report["pairs"][0]["wins"] == 2


def test_one_code_does_not_make_every_other_value_its_opposite(analyze_text):
    with pytest.raises(CommandError, match="skip"):
        analyze_text(replace_winners("winner", "1", "skip", "1", "1", "skip"), "--left-wins", "1")


def test_fixed_side_order_is_not_reported_as_side_bias(analyze_text):
    assert analyze_text(f"{HEADER}\n1,1,x,y,x\n2,2,x,y,x\n")["side_bias"] == []


def test_other_encoding_is_rejected_with_the_expected_one(analyze_text):
    with pytest.raises(CommandError, match="CSV UTF-8"):
        analyze_text(VALID_CSV, encoding="utf-16")


@pytest.mark.parametrize(
    ("rows", "expected_text"),
    [
        ([], "0 votes"),
        (["1,1,x,y,x"], "this rater and scene only"),
        ([f"1,{index},x,y,{'xxy'[index % 3]}" for index in range(30)], "this rater only"),
        ([f"{index},1,x,y,{'xxy'[index % 3]}" for index in range(30)], "this scene only"),
        ([f"{index % 8},{index},x,y,y" for index in range(24)], "Unbounded: some conditions never lost"),
        ([f"{index % 8},{index},x,y,tie" for index in range(24)], "50.00 ± 10.43% (24 ratings)"),
        (["1,1,a,b,a", "2,2,a,b,b", "1,1,c,d,c", "2,2,c,d,d"], "No comparison links the sets"),
        (["1,1,x,x,left", "1,2,x,y,left"], "with itself are left out: 1"),
        (["1,1,x,x,left"], "with itself are left out: 1"),
    ],
)
def test_degenerate_votes_get_a_caveat_and_wide_intervals_in_every_format(analyze_text, tmp_path, rows, expected_text):
    report, output = analyze_text("\n".join([HEADER, *rows])), io.StringIO()

    call_command("analyze", tmp_path / "votes.csv", stdout=output)
    call_command("analyze", tmp_path / "votes.csv", html=tmp_path / "report.html", stdout=io.StringIO())

    assert expected_text in output.getvalue()
    assert "nan" not in output.getvalue().lower()
    assert (expected_text if rows else "There are no votes yet") in (tmp_path / "report.html").read_text()
    assert all(pair["high"] - pair["low"] > 0.2 for pair in report["pairs"])
    assert all(score["prior"] or score["high"] - score["low"] > 0.3 for score in report["scores"])


def test_unanimous_winner_is_ranked_first(analyze_text):
    report = analyze_text("\n".join([HEADER, *(f"{index % 8},{index},x,y,y" for index in range(24))]))

    assert [(score["condition"], score["bt"] > 1) for score in report["scores"]] == [("y", True), ("x", False)]
