"""Serialise a report as records. Their keys are public: they are CSV columns and the keys of `analyze --json`."""

from collections.abc import Mapping
from typing import Any

from analytics.report import ComparisonResult, Report, ResultStatus, get_option_notes
from analytics.stats.agreement import Agreement
from analytics.stats.preference import PreferenceEstimate
from analytics.stats.scaling import convert_to_elo
from analytics.tables.paper import format_verdict

type Record = dict[str, Any]


def serialize_comparison_result(result: ComparisonResult, status: ResultStatus) -> Record:
    estimate, comparison = result.estimate, result.comparison
    win_count = estimate.win_count if estimate else 0
    return {
        "a": comparison.a.label,
        "b": comparison.b.label,
        "wins": int(win_count) if win_count % 1 == 0 else win_count,
        "n": estimate.vote_count if estimate else 0,
        "ties": estimate.tie_count if estimate else 0,
        "raters": estimate.rater_count if estimate else 0,
        "scenes": estimate.scene_count if estimate else 0,
        "scene_groups": estimate.scene_group_count if estimate else 0,
        "frequency": estimate and estimate.frequency,
        "se": estimate and estimate.standard_error,
        "low": estimate and estimate.low,
        "high": estimate and estimate.high,
        "effective_n": estimate and estimate.effective_vote_count,
        "p": estimate and estimate.p_value,
        "adjusted_p": result.adjusted_p_value,
        "identical": result.identical_fraction,
        "primary": comparison.is_primary,
        "verdict": estimate and format_verdict(result, status).replace("\n", "; "),
        "status": status.label if comparison.is_primary else "exploratory",
    }


def serialize_scores(report: Report) -> list[Record]:
    return [
        {
            "condition": condition.label,
            "component": score.component,
            "wins": score.win_count,
            "n": score.vote_count,
            "bt": score.bt,
            "jod": score.jod,
            "prior": score.uses_prior,
            "low": score.bt_low,
            "high": score.bt_high,
            "jod_low": score.jod_low,
            "jod_high": score.jod_high,
            "rank": score.rank,
            "rank_low": score.rank_low,
            "rank_high": score.rank_high,
            "elo": convert_to_elo(score.bt),
            "elo_low": _convert_optional_to_elo(score.bt_low),
            "elo_high": _convert_optional_to_elo(score.bt_high),
            "reference": report.votes.options.reference if score.is_anchored else None,
        }
        for condition, score in report.scores
    ]


def serialize_tag_scores(report: Report) -> list[Record]:
    return [
        {
            "tag": tag.name,
            "value": value_scores.value,
            "condition": label,
            "component": score.component,
            "wins": score.win_count,
            "n": score.vote_count,
            "scene_groups": value_scores.scene_group_count,
            "bt": score.bt,
            "elo": _convert_optional_to_elo(score.bt),
            "rank": score.rank,
            "low": None if score.bt is None or score.margin is None else score.bt - score.margin,
            "high": None if score.bt is None or score.margin is None else score.bt + score.margin,
            "reference": report.votes.options.reference if score.is_anchored else None,
        }
        for tag in report.tag_scores
        for value_scores in tag.values
        for label, score in value_scores.scores.items()
    ]


def _convert_optional_to_elo(bt: float | None) -> float | None:
    return None if bt is None else convert_to_elo(bt)


def serialize_contrasts(report: Report) -> list[Record]:
    return [
        {
            "first": contrast.first_name,
            "second": contrast.second_name,
            "estimate": contrast.difference.value,
            "low": contrast.difference.low,
            "high": contrast.difference.high,
            "p": contrast.difference.p_value,
            "adjusted_p": contrast.adjusted_p_value,
            "across_waves": contrast.is_across_waves,
            "status": "exploratory" if contrast.is_across_waves else report.status.contrast_label,
        }
        for contrast in report.contrasts
    ]


def _serialize_side_bias(estimate: PreferenceEstimate) -> Record:
    return {
        "frequency": estimate.frequency,
        "wins": estimate.win_count,
        "n": estimate.vote_count,
        "ties": estimate.tie_count,
        "raters": estimate.rater_count,
        "scenes": estimate.scene_count,
        "low": estimate.low,
        "high": estimate.high,
        "effective_n": estimate.effective_vote_count,
        "p": estimate.p_value,
        "scene_groups": estimate.scene_group_count,
    }


def _serialize_agreement(agreement: Agreement) -> Record:
    return {"items": agreement.item_count, "observed": agreement.observed, "alpha": agreement.alpha}


def serialize_reports(reports: Mapping[str | None, Report | list[Report]]) -> dict[str, list[Any]]:
    """Return the object that `analyze --json` prints. `reports` has each group's report, or one for each criterion.

    A record has a `group` key unless its group is None, and a `criterion` key if its votes have a criterion.
    """
    output: dict[str, list[Any]] = {
        key: [] for key in ("pairs", "scores", "differences", "side_bias", "agreement", "notes")
    }
    for group, group_reports in reports.items():
        for report in group_reports if isinstance(group_reports, list) else [group_reports]:
            labels = {"group": group, "criterion": report.votes.criterion and report.votes.criterion.key}
            labels = {name: label for name, label in labels.items() if label is not None}
            for key, records in _serialize_report(report).items():
                output.setdefault(key, []).extend(labels | record for record in records)
            output["notes"] = list(dict.fromkeys([*output["notes"], *report.votes.notes, *get_option_notes(report)]))
    return output


def _serialize_report(report: Report) -> dict[str, list[Record]]:
    rated_results = [result for result in report.comparison_results if result.estimate]
    return {
        "pairs": [serialize_comparison_result(result, report.status) for result in rated_results],
        "scores": serialize_scores(report),
        "differences": serialize_contrasts(report),
        "side_bias": [_serialize_side_bias(report.side_bias)] if report.side_bias else [],
        "agreement": [_serialize_agreement(report.agreement)] if report.agreement else [],
    } | ({"tag_scores": serialize_tag_scores(report)} if report.votes.scene_tags else {})
