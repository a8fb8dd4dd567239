"""Decide which text values are ordinary categories. Any other value could identify a person, and is replaced.

A value is kept only on positive evidence: its column's header names a kind of category, or it consists of English
words, place names, short codes and plain numbers. Many surnames are also words, so the column's other values decide
whether Baker is an occupation or a person.
"""

import re
from enum import Enum, auto
from itertools import pairwise
from statistics import fmean

from generation.engine.tuning.tables import lexicon
from generation.engine.tuning.tables.personal import (
    CATEGORY_WORDS,
    CONTACT_WORDS,
    PERSON_WORDS,
    get_header_subject,
    split_words,
)

# These occur in columns of any kind, so they are no evidence about the other values.
PLACEHOLDERS = {
    *("", "na", "n a", "nan", "null", "none", "no", "unknown", "other", "others", "missing", "unassigned", "nobody"),
}
# Frequent category labels that the word lists omit, or have as names.
COMMON_LABELS = {
    *("red", "green", "blue", "yellow", "orange", "purple", "pink", "brown", "black", "white", "grey", "gray"),
    *("gold", "silver", "bronze", "platinum", "diamond", "amber", "hazel", "violet", "light", "dark"),
    *("north", "south", "east", "west", "central", "left", "right", "front", "back", "top", "bottom", "urban"),
    *("spring", "summer", "autumn", "fall", "winter", "morning", "day", "night", "sunny", "rain", "snow", "storm"),
    *("january", "february", "march", "april", "may", "june", "july", "august", "september", "october"),
    *("november", "december", "jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep", "oct", "nov", "dec"),
    *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    *("mon", "tue", "tues", "wed", "thu", "thur", "thurs", "fri", "sat", "sun", "alpha", "beta", "delta"),
    *("africa", "america", "asia", "europe", "oceania", "england", "scotland", "wales", "hindu", "sikh", "buddhist"),
    *("good", "bad", "fair", "poor", "rich", "best", "low", "high", "long", "short", "small", "little", "large"),
    *("young", "old", "new", "junior", "senior", "major", "minor", "early", "late", "strong", "hard", "free"),
    *("male", "female", "man", "woman", "boy", "girl", "child", "son", "single", "christian", "muslim", "islam"),
    *("yes", "true", "false", "on", "off", "pass", "win", "cash", "card", "bank", "home", "house", "car", "van"),
}
HONORIFICS = {"mr", "mrs", "ms", "miss", "dr", "prof", "sir"}
# The subject of a header such as handled_by, assigned_to or owner.
PERSON_SUBJECTS = PERSON_WORDS | CONTACT_WORDS | {"by", "to", "who", "initials", "operator", "rep", "staff"}
MAX_CODE_LENGTH = 3
# A long number, a local phone number, or letters followed by a serial number, as in E1042.
SERIAL_NUMBER_PATTERN = re.compile(r"\d{6,}|\b\d{3}-\d{4}\b|(?<=[^\W\d_])[-_# ]?\d{3,}")
# The matches of SERIAL_NUMBER_PATTERN that are a band's limit or a separate year.
ROUND_NUMBER_PATTERN = re.compile(r" \d*(?:00|99)|\d[\d-]*(?:000|001|999)| (?:19|20)\d\d")
# A word this short may be initials or a particle, such as the O of O'Brien.
MAX_INITIALS_LENGTH = 2


class ValueClass(Enum):
    ORDINARY = auto()
    # Usually a category, but also a name: Brown, May, Jordan.
    COMMON_LABEL = auto()
    # As likely to be a name as a word: Baker, Cook.
    POSSIBLE_NAME = auto()
    UNRECOGNISED = auto()


# The evidence that each class gives for a column of people.
PERSON_SCORES = {
    ValueClass.ORDINARY: 0,
    ValueClass.COMMON_LABEL: 0.5,
    ValueClass.POSSIBLE_NAME: 1,
    ValueClass.UNRECOGNISED: 1,
}


def select_values_to_replace(header: str, values: list[str]) -> set[str]:
    """Return those of a column's distinct `values` that are not ordinary categories, or all if it lists people."""
    subject = get_header_subject(header)
    words_by_value = {value: split_words(value, casefold=False) for value in values}
    if subject in CATEGORY_WORDS:
        # Even here, a column may list people: the companies of sole traders, for example.
        full_name_count = sum(_is_full_name(words) for words in words_by_value.values())
        return set(values) if 2 * full_name_count > len(values) else set()
    classes = {
        value: _classify_value(value, words, has_person_header=subject in PERSON_SUBJECTS)
        for value, words in words_by_value.items()
        if _normalise_words(words) not in PLACEHOLDERS or any(map(str.isdigit, value))
    }
    unrecognised_values = {value for value, value_class in classes.items() if value_class is ValueClass.UNRECOGNISED}
    mean_score = fmean(PERSON_SCORES[value_class] for value_class in classes.values()) if classes else 0
    # Common labels alone score exactly 0.5, and are kept.
    lists_people = mean_score >= 0.5 if unrecognised_values else mean_score > 0.5
    return set(values) if lists_people else unrecognised_values


def _classify_value(value: str, words: list[str], has_person_header: bool) -> ValueClass:
    if "@" in value or _has_serial_number(value, words):
        return ValueClass.UNRECOGNISED
    is_code = all(_is_code(word) for word in words)
    is_name = not all(_is_code(word) and len(word) <= MAX_INITIALS_LENGTH for word in words) and _is_name(words)
    if has_person_header and (is_name or (is_code and len(value) > 1 and words)):
        return ValueClass.UNRECOGNISED
    if _is_common_label(value):
        return ValueClass.COMMON_LABEL if is_name else ValueClass.ORDINARY
    if not is_name and _is_place(value):
        return ValueClass.ORDINARY
    if not is_code and (_contains_name(words) or not _are_dictionary_words(value, words)):
        return ValueClass.UNRECOGNISED
    if not is_name:
        return ValueClass.ORDINARY
    return ValueClass.COMMON_LABEL if all(map(_is_common_label, words)) else ValueClass.POSSIBLE_NAME


def _has_serial_number(value: str, words: list[str]) -> bool:
    if any(not ROUND_NUMBER_PATTERN.fullmatch(number) for number in SERIAL_NUMBER_PATTERN.findall(value)):
        return True
    # Such as user12 or "Patient 7".
    return value[-1:].isdigit() and bool(words) and words[-1].casefold() in PERSON_WORDS


def _are_dictionary_words(value: str, words: list[str]) -> bool:
    """Also accept short abbreviations beside a word or a number, as in Self-emp-inc and 11th."""
    unknown_words = [word for word in words if not _is_dictionary_word(word)]
    has_context = value[:1].isdigit() or any(len(word) > MAX_CODE_LENGTH for word in {*words} - {*unknown_words})
    return all(_is_code(word) or (has_context and len(word) <= MAX_CODE_LENGTH) for word in unknown_words)


def _is_dictionary_word(word: str) -> bool:
    if _is_common_label(word):
        return True
    dictionary = lexicon.load_dictionary()
    if _is_known_name(word):
        # The dictionary lists the most frequent names in both cases, so "smith" and "john" are no evidence.
        return word.casefold() in dictionary and word.capitalize() not in dictionary
    return word.casefold() in dictionary


def _contains_name(words: list[str]) -> bool:
    """Detect a name among other words, as in "Dr Baker", "Bill Baker" and "ask Baker"."""
    for previous, word in pairwise(words):
        if previous.casefold() in HONORIFICS and _is_known_name(word):
            return True
        is_proper_noun = previous.islower() and word.istitle() and _is_known_name(word) and not _is_common_label(word)
        if is_proper_noun or _is_full_name([previous, word]):
            return True
    return False


def _is_full_name(words: list[str]) -> bool:
    return (
        2 <= len(words) <= 3
        and words[0].casefold() in lexicon.load_first_names()
        and words[-1].casefold() in lexicon.load_surnames()
        and min(len(words[0]), len(words[-1])) > MAX_INITIALS_LENGTH
        and not all(map(_is_common_label, words))
        and not _is_place(" ".join(words))
    )


def _is_name(words: list[str]) -> bool:
    """Whether `words` are known names, possibly with initials."""
    return any(map(_is_known_name, words)) and all(
        _is_known_name(word) or len(word) <= MAX_INITIALS_LENGTH for word in words
    )


def _is_known_name(word: str) -> bool:
    key = word.casefold()
    return (len(key) > 1 or not key.isascii()) and (key in lexicon.load_surnames() or key in lexicon.load_first_names())


def _is_code(word: str) -> bool:
    return (len(word) == 1 and word.isascii()) or (len(word) <= MAX_CODE_LENGTH and word.isupper())


def _is_common_label(text: str) -> bool:
    keys = {text.casefold(), _normalise_words(split_words(text))}
    return any(
        not keys.isdisjoint(labels) for labels in (COMMON_LABELS, lexicon.load_major_places(), lexicon.load_languages())
    )


def _is_place(text: str) -> bool:
    keys = {text.casefold(), _normalise_words(split_words(text))}
    return not (keys.isdisjoint(lexicon.load_major_places()) and keys.isdisjoint(lexicon.load_minor_places()))


def _normalise_words(words: list[str]) -> str:
    return " ".join(words).casefold()
