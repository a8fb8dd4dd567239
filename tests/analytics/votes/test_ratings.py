import itertools

import numpy as np
import pandas as pd
import pytest
from django.core.management import CommandError

HEADER = "rater,scene,condition,rating\n"
RATINGS = HEADER + "r,s,x,5\nr,s,y,3\nq,s,y,2\nr,s,z,3\nq,s,x,1\nr,t,x,10\nr,t,y,9\n"
EXPECTED_PAIRS = {("x", "y"): (2, 0, 3), ("x", "z"): (1, 0, 1), ("y", "z"): (0.5, 1, 1)}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RATINGS, ""),
        (RATINGS.replace("condition,rating", "Model,Score"), ""),
        (RATINGS.replace(",", ";").replace(";5", ";3,125"), ""),
        (RATINGS.replace("condition,rating", "system,mos"), "--condition system --rating mos"),
        ("rater,scene,x,y,z\nr,s,5,3,3.0\nq,s,1,2,\nr,t,10,9,NA\n", "--condition none --rating x,y,z"),
        (
            "rater,scene,x,y,z\nr,s,1,2,2\nq,s,2,1,\nr,t,1,2,\n",
            "--condition none --rating x,y,z --rating-order lower-wins",
        ),
        (RATINGS + "q,t,x,4\n", "--skip-unpaired"),
    ],
)
def test_ratings_are_paired_within_each_rater_and_scene(read_pairs, text, options):
    assert read_pairs(text, options) == EXPECTED_PAIRS


def test_derived_pairs_have_the_clustered_intervals_of_the_same_pairs_as_votes(analyze_text):
    rng = np.random.default_rng(0)
    rows = [(*key, rng.integers(5)) for key in itertools.product(range(5), range(8), "wxyz") if rng.random() < 0.9]
    ratings = pd.DataFrame(rows, columns=["rater", "scene", "left", "rating"])
    votes = ratings.merge(ratings.rename(columns={"left": "right"}), on=["rater", "scene"]).query("left < right")
    votes["winner"] = np.sign(votes.rating_x - votes.rating_y).map({1: "left", 0: "tie", -1: "right"})

    report = analyze_text(ratings.sample(frac=1, random_state=0).to_csv(), "--condition", "left")

    assert report | {"notes": []} == analyze_text(votes.to_csv())
    assert f"derived from {len(ratings)} absolute ratings" in report["notes"][0]


def test_ratings_are_paired_within_a_criterion(read_pairs):
    long_text = "rater,scene,condition,criterion,rating\n" + "".join(
        f"{rater},s,x,fit,2\n{rater},s,y,fit,1\n{rater},s,x,look,3\n{rater},s,y,look,4\n" for rater in "qr"
    )
    wide_text = "rater,scene,condition,fit,look\nq,s,x,2,3\nq,s,y,1,4\nr,s,x,2,3\nr,s,y,1,4\n"
    expected = {("fit", "x", "y"): (2, 0, 2), ("look", "x", "y"): (0, 0, 2)}

    assert read_pairs(long_text) == read_pairs(wide_text, "--rating fit,look") == expected


def test_repeated_ratings_are_averaged_with_a_note(analyze_text):
    report = analyze_text(HEADER + "r,s,x,0.1\nr,s,x,0.2\nr,s,y,0.15\nq,s,x,2\nq,s,y,1\n")

    assert [report["pairs"][0][key] for key in ("wins", "ties", "n")] == [1.5, 1, 2]
    assert "averaged: 1, the first in row 3" in report["notes"][1]


def test_table_without_rows_has_no_votes(read_pairs):
    assert read_pairs(HEADER) == {}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (RATINGS + "q,t,x,good\n", "", "Row 9: the rating is 'good'"),
        (RATINGS + "q,t,x,\n", "", "Row 9: the rating is ''"),
        (RATINGS + 'q,t,x,"1,250"\n', "", "Row 9: the rating is '1,250'"),
        (RATINGS + "q,t,,1\n", "", "Row 9 of .* has no condition"),
        (RATINGS + "q,t,x,4\n", "", "Row 9 rates the only condition.*1 of 8 ratings.*--skip-unpaired"),
        (RATINGS.replace("rating", "rank"), "--rating rank", "--rating-order lower-wins"),
        (RATINGS, "--rater none --scene none", "at least one of the two"),
        (RATINGS, "--rater none --scenes fixed", "not independent.*Omit --scenes fixed"),
        (RATINGS, "--by scene", "not independent.*Omit --by"),
        (RATINGS, "--rating scene", "has another role"),
        (RATINGS, "--condition none", "one column of ratings for each condition"),
        ("rater,scene,model,score,quality_score\nr,s,x,1,2\n", "", "--rating score,quality_score"),
        ("rater,scene,model,method,score\nr,s,x,1,2\n", "", "may each name the condition"),
        ("rater,scene,model,score,count\nr,s,x,1,2\n", "", "each row must be one rating"),
    ],
)
def test_unusable_ratings_are_rejected_with_the_cause(read_pairs, text, options, message):
    with pytest.raises(CommandError, match=message):
        read_pairs(text, options)


def test_too_many_pairs_are_rejected_before_they_are_built(read_pairs):
    text = HEADER + "".join(f"r,{scene},{condition},1\n" for scene in range(161) for condition in range(500))

    with pytest.raises(CommandError, match="form 20,084,750 pairs, with up to 500 conditions"):
        read_pairs(text)
