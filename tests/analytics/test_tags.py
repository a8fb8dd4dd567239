from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from analytics.report import build_report
from analytics.serialization import serialize_scores, serialize_tag_scores
from analytics.tables.supplementary import build_supplementary_tables, get_warnings
from analytics.votes.arrays import AnalysisOptions, build_scene_tags
from tests.support.sparse_designs import build_votes


@pytest.fixture
def votes():
    """m00 is strong on the 40 scenes of faces and weak on the 40 of text. One scene has its own value."""
    rng = np.random.default_rng(0)
    scene = np.r_[np.arange(4000) % 82, [82] * 6]
    a, b = rng.random((len(scene), 4)).argsort(1)[:, :2].T
    strengths = np.zeros((83, 4))
    strengths[:40, 0], strengths[40:80, 0] = 1, -1
    y = rng.random(len(scene)) < expit(strengths[scene, a] - strengths[scene, b])
    values = ["faces"] * 40 + ["text"] * 40 + ["", "", "zebras"]
    tags = [{"category": value, "uid": str(index), "split": "test"} for index, value in enumerate(values)]
    return build_votes(a, b, y, rng.integers(50, size=len(scene)), scene, scene_tags=build_scene_tags(tags))


def get_tag_tables(report):
    return [table for table in build_supplementary_tables(report) if table.key.startswith("tag-")]


def test_select_tag_keeps_the_votes_on_scenes_with_that_value(votes):
    assert set(votes.select_tag("category", "text").scene) == set(range(40, 80))
    assert not votes.has_tag("category", "")
    with pytest.raises(KeyError, match="'cats' for the tag 'category'"):
        votes.select_tag("category", "cats")


def test_table_shows_where_a_condition_is_strong_and_hides_scores_from_few_votes(votes):
    report = build_report(votes, resample_count=200)

    (table,) = get_tag_tables(report)

    assert table.header == ["Condition", "Overall", "faces", "text", "zebras"]
    faces, text, zebras = next(row.cells[2:] for row in table.rows if row.cells[0] == "m00")
    assert ("(#1)" in faces, "stronger" in faces, "(#4)" in text, "weaker" in text) == (True,) * 4
    assert "won" in zebras
    assert "#" not in zebras
    assert get_warnings(report) == ["The tag uid has no table, because it has 83 values and the limit is 30."]


@pytest.mark.parametrize("options", [AnalysisOptions(), AnalysisOptions(reference="m02", scenes="fixed")])
def test_cells_agree_with_the_report_on_the_filtered_votes(votes, options):
    votes = replace(votes, options=options)

    cells = [
        record for record in serialize_tag_scores(build_report(votes, resample_count=0)) if record["value"] == "text"
    ]

    filtered = {
        record["condition"]: record for record in serialize_scores(build_report(votes.select_tag("category", "text")))
    }
    assert len(cells) == 4
    for cell in cells:
        expected = filtered[cell["condition"]]
        keys = ("wins", "n", "bt", "elo", "rank", "reference")
        assert [cell[key] for key in keys] == pytest.approx([expected[key] for key in keys])
        assert cell["high"] - cell["low"] == pytest.approx(expected["high"] - expected["low"], rel=0.3)


def test_condition_missing_from_a_value_does_not_make_the_others_look_stronger():
    # Every pair has the same rates on both values, but the dominant m00 has no images for the second.
    win_counts = {(0, 1): 190, (1, 0): 10, (0, 2): 190, (2, 0): 10, (1, 2): 200, (2, 1): 200}
    a, b = np.repeat(list(win_counts), list(win_counts.values()), axis=0).T
    tags = [
        {"category": "second" if min(pair) and index % 2 else "first"}
        for index, pair in enumerate(zip(a, b, strict=True))
    ]
    votes = build_votes(a, b, np.ones(len(a)), scene_tags=build_scene_tags(tags))

    (table,) = get_tag_tables(build_report(votes, resample_count=200))

    assert not [cell for row in table.rows for cell in row.cells if "stronger" in cell or "weaker" in cell]
