"""Parse a column's distinct texts as numbers, dates or times, in the formats that spreadsheets write."""

import re

import numpy as np
import pandas as pd

# These mark a missing number or date. In a column of categories they are categories, and are written unchanged.
MISSING_MARKERS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "–", "—", "."}
# A currency or percent sign, which the synthetic table omits.
UNIT_PATTERN = r"^[$€£¥₹]\s?|(?<=^[+-])[$€£¥₹]|\s?[$€£¥₹%]$"
# Digits that are a code instead of a number: they have a leading zero, or too many digits for a float.
CODE_PATTERN = r"0\d+|\d{16,}"
CLOCK_PATTERN = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?\s?(?:(?P<meridiem>[ap])\.?m\.?)?"
_TIME = rf"(?:(?:[T ,]+| at ){CLOCK_PATTERN})?"
_ZONE = r"\s?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?)", r"(?P<year>\d{4}|\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(MONTH_NAMES)})[a-z]*\.?"
_FULL_YEAR = r"(?P<year>\d{4})"
UNAMBIGUOUS_DATE_PATTERNS = (
    rf"{_FULL_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}\.{_MONTH}\.{_FULL_YEAR}",
    rf"{_DAY}(?: of |\. |[-/ ])?{_MONTH_NAME}[-/ ,]*{_YEAR}",
    rf"{_MONTH_NAME}[-/ ]{_DAY}[-/ ,]+{_YEAR}",
    rf"{_FULL_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
    rf"{_FULL_YEAR}年{_MONTH}月{_DAY}日",
)
# A month is read as its first day.
MONTH_PATTERNS = (
    rf"{_FULL_YEAR}[-/](?P<month>0[1-9]|1[0-2])(?P<day>)",
    rf"{_MONTH}/{_FULL_YEAR}(?P<day>)",
    rf"{_MONTH_NAME}[- ]{_FULL_YEAR}(?P<day>)",
)
ISO_BASIC_TIME_PATTERN = r"(?<=^\d{8})T(\d\d)(\d\d)(\d\d)"
# The format of C's ctime, with the year last.
CTIME_PATTERN = r"^(\w{3} \w{3}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{4})$"
# Such as 20240131, which is also a number.
COMPACT_DATE_PATTERN = r"(?P<year>(?:19|20)\d\d)(?P<month>0[1-9]|1[0-2])(?P<day>0[1-9]|[12]\d|3[01])"
DATE_ORDERS = {"day-first": rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}", "month-first": rf"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}"}
DECIMAL_MARKS = {"point": (".", ","), "comma": (",", ".")}
# Two-digit years from this value up are in the 1900s, as in POSIX.
PIVOT_YEAR = 69


def parse_numbers(texts: pd.Series, decimal_mark: str) -> pd.Series:
    """Return NaN where a text is not a number with `decimal_mark`, a key of DECIMAL_MARKS."""
    decimal_separator, group_separator = DECIMAL_MARKS[decimal_mark]
    point, group = re.escape(decimal_separator), rf"[{group_separator}'’\s]"
    plain_pattern = re.compile(rf"[+-]?(?:\d+{point}?\d*|{point}\d+)(?:[eE][+-]?\d{{1,3}})?", re.A)
    grouped_pattern = re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}(?:{point}\d*)?")
    group_pattern, unit_pattern = re.compile(group), re.compile(UNIT_PATTERN)

    def parse_number(text: str) -> float:
        if not plain_pattern.fullmatch(text):
            # Accounting notation puts a negative amount in parentheses.
            text = unit_pattern.sub("", f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text.replace("−", "-"))
            if grouped_pattern.fullmatch(text):
                text = group_pattern.sub("", text)
            elif not plain_pattern.fullmatch(text):
                return np.nan
        return float(text.replace(decimal_separator, "."))

    return pd.Series([parse_number(text) if len(text) < 64 else np.nan for text in texts], texts.index, float)


def parse_dates(texts: pd.Series, date_order: str) -> pd.Series:
    """Return NaT where a text is not a date in `date_order`, a key of DATE_ORDERS. Offsets are converted to UTC."""
    dates = pd.Series(pd.NaT, texts.index, "datetime64[ms]")
    texts = texts.str.replace(CTIME_PATTERN, r"\1 \2 \4 \3", regex=True)
    texts = texts.str.replace(ISO_BASIC_TIME_PATTERN, r"T\1:\2:\3", regex=True)
    for date_pattern in (*UNAMBIGUOUS_DATE_PATTERNS, COMPACT_DATE_PATTERN, DATE_ORDERS[date_order], *MONTH_PATTERNS):
        pattern = f"^{_WEEKDAY}{date_pattern}{_TIME}{_ZONE}$"
        parts = texts[dates.isna()].str.extract(pattern, re.I | re.A).dropna(subset="day")
        if len(parts):
            dates = dates.fillna(_build_timestamps(parts))
    return dates


def are_seasons(texts: pd.Series) -> bool:
    """Whether all `texts` are consecutive years, so that 2009-10 is a season instead of a month."""
    parts = texts.str.extract(r"^\d\d(\d\d)[-/](\d\d)$").astype(float)
    return bool(((parts[0] + 1) % 100 == parts[1]).all())


def parse_times(texts: pd.Series) -> pd.Series:
    """Return the time since midnight, or NaT where a text is not a time of day."""
    parts = texts.str.extract(f"^{CLOCK_PATTERN}$", re.I | re.A)
    seconds = _count_seconds(parts)
    is_valid = parts["hour"].notna() & (parts["minute"].astype(float) < 60) & (seconds < 86_400)
    return _to_durations(seconds).where(is_valid)


def _count_seconds(parts: pd.DataFrame) -> pd.Series:
    fields = parts[["hour", "minute", "second"]].astype(float).fillna(0)
    meridiem = parts["meridiem"].fillna("").astype(str).str.lower()
    hours = np.where(meridiem == "", fields["hour"], fields["hour"] % 12 + 12 * (meridiem == "p"))
    return 3600 * hours + 60 * fields["minute"] + fields["second"]


def _to_durations(seconds: pd.Series) -> pd.Series:
    return (1000 * seconds).round().astype("int64").astype("timedelta64[ms]")


def _build_timestamps(parts: pd.DataFrame) -> pd.Series:
    months = parts["month"].map(lambda text: text if text.isdigit() else 1 + MONTH_NAMES.index(text.lower()))
    fields = (
        parts.drop(columns=["meridiem", "sign"])
        .assign(month=months, day=parts["day"].replace("", "1"))
        .astype(float)
        .fillna(0)
    )
    century = np.where(parts["year"].str.len() > 2, 0, np.where(fields["year"] < PIVOT_YEAR, 2000, 1900))
    offset_seconds = np.where(parts["sign"] == "-", -60, 60) * (60 * fields["zone_hours"] + fields["zone_minutes"])
    days = pd.to_datetime(fields[["year", "month", "day"]].assign(year=fields["year"] + century), errors="coerce")
    return days.astype("datetime64[ms]") + _to_durations(_count_seconds(parts) - offset_seconds)
