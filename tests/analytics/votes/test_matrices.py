import pandas as pd
import pytest
from django.core.management import CommandError

from tests.support.simulation import run_analyze

MATRIX = ",x,y,z\nx,,7,9\ny,3,,0\nz,1,0,\n"
TRANSPOSED_MATRIX = ",x,y,z\nx,,3,1\ny,7,,0\nz,9,0,\n"
ROW_WINS = "--matrix row-wins"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (MATRIX, ROW_WINS),
        (TRANSPOSED_MATRIX, "--matrix column-wins"),
        ("winner" + MATRIX, ""),
        ("Winner \\ Loser" + MATRIX, "--rater none --scene none"),
        ("loser" + TRANSPOSED_MATRIX, ""),
        ("Wins of each method\n\n" + MATRIX.replace(",", ";"), ROW_WINS),
        ("method,X,Y,Z,\nz,1.0,,-,\nx,0,7,9,\n,,,,\ny,3,NA,,\n", ROW_WINS),
    ],
)
def test_matrix_gives_each_pairs_wins(read_pairs, text, options):
    assert read_pairs(text, options) == {("x", "y"): (7, 0, 10), ("x", "z"): (9, 0, 10)}


def test_matrix_with_numeric_names_is_read(read_pairs):
    assert read_pairs(",1,2\n1,0,1\n2,2,0\n", ROW_WINS) == {("1", "2"): (1, 0, 3)}


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "json"])
def test_matrix_saved_by_pandas_is_read(tmp_path, suffix):
    matrix, path = pd.DataFrame([[0, 7], [3, 0]], ["x", "y"], ["x", "y"]), tmp_path / f"matrix.{suffix}"
    {"parquet": matrix.to_parquet, "xlsx": matrix.to_excel, "json": matrix.T.to_json}[suffix](path)

    assert run_analyze(path, *ROW_WINS.split())["pairs"][0]["wins"] == 7


def test_half_counts_are_ties(read_pairs):
    assert read_pairs(",x,y\nx,,3.5\ny,1.5,\n", ROW_WINS) == {("x", "y"): (3.5, 1, 5)}


def test_report_states_the_orientation_and_what_the_intervals_assume(analyze_text):
    report = analyze_text(",x,y\nx,2,60\ny,40,\n", *ROW_WINS.split())

    notes = " ".join(report["notes"])
    for expected in ("its row over its column", "share a rater", "too narrow", "percentages", "left out: 2"):
        assert expected in notes
    assert report["side_bias"] == []


def test_stacked_matrices_keep_their_scenes(analyze_text, read_pairs):
    text = "scene,winner,x,y\ns,x,0,4\ns,y,1,0\nt,y,2,0\nt,x,0,3\n"

    assert [analyze_text(text)["pairs"][0][key] for key in ("wins", "n", "scenes")] == [7, 10, 2]
    assert read_pairs(text, "--by scene") == {("s", "x", "y"): (4, 0, 5), ("t", "x", "y"): (3, 0, 5)}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MATRIX, "", "does not say which condition won.*--matrix row-wins"),
        ("0,7,9\n3,0,4\n1,6,0\n", ROW_WINS, "not a count matrix|has no column"),
        (",x,y\nx,,0.7\ny,0.3,\n", ROW_WINS, "Row 3: the count for x is '0.3'.*proportion"),
        (',x,y\nx,,"1,500"\ny,3,\n', ROW_WINS, "Row 2: the count for y is '1,500'"),
        (",x,y\nx,,-2\ny,2,\n", ROW_WINS, "Row 2: the count for y is '-2'"),
        (",x,y\nx,,2.5\ny,2,\n", ROW_WINS, "Row 2: .* the opposite cell is whole"),
        (",x,y\nx,,99999999999\ny,2,\n", ROW_WINS, "the limit is 20,000,000"),
        (",x,y,z\nx,,7,9\ny,,,4\nz,,,\n", ROW_WINS, "Row 3: the count for x is empty"),
        (MATRIX.replace("9", "NA"), ROW_WINS, "Row 2: the count for z is empty, but the opposite cell is not"),
        (",x,y,z\nx,0,7,9\ny,7,0,4\nz,9,4,0\n", ROW_WINS, "symmetric"),
        (",x,y,All\nx,0,7,7\ny,3,0,3\nAll,3,7,10\n", ROW_WINS, "appears to hold totals"),
        (",x,y,elo\nx,0,7,1100\ny,3,0,900\n", ROW_WINS, "The column 'elo' has no row"),
        (MATRIX + "w,1,1,1\n", ROW_WINS, "Row 5: 'w' has no column"),
        (MATRIX + "x,0,1,1\n", ROW_WINS, "Row 5 repeats 'x'"),
        (MATRIX + ",1,1,1\n", ROW_WINS, "Row 5 of .* has no condition"),
        (MATRIX, f"{ROW_WINS} --rater worker", "has no column worker"),
        ("scene,winner,x,y\ns,x,0,4\n,y,1,0\n", "", "Row 3 has no scene"),
        ("scene,winner,x,y\ns,x,0,4\ns,y,1,0\nt,y,2,0\n", "", "Row 4 starts a matrix that has fewer rows"),
    ],
)
def test_ambiguous_or_malformed_matrix_is_rejected_with_the_cause(read_pairs, text, options, message):
    with pytest.raises(CommandError, match=message):
        read_pairs(text, options)
