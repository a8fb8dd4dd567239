"""The table of scores and ranks, and the sentences that say how they were computed."""

from analytics.formatting import format_range, format_signed
from analytics.report import Report, uses_pwcmp_prior
from analytics.stats.components import PRIOR_WINS
from analytics.stats.scaling import ELO_OFFSET, convert_to_elo
from analytics.stats.scores import Score
from analytics.tables.table import Row, Table
from analytics.votes.arrays import ConditionInfo
from evolgan_core.formatting import EMPTY_VALUE

RANK_INTERVAL_NOTE = "A 95% rank interval is conservative, and can span all ranks if the score has no interval."


def format_elo(bt: float) -> str:
    return str(round(convert_to_elo(bt))).replace("-", "−")


def format_win_count(win_count: float, vote_count: int) -> str:
    return f"{win_count:,.1f}".removesuffix(".0") + f" of {vote_count:,}"


def format_rank_interval(score: Score) -> str:
    return str(score.rank) if score.rank_low == score.rank_high else f"{score.rank_low}–{score.rank_high}"


def build_score_table(report: Report) -> Table:
    rows, previous_component = [], 0
    is_disconnected = len({score.component for _, score in report.scores}) > 1
    for condition, score in report.scores:
        is_reference = condition.label == report.votes.options.reference
        cells = [
            *([str(score.component)] if is_disconnected else []),
            condition.label,
            str(score.rank),
            format_rank_interval(score),
            *_format_score_cells(score, is_reference),
            format_win_count(score.win_count, score.vote_count),
        ]
        rows.append(Row(cells, starts_group=score.component != previous_component))
        previous_component = score.component
    resampled = "raters" if report.votes.options.has_fixed_scenes else "both raters and scene groups"
    sentences = [
        f"{report.status.label.capitalize()}.",
        *describe_scores(report),
        f"Elo is {ELO_OFFSET} + 400 × Bradley-Terry / ln 10. A lead of 1 JOD is a preference of 75%.",
        f"Intervals come from {report.resample_count:,} resamples of {resampled}.",
        RANK_INTERVAL_NOTE,
        *describe_score_limits(report.scores),
    ]
    label_columns = ["Set", "Condition"] if is_disconnected else ["Condition"]
    score_columns = ["Elo", "95% interval", "Bradley-Terry", "95% interval", "JOD", "95% interval"]
    header = [*label_columns, "Rank", "Rank interval", *score_columns, "Wins"]
    return Table("scores", "Scores", header, rows, " ".join(sentences), label_column_count=len(label_columns))


def _format_score_cells(score: Score, is_reference: bool) -> list[str]:
    """Return the value and the interval on each of the three scales."""
    if is_reference or score.uses_prior:
        intervals = ["reference" if is_reference else "unbounded"] * 3
    else:
        elo_bounds = [format_elo(bound) for bound in (score.bt_low, score.bt_high) if bound is not None]
        intervals = [
            " to ".join(elo_bounds) or EMPTY_VALUE,
            format_range(score.bt_low, score.bt_high),
            format_range(score.jod_low, score.jod_high),
        ]
    values = [format_elo(score.bt), format_signed(score.bt, 2), format_signed(score.jod, 2)]
    return [cell for cells in zip(values, intervals, strict=True) for cell in cells]


def describe_scores(report: Report) -> list[str]:
    """Return the sentences that give the origin of the scores and their prior."""
    if any(score.is_anchored for _, score in report.scores):
        sentences = [f"Scores and their intervals are differences from {report.votes.options.reference}."]
    else:
        sentences = ["Scores have mean zero."]
    if uses_pwcmp_prior(report.votes):
        sentences.append("JOD scores use the distance prior of pwcmp.")
    return sentences


def describe_score_limits(scores: list[tuple[ConditionInfo, Score]]) -> list[str]:
    """Return the caveats for disconnected sets and for unbounded scores."""
    sentences = []
    if len({score.component for _, score in scores}) > 1:
        sentences.append("No comparison links the sets, so scores and ranks can be compared only within a set.")
    if len({score.is_anchored for _, score in scores}) > 1:
        sentences.append("A set that lacks the reference is centred on its own mean.")
    unbounded_components = {score.component for _, score in scores if score.uses_prior}
    if unbounded_components:
        sentences.append(
            "Unbounded: some conditions never lost to the rest, or never won, so the votes set no limit on the "
            f"difference. Those scores add {PRIOR_WINS:g} of a win each way to their compared pairs, and have no "
            "interval."
        )
    if any(score.component in unbounded_components and not score.uses_prior for _, score in scores):
        sentences.append("The other scores are fitted and centred without them.")
    return sentences
