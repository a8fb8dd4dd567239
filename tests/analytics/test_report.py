import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from analytics.contrasts import compute_contrast
from analytics.figures.report import build_figures
from analytics.report import ResultStatus, build_report, build_reports
from analytics.serialization import serialize_reports, serialize_scores
from analytics.tables.scores import build_score_table
from analytics.tables.supplementary import get_warnings
from analytics.votes.arrays import AnalysisOptions, CriterionInfo
from tests.support.sparse_designs import build_votes, build_votes_from_counts

# m00 is clearly the best, and m01 and m02 are equal.
THREE_CONDITIONS = {(0, 1): 90, (1, 0): 10, (0, 2): 90, (2, 0): 10, (1, 2): 50, (2, 1): 50}


def get_score_records(win_counts, **options):
    report = build_report(build_votes_from_counts(win_counts, options=AnalysisOptions(**options)), resample_count=200)
    return {record["condition"]: record for record in serialize_scores(report)}, report


def test_holm_family_is_the_primary_comparisons_times_the_primary_criteria():
    votes = build_votes_from_counts({(0, 1): 70, (1, 0): 30, (0, 2): 50, (2, 0): 50})
    criteria = [CriterionInfo("alignment"), CriterionInfo("quality"), CriterionInfo("style", is_primary=False)]
    status = ResultStatus("confirmatory", 0.035, "")

    reports = build_reports([replace(votes, criterion=criterion) for criterion in criteria], status, 200)

    results = [report.comparison_results[0] for report in reports]
    assert [result.adjusted_p_value / result.estimate.p_value for result in results] == pytest.approx([4, 4, 6])
    assert [report.family_size for report in reports] == [4, 4, 4]
    records = serialize_reports({None: reports})["pairs"][::2]
    assert [(record["criterion"], record["status"]) for record in records] == [
        ("alignment", "confirmatory"),
        ("quality", "confirmatory"),
        ("style", "exploratory"),
    ]
    assert reports[2].status.label == "exploratory"


def test_scores_have_ranks_rank_intervals_and_elo():
    records, report = get_score_records(THREE_CONDITIONS)

    assert [(record["rank"], record["rank_low"], record["rank_high"]) for record in records.values()] == [
        (1, 1, 1),
        (2, 2, 3),
        (2, 2, 3),
    ]
    assert records["m00"]["elo"] == pytest.approx(1000 + 400 * records["m00"]["bt"] / math.log(10))
    assert build_score_table(report).rows[1].cells[:4] == ["m01", "2", "2–3", "873"]
    assert "#2 (2–3) m01" in build_figures(report)[0].render("svg").decode()


def test_reference_anchors_the_scores_and_their_intervals_but_not_the_ranks():
    centred, _ = get_score_records(THREE_CONDITIONS)

    anchored, report = get_score_records(THREE_CONDITIONS, reference="m01")

    assert [anchored["m01"][key] for key in ("bt", "low", "high", "jod", "jod_high", "elo")] == [0, 0, 0, 0, 0, 1000]
    assert anchored["m00"]["bt"] == pytest.approx(math.log(9))
    widths = [records["m02"]["high"] - records["m02"]["low"] for records in (centred, anchored)]
    assert widths[1] > 1.2 * widths[0]
    assert [record["rank_high"] for record in anchored.values()] == [1, 3, 3]
    assert "differences from m01" in build_score_table(report).note


def test_reference_without_votes_is_reported():
    records, report = get_score_records(THREE_CONDITIONS, reference="m09")

    assert records["m00"]["reference"] is None
    assert get_warnings(report) == ["The reference m09 has no votes here, so the scores have mean zero instead."]


def test_disconnected_sets_are_ranked_and_anchored_separately():
    records, report = get_score_records({**THREE_CONDITIONS, (3, 4): 20, (4, 3): 10}, reference="m01")

    assert [(record["component"], record["rank"], record["reference"]) for record in records.values()][2:] == [
        (1, 2, "m01"),
        (2, 1, None),
        (2, 2, None),
    ]
    assert "A set that lacks the reference" in build_score_table(report).note


def test_unbeaten_arrival_has_no_interval_and_does_not_change_the_other_scores():
    win_counts = {(a, b): 60 if a < b else 10 for a in range(5) for b in range(5) if a != b}
    before, _ = get_score_records(win_counts)

    after, report = get_score_records({**win_counts, (5, 2): 3})
    anchored, _ = get_score_records({**win_counts, (5, 2): 3}, reference="m05")

    assert [after["m05"][key] for key in ("prior", "low", "elo_low", "rank_low", "rank_high")] == [
        True,
        None,
        None,
        1,
        6,
    ]
    for label, record in before.items():
        assert [after[label][key] for key in ("bt", "low")] == pytest.approx([record["bt"], record["low"]])
        assert (after[label]["rank_low"], after[label]["rank_high"]) == (record["rank_low"], record["rank_high"] + 1)
    assert "Unbounded" in build_score_table(report).note
    assert all(record["prior"] and record["low"] is None for record in anchored.values())


@pytest.mark.parametrize("prior", ["none", "pwcmp"])
def test_unanimous_votes_give_finite_scores_marked_as_unbounded(prior):
    records, report = get_score_records({(0, 1): 5, (1, 2): 1}, prior=prior)

    assert [(record["prior"], record["rank"], record["rank_high"]) for record in records.values()] == [
        (True, 1, 3),
        (True, 2, 3),
        (True, 3, 3),
    ]
    assert json.dumps(serialize_reports({None: report}), allow_nan=False)
    assert build_figures(report)[0].render("svg")


def test_pwcmp_prior_past_its_limit_is_reported(monkeypatch):
    monkeypatch.setattr("analytics.report.MAX_PWCMP_PAIR_COUNT", 2)

    _, report = get_score_records(THREE_CONDITIONS, prior="pwcmp")

    assert get_warnings(report) == ["The JOD scores use no prior: pwcmp's is limited to 2 comparisons."]
    assert "pwcmp" not in build_score_table(report).note


def test_fixed_scenes_narrow_every_interval_and_limit_the_verdicts():
    rng = np.random.default_rng(0)
    rater, scene, b = np.indices((60, 5, 2)).reshape(3, -1)
    y = rng.random(600) < expit(1 + np.array([[2, -1], [-1, 2], [1, 1], [-1, 0], [0, -1]])[scene, b])
    votes = build_votes(np.zeros_like(b), b + 1, y, rater, scene)

    def compute_widths(report):
        estimate, score = report.comparison_results[0].estimate, report.scores[0][1]
        difference = compute_contrast(report.votes, [0], [1], ("first", "second")).difference
        return np.array([estimate.high - estimate.low, score.bt_high - score.bt_low, difference.high - difference.low])

    random_report, fixed_report = (
        build_report(replace(votes, options=AnalysisOptions(scenes=scenes)), resample_count=200)
        for scenes in ("random", "fixed")
    )

    assert (compute_widths(fixed_report) < 0.7 * compute_widths(random_report)).all()
    output = serialize_reports({None: fixed_report})
    assert (output["pairs"][0]["verdict"], output["pairs"][0]["scenes"]) == ("m00 preferred; these scenes only", 5)
    assert "treated as fixed" in output["notes"][0]
    assert "resamples of raters." in build_score_table(fixed_report).note
