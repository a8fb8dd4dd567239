"""Convert between the values of a study file and the text of form fields."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from evolgan_core.errors import UserError

MAX_NUMBER_LENGTH = 40


@dataclass(frozen=True)
class FieldCodec:
    parse: Callable[[str], Any]
    format: Callable[[Any], str] = str
    # The HTML inputmode attribute, which selects a phone's keyboard.
    input_mode: str = "text"


def _parse_integer(text: str) -> int:
    if not re.fullmatch(r"-?\d{1,18}", text):
        raise UserError(f"Use an integer, not {text!r:.40}.", code="invalid_integer")
    return int(text)


def _parse_float(text: str) -> float:
    try:
        if len(text) > MAX_NUMBER_LENGTH:
            raise ValueError
        # Fractions are accepted because the paper uses α = 1/7.
        return float(Fraction(text)) if re.fullmatch(r"\d+/\d+", text) else float(text.replace("∞", "inf"))
    except ValueError, ZeroDivisionError:
        raise UserError(f"Use a number such as 0.5, not {text!r:.40}.", code="invalid_number") from None


def _format_float(value: float) -> str:
    return repr(value).removesuffix(".0")


def _create_list_codec(item_codec: FieldCodec, ambiguous_pattern: str) -> FieldCodec:
    """`ambiguous_pattern` matches a token whose comma could be a thousands separator or a decimal comma."""

    def parse_list(text: str) -> list[Any]:
        for token in re.split(r"[;\s]+", text):
            if re.fullmatch(ambiguous_pattern, number := token.strip(",")):
                message = f"{number} could be one number or two. To separate two, put a space after the comma."
                raise UserError(message, code="ambiguous_number")
        return [item_codec.parse(token) for token in re.split(r"[,;\s]+", text) if token]

    return FieldCodec(parse_list, lambda values: ", ".join(map(item_codec.format, values)))


def _parse_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _parse_comparisons(text: str) -> list[list[str]]:
    comparisons = [re.split(r"\s+vs\.?\s+", line, flags=re.IGNORECASE) for line in _parse_lines(text)]
    for labels in comparisons:
        if len(labels) != 2:
            message = f"Write two conditions with vs between them, not {' vs '.join(labels)!r:.60}."
            raise UserError(message, code="invalid_comparison")
    return comparisons


TEXT = FieldCodec(str)
BOOLEAN = FieldCodec(bool, lambda value: "on" if value else "")
INTEGER = FieldCodec(_parse_integer, input_mode="numeric")
FLOAT = FieldCodec(_parse_float, _format_float, "decimal")
INTEGER_LIST = _create_list_codec(INTEGER, ambiguous_pattern=r"\d{1,3},\d{3}")
FLOAT_LIST = _create_list_codec(FLOAT, ambiguous_pattern=r"\d+,\d+")
LINES = FieldCodec(_parse_lines, "\n".join)
# A checkbox for each choice. The value lists the unchecked ones, so that a choice is checked when it is first offered.
CHECKLIST = FieldCodec(lambda text: text.split("\n"), lambda _: "")
COMPARISONS = FieldCodec(_parse_comparisons, lambda comparisons: "\n".join(map(" vs ".join, comparisons)))
