import pytest
from django.core.management import CommandError

from tests.support.simulation import run_analyze

ONE_HOT_CSV = "model_a,model_b,winner_model_a,winner_model_b,winner_tie\n" + "".join(
    f"ours,rival,{flags}\n" * count for flags, count in (("1,0,0", 4), ("0,1,0", 2), ("0,0,1", 3))
)
SIDE_OPTIONS = "--left model_a --right model_b"


@pytest.fixture
def read_counts(tmp_path):
    def read(text, options=""):
        """Return condition a and the wins, ties and votes of the file's only comparison."""
        (tmp_path / "votes.csv").write_text(text)
        (pair,) = run_analyze(tmp_path / "votes.csv", "--rater", "none", "--scene", "none", *options.split())["pairs"]
        return pair["a"], pair["wins"], pair["ties"], pair["n"]

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (ONE_HOT_CSV, SIDE_OPTIONS),
        (ONE_HOT_CSV, f"{SIDE_OPTIONS} --winner winner_model_a"),
        (ONE_HOT_CSV, f"{SIDE_OPTIONS} --winner winner_model_a --left-wins 1"),
        (ONE_HOT_CSV, f"{SIDE_OPTIONS} --winner winner_model_b"),
        ("winner,loser,tie,Count\nours,rival,0,4\nrival,ours,0,2\nours,rival,1,3\nrival,base,0,0\n", ""),
        ("left,right,winner,n\nours,rival,left,4\nrival,ours,left,2.0\nours,rival,tie,3\n", "--count n"),
        ("left,right,left_wins,right_wins,ties\nours,rival,3,2,\nrival,ours,0,1,3\n", ""),
        ("left,right,left_wins,right_wins,No preference\nours,rival,4,2,3\n", ""),
        ("winner,loser,tie_flag,# votes\nours,rival,0,4\nrival,ours,0,2\nours,rival,1,3\n", ""),
        ("a,b,wins,losses,draws\nours,rival,4,2,3\n", "--left a --right b"),
        ("left,right,left_won,right_won,votes\nours,rival,1,0,4\nours,rival,0,1,2\nours,rival,0.5,0.5,3\n", ""),
    ],
)
def test_every_outcome_column_is_counted(read_counts, text, options):
    assert read_counts(text, options) == ("ours", 5.5, 3, 9)


def test_winner_column_is_never_also_the_count_column(read_counts):
    text = "left,right,wins,is_expert\nours,rival,1,1\nours,rival,0,1\nours,rival,0,0\n"

    assert read_counts(text, "--winner wins --left-wins 1") == ("ours", 1, 0, 3)


@pytest.mark.parametrize(
    ("cells", "options"), [("left,rival,a.png", ""), ("left,ours,right", "--winner winner")], ids=["agree", "named"]
)
def test_second_outcome_column_is_accepted_if_it_agrees_or_the_winner_is_named(read_counts, cells, options):
    assert read_counts(f"left,right,winner,loser,winner_2\nours,rival,{cells}\n", options) == ("ours", 1, 0, 1)


def test_columns_that_only_resemble_outcomes_are_ignored(read_counts):
    text = "left,right,winner,allow_ties,left_win_rate,right_win_rate,n\nours,rival,left,1,0.4,0.6,7\n"

    assert read_counts(text, "--count none") == ("ours", 1, 0, 1)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("winner,loser,weight\nours,rival,3\n", "", "give --count weight. If each row is one vote, give --count none"),
        ("winner,loser,times\nours,rival,850\n", "", "give --count times"),
        ("left,right,winner,same\nours,rival,left,1\n", "", "Row 2 has a winner, and is also marked in same"),
        (
            ONE_HOT_CSV.replace("winner_model_a,winner_model_b,winner_tie", "first,second,unsure"),
            f"{SIDE_OPTIONS} --winner first --left-wins 1",
            "A 0 in first is not always a loss, according to second and unsure",
        ),
        ("winner,loser,count\nours,rival,2.5\n", "", "Row 2: the count is '2.5', which is not a whole number"),
        ('winner,loser,count\nours,rival,"1,000"\n', "", "the count is '1,000'"),
        ("winner,loser,count\nours,rival,\n", "", "Row 2: the count is ''"),
        ("winner,loser,count\nours,rival,99999999999\n", "", "the limit is 20,000,000"),
        ("winner,loser,count\nours,rival,3\n", "--count tally", "has no column tally"),
        ("left,right,left_wins,right_wins,votes\nours,rival,4,2,9\n", "", "the votes is 9, but .* add up to 6"),
        (ONE_HOT_CSV + "ours,rival,0,0,0\n", SIDE_OPTIONS, "Row 11 marks 0 of the columns"),
        (
            ONE_HOT_CSV,
            f"{SIDE_OPTIONS} --winner winner_model_a --left-wins 0",
            "Row 2: the column winner_model_a disagrees",
        ),
        ("left,right,winner,left_won,right_won\nours,rival,left,0,1\n", "", "Row 2: the column winner disagrees"),
        ("left,right,winner,loser\nours,rival,ours,ours\n", "", "Row 2: the columns winner and loser give different"),
        ("model_a,model_b,winner,winner_quality\nours,rival,model_a,tie\n", "", "as in --winner winner"),
        ("left,right,winner,tie\nours,rival,left,maybe\n", "", "Row 2: the column tie holds 'maybe'"),
    ],
)
def test_unusable_outcome_column_is_rejected_with_the_cause(read_counts, text, options, message):
    with pytest.raises(CommandError, match=message):
        read_counts(text, options)
