"""The options that say how to read a table of votes. Each has the name of its `analyze` option."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from analytics.votes.winners import WinnerCodes
from evolgan_core.errors import ErrorDetail, raise_if_errors

# The value of a column option if the table has no such column. Each vote then has its own rater or scene.
NO_COLUMN = "none"
COLUMN_ROLES = ("rater", "scene", "left", "right", "winner", "loser", "by", "count", "criterion", "condition", "rating")
# The options that apply to every layout of table.
COMMON_OPTIONS = ("rater", "scene", "by", "criterion")

type MatrixOrientation = Literal["row-wins", "column-wins"]
type RatingOrder = Literal["higher-wins", "lower-wins"]


@dataclass(frozen=True)
class VoteTableOptions:
    """A column option is one name, or several joined by commas. If it is None, the column is found by its name."""

    rater: str = "rater"
    scene: str = "scene"
    by: str | None = None
    criterion: str | None = None
    # A table with a row for each pair.
    left: str = "left"
    right: str = "right"
    winner: str | None = None
    loser: str = "loser"
    count: str | None = None
    codes: WinnerCodes = field(default_factory=WinnerCodes)
    # A count matrix.
    matrix: MatrixOrientation | None = None
    # A table of absolute ratings.
    condition: str | None = None
    rating: str | None = None
    rating_order: RatingOrder | None = None
    skip_unpaired: bool = False

    @property
    def winner_name(self) -> str:
        return "winner" if self.winner is None else self.winner

    def get_column_names(self) -> set[str]:
        return {self.winner_name, *filter(None, (getattr(self, role) for role in COLUMN_ROLES))}

    def get_changed_options(self) -> list[str]:
        """Return the names of the options that differ from their defaults, with those in `codes`."""
        defaults, codes = VoteTableOptions(), self.codes
        is_changed = {name: value != getattr(defaults, name) for name, value in vars(self).items() if name != "codes"}
        is_changed |= {
            "count": self.count not in (None, NO_COLUMN),
            "left_wins": codes.left is not None,
            "right_wins": codes.right is not None,
            "tie": bool(codes.ties),
            "winner_is_name": codes.winner_is_name,
        }
        return [name for name in is_changed if is_changed[name]]

    def check_applicable(self, layout_options: Collection[str], layout_name: str) -> None:
        """Reject an option that the table's layout would ignore."""
        raise_if_errors(
            ErrorDetail((f"--{name.replace('_', '-')}",), "unused_option", f"It does not apply to {layout_name}.")
            for name in self.get_changed_options()
            if name not in (*COMMON_OPTIONS, *layout_options)
        )
