"""Interpret scene names: a file's path within its subdirectory, without the extension.

A numbered name, such as cat/0 or cat_0, has a stem (cat) and a sample number. Whether the names that share a stem are
samples of one prompt depends on the whole directory: sample_4 and sample_5 are distinct scenes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import NamedTuple

NUMBERED_NAME_PATTERNS = (
    re.compile(r"seed[_-]?(?P<number>\d{1,20})/(?P<stem>.+)"),
    re.compile(r"(?P<stem>.+?)[/_-](?:(?:seed|sample|image|img|output)[_-]?)?(?P<number>\d{1,20})"),
)
# Stems that name a kind of file or a data split, and not a prompt.
GENERIC_STEM_PATTERN = re.compile(
    r"(sample|image|img|photo|picture|pic|dsc|frame|scene|prompt|seed|output|out|result|generated|gen|example|case|"
    r"file|id|test|val|validation|train)s?"
)
# More names than this per stem, and than there are stems, may be a category's images, such as cat_1 to cat_500.
MAX_EVIDENT_SAMPLE_COUNT = 8


class NumberedName(NamedTuple):
    # Case-folded.
    stem: str
    number: int


class NameLayout(Enum):
    DISTINCT = auto()
    SAMPLES = auto()
    AMBIGUOUS = auto()


def parse_numbered_name(name: str) -> NumberedName | None:
    match = next(filter(None, (pattern.fullmatch(name.casefold()) for pattern in NUMBERED_NAME_PATTERNS)), None)
    return NumberedName(match["stem"], int(match["number"])) if match else None


def get_stems(names: Collection[str]) -> dict[str, str]:
    """Map each name to its stem. A name that has no number, or is the stem of another name, is its own stem."""
    stems = {name: parsed.stem for name in names if (parsed := parse_numbered_name(name))}
    distinct_stems = set(stems.values())
    return {
        name: name.casefold() if name.casefold() in distinct_stems else stems.get(name, name.casefold())
        for name in names
    }


def group_by_stem(names: Collection[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, stem in get_stems(names).items():
        groups[stem].append(name)
    return groups


def classify_names(names: Collection[str]) -> NameLayout:
    """Decide whether the names that share a stem are samples of one prompt."""
    groups = group_by_stem(names)
    shared_stems = [stem for stem, members in groups.items() if len(members) > 1]
    generic_count = sum(bool(GENERIC_STEM_PATTERN.fullmatch(stem)) for stem in shared_stems)
    # A single stem is a prefix of serial numbers.
    if generic_count == len(shared_stems) or len(groups) == 1:
        return NameLayout.DISTINCT
    max_sample_count = max(map(len, groups.values()))
    if generic_count or len(shared_stems) < 2 or max_sample_count > max(MAX_EVIDENT_SAMPLE_COUNT, len(groups)):
        return NameLayout.AMBIGUOUS
    numbers = [
        frozenset(parsed.number for name in groups[stem] if (parsed := parse_numbered_name(name)))
        for stem in shared_stems
    ]
    # Such as day/001 to day/004 and night/001 to night/004: a few categories, each with serial numbers.
    if len(groups) < max_sample_count and all(
        min(values) == 1 and groups[stem][0].endswith("01") for stem, values in zip(shared_stems, numbers, strict=True)
    ):
        return NameLayout.AMBIGUOUS
    # Sample indices restart for each prompt, and fixed seeds recur. Timestamps and database ids do neither.
    has_indices = max(map(max, numbers)) <= max_sample_count
    has_fixed_seeds = Counter(numbers).most_common(1)[0][1] > len(groups) / 2
    # Such as "a red car_000017": the prompt itself, then a counter that runs through the whole directory.
    has_prompt_stems = all(" " in stem for stem in shared_stems) and len(set(map(len, groups.values()))) == 1
    return NameLayout.SAMPLES if has_indices or has_fixed_seeds or has_prompt_stems else NameLayout.AMBIGUOUS


class SceneNameMatcher:
    """Give the names that several subdirectories have for one scene the same key: the first of them."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._keys: set[str] = set()
        self._keys_by_alias: dict[str | NumberedName, str] = {}
        # The key with the lowest number, and that number, by stem.
        self._first_samples: dict[str, tuple[int, str]] = {}
        for key in keys:
            self._add_key(key)

    def match_names(self, names: Collection[str]) -> dict[str, str]:
        """Map one subdirectory's `names` to distinct keys. A name that matches no known key becomes one.

        In order of precedence, cat/0 matches cat/0, Cat/0, cat_00, and cat if it is the first sample.
        """
        keys = {name: name for name in names if name in self._keys}
        used_keys = set(keys)
        unmatched = {name: parse_numbered_name(name) for name in names if name not in keys}
        first_numbers: dict[str, int] = {}
        for stem, number in filter(None, map(parse_numbered_name, names) if unmatched else ()):
            first_numbers[stem] = min(number, first_numbers.get(stem, number))
        aliases = self._keys_by_alias
        candidates = [
            *((name, aliases.get(name.casefold())) for name in unmatched),
            *((name, aliases.get(parsed)) for name, parsed in unmatched.items() if parsed),
            *(
                (name, aliases.get(parsed.stem))
                for name, parsed in unmatched.items()
                if parsed and parsed.number == first_numbers[parsed.stem]
            ),
            *((name, self._first_samples.get(name.casefold(), (0, None))[1]) for name in unmatched),
        ]
        for name, key in candidates:
            if key and name not in keys and key not in used_keys:
                keys[name] = key
                used_keys.add(key)
        for name in unmatched:
            if name not in keys:
                self._add_key(name)
            elif parsed := unmatched[name]:
                aliases.setdefault(parsed, keys[name])
        return {name: keys.get(name, name) for name in names}

    def _add_key(self, key: str) -> None:
        self._keys.add(key)
        self._keys_by_alias.setdefault(key.casefold(), key)
        if parsed := parse_numbered_name(key):
            self._keys_by_alias.setdefault(parsed, key)
            sample = (parsed.number, key)
            self._first_samples[parsed.stem] = min(sample, self._first_samples.get(parsed.stem, sample))
