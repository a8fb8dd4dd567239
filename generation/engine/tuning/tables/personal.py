"""Detect, from its header or the pattern of its values, a column that identifies people even if its values recur."""

import re
from collections.abc import Iterable

import pandas as pd

from generation.engine.tuning.tables.lexicon import load_countries

CONTACT_WORDS = {
    *("email", "mail", "phone", "telephone", "tel", "mobile", "cell", "fax", "address", "street"),
    *("ssn", "passport", "iban", "mrn", "insurance", "surname", "firstname", "lastname", "fullname", "username"),
}
PERSON_WORDS = {
    *("person", "patient", "customer", "client", "user", "employee", "student", "member", "participant", "subject"),
    *("doctor", "physician", "nurse", "teacher", "manager", "owner", "author", "driver", "agent", "contact", "login"),
    *("account", "sender", "recipient", "salesperson", "assignee", "holder", "player", "reviewer", "supervisor"),
}
NAME_WORDS = {"name", "nom", "prenom", "prénom", "nombre", "apellido", "nome", "vorname", "nachname"}
NUMBER_WORDS = {"id", "uuid", "guid", "no", "nr", "number", "num"}
# A header about one of these has categories that need not be dictionary words, such as Torgersen or Assoc-acdm.
CATEGORY_WORDS = {
    *("country", "nation", "nationality", "region", "state", "province", "county", "city", "town", "district"),
    *("continent", "island", "borough", "neighborhood", "neighbourhood", "airport", "station", "currency"),
    *("product", "item", "brand", "model", "make", "manufacturer", "os", "browser", "carrier", "airline"),
    *("species", "genus", "breed", "variety", "diagnosis", "drug", "medication", "genre", "color", "colour"),
    *("store", "branch", "department", "company", "school", "course", "education", "language", "industry"),
    *("job", "title", "occupation", "race", "ethnicity", "religion", "sex", "gender"),
}
# A header about one of these, such as phone_type, is not evidence of people. Nor is it evidence of ordinary
# categories: a team or a group may be named after a person.
ATTRIBUTE_WORDS = CATEGORY_WORDS | {
    *("category", "class", "type", "kind", "group", "segment", "status", "plan", "team", "role", "method"),
    *("service", "channel", "day", "month", "count"),
}
# An e-mail address, a US social security number, a phone or card number, an IBAN, an IPv4 address or a UUID.
IDENTIFIER_PATTERN = re.compile(
    r"[\w.+-]@[\w-]+\.\w|\b\d{3}-\d\d-\d{4}\b|(?<![\d.,:/-])(?:\d[ ()-]{0,2}){9,}\d(?![\d:])|\b\d{9}\b"
    r"|\b\d{3}\.\d{3}\.\d{4}\b|\b\d\d(?:\.\d\d){4}\b|\b[A-Z]{2}\d\d ?[A-Z0-9]{4} ?\d{4}|\b\d{1,3}(?:\.\d{1,3}){3}\b"
    r"|\b[0-9a-f]{8}-[0-9a-f]{4}-"
)
# Such as an income band, which has as many digits as a phone number.
ROUND_RANGE_PATTERN = re.compile(r"\b\d+00[01] ?- ?\d+(?:000|999)\b")
# Such as a national insurance number or a short phone number.
LONG_CODE_PATTERN = re.compile(r"[A-Za-z -]{0,4}(?:\d{6,}|\d{3}-\d{4})[A-Za-z -]{0,4}")
# With fewer distinct values, a header alone does not mark a column as personal.
MIN_DISTINCT_COUNT = 5
MIN_LONG_NUMBER = 100_000
MIN_MATCH_FRACTION = 0.9


def split_words(text: str, casefold: bool = True) -> list[str]:
    """Return the runs of letters in `text`, also split at camelCase boundaries."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.findall(r"[^\W\d_]+", text.casefold() if casefold else text)


def get_header_subject(header: str) -> str:
    """Return the head noun: "country" for patient_country, "store" for store_id, "patient" for "name of patient"."""
    words = [word for word in split_words(header) if word not in NAME_WORDS | NUMBER_WORDS]
    head_words = words[: words.index("of", 1)] if "of" in words[1:] else words
    return head_words[-1] if head_words else ""


def is_personal_number(header: str, numbers: pd.Series) -> bool:
    """`numbers` are integers, with no missing values."""
    if _is_attribute_header(header):
        return False
    words = set(split_words(header))
    has_id_header = "id" in words or bool(words & PERSON_WORDS and words & NUMBER_WORDS)
    has_code_header = bool(words & (CONTACT_WORDS | NUMBER_WORDS)) or (bool(words) and words <= PERSON_WORDS)
    is_long = bool(numbers.min() >= MIN_LONG_NUMBER)
    return (is_long and has_code_header) or (has_id_header and numbers.nunique() >= MIN_DISTINCT_COUNT)


def is_personal_text(header: str, values: list[str]) -> bool:
    """`values` are the column's distinct texts."""
    values = [ROUND_RANGE_PATTERN.sub("", value) for value in values]
    if any(map(IDENTIFIER_PATTERN.search, values)):
        return True
    country_count = sum(value.casefold() in load_countries() for value in values)
    if _is_attribute_header(header) or 2 * country_count >= len(values):
        return False

    def is_mostly(matches: Iterable[object]) -> bool:
        return sum(map(bool, matches)) >= MIN_MATCH_FRACTION * len(values)

    header_words, is_varied = split_words(header), len(values) >= MIN_DISTINCT_COUNT
    words = set(header_words)
    name_part_counts = [_count_name_parts(value) for value in values]
    if words & NAME_WORDS or any(word.endswith("name") for word in words):
        return is_varied or is_mostly(name_part_counts)
    has_full_names = is_mostly(count >= 2 for count in name_part_counts)
    has_long_codes = is_mostly(map(LONG_CODE_PATTERN.fullmatch, values))
    has_person_header = bool(words & PERSON_WORDS) and header_words[-1] in PERSON_WORDS | NUMBER_WORDS
    if words & CONTACT_WORDS or "id" in words or has_person_header:
        return is_varied or has_full_names or has_long_codes
    return is_varied and (has_full_names or has_long_codes)


def _is_attribute_header(header: str) -> bool:
    """True for patient_country, store_id and "number of users", but not for store_manager or "name of patient"."""
    words = split_words(header)
    if words[:1] in (["has"], ["is"]) or words[:2] == ["number", "of"]:
        return True
    return get_header_subject(header) in ATTRIBUTE_WORDS


def _count_name_parts(value: str) -> int:
    """Return the number of capitalised words, or 0 if `value` does not have the form of a person's name."""
    parts = re.split(r"[\s,.]+", value.strip(" ."))
    if len(parts) > 5 or not all(re.fullmatch(r"[^\W\d_]+(?:['’-][^\W\d_]+)*", part) for part in parts):
        return 0
    return sum(part.istitle() or (part[0].isupper() and "-" not in part) for part in parts)
