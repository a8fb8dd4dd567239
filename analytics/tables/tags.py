"""The condition × tag tables, which show where each condition is strong."""

from statistics import fmean

from analytics.report import Report
from analytics.stats.scaling import ELO_PER_LOGIT
from analytics.stats.scores import Score
from analytics.stats.subset_scores import SubsetScore
from analytics.tables.scores import format_elo, format_win_count
from analytics.tables.table import Row, Table
from analytics.tags import MIN_CELL_VOTE_COUNT, TagScores, TagValueScores
from evolgan_core.formatting import EMPTY_VALUE


def build_tag_tables(report: Report) -> list[Table]:
    return [_build_tag_table(report, tag, number) for number, tag in enumerate(report.tag_scores, 1)]


def _build_tag_table(report: Report, tag: TagScores, number: int) -> Table:
    options = report.votes.options
    overall_scores = {condition.label: score for condition, score in report.scores}
    is_disconnected = len({score.component for score in overall_scores.values()}) > 1
    columns = [_format_column(value_scores, overall_scores, options.reference) for value_scores in tag.values]
    rows = []
    for label, score in overall_scores.items():
        caveats = ["unbounded"] * score.uses_prior + [f"set {score.component}"] * is_disconnected
        overall_cell = "\n".join([f"{format_elo(score.bt)} (#{score.rank})", *caveats])
        rows.append(Row([label, overall_cell, *(column.get(label, EMPTY_VALUE) for column in columns)]))
    vote_counts = [len(report.votes), *(value_scores.vote_count for value_scores in tag.values)]
    group_counts = [f"{value_scores.scene_group_count:,}" for value_scores in tag.values]
    rows.append(Row(["Votes", *(f"{count:,}" for count in vote_counts)], is_total=True, starts_group=True))
    rows.append(Row(["Scene groups", "", *group_counts], is_total=True))

    scores = [score for value_scores in tag.values for score in value_scores.scores.values()]
    sentences = [
        "Exploratory. Each cell has the Elo score and the rank from the votes on those scenes, then the 95% margin, "
        f"clustered {options.describe_clusters()}.",
        '"Stronger" and "weaker" mark an interval that excludes the overall score of the condition. '
        "They are not corrected for the number of cells, so a few arise by chance.",
    ]
    if any(score.bt is None for score in scores):
        sentences.append(
            f"A cell has only its wins if it, or the reference, has under {MIN_CELL_VOTE_COUNT} votes, or if the "
            "votes set no limit on its score."
        )
    if any(score.component > 1 for score in scores):
        sentences.append("No comparison links the sets of a column, so its cells can be compared only within a set.")
    if any(value_scores.scene_group_count == 1 for value_scores in tag.values):
        sentences.append("A column with one scene group holds for that group only.")
    header = ["Condition", "Overall", *(value_scores.value for value_scores in tag.values)]
    return Table(f"tag-{number}", f"Scores by {tag.name}", header, rows, " ".join(sentences))


def _format_column(
    value_scores: TagValueScores, overall_scores: dict[str, Score], reference: str | None
) -> dict[str, str]:
    """Return the cell of each condition that has votes on this value."""
    scores = value_scores.scores
    is_disconnected = any(score.component > 1 for score in scores.values())
    changes = _compute_changes(scores, overall_scores)
    cells = {}
    for label, score in scores.items():
        if score.bt is None or score.margin is None:
            cells[label] = f"{EMPTY_VALUE}\nwon {format_win_count(score.win_count, score.vote_count)}"
            continue
        details = ["reference" if label == reference else f"± {ELO_PER_LOGIT * score.margin:.0f}"]
        if label != reference and abs(changes.get(label, 0)) > score.margin:
            details.append("stronger" if changes[label] > 0 else "weaker")
        if is_disconnected:
            details.append(f"set {score.component}")
        if reference and not score.is_anchored:
            details.append("not anchored")
        cells[label] = f"{format_elo(score.bt)} (#{score.rank})\n{', '.join(details)}"
    return cells


def _compute_changes(scores: dict[str, SubsetScore], overall_scores: dict[str, Score]) -> dict[str, float]:
    """Return each condition's score in the subset minus its overall score, where both are bounded."""
    changes: dict[str, float] = {}
    for component in {score.component for score in scores.values()}:
        differences = {
            label: score.bt - overall_scores[label].bt
            for label, score in scores.items()
            if score.component == component and score.bt is not None and not overall_scores[label].uses_prior
        }
        # A subset that lacks some conditions has another mean, which must not shift every other condition.
        is_centred = differences and not any(scores[label].is_anchored for label in differences)
        offset = fmean(differences.values()) if is_centred else 0
        changes |= {label: difference - offset for label, difference in differences.items()}
    return changes
