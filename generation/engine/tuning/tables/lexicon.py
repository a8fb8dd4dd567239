"""Word lists for classifying text values. Each is loaded on first use. Entries are case-folded, unless noted."""

import pkgutil
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.resources import files

from simplemma.strategies import DefaultDictionaryFactory


@cache
def load_dictionary() -> Mapping[str, str]:
    """Return simplemma's English word forms. They are case-sensitive: proper nouns are capitalised."""
    return DefaultDictionaryFactory().get_dictionary("en")


@cache
def load_first_names() -> frozenset[str]:
    return frozenset(_read_faker_lists("person", r"first_\w*names\w*"))


@cache
def load_surnames() -> frozenset[str]:
    return frozenset(_read_faker_lists("person", r"\w*last_\w*names\w*"))


@cache
def load_countries() -> frozenset[str]:
    """Return English country names from the time zone database."""
    return frozenset(row[1].casefold() for row in _read_time_zone_table("iso3166.tab"))


@cache
def load_major_places() -> frozenset[str]:
    """Return countries in many languages, US states, and the cities after which time zones are named."""
    cities = {row[2].rpartition("/")[2].replace("_", " ").casefold() for row in _read_time_zone_table("zone.tab")}
    return load_countries().union(
        cities, _read_faker_lists("address", "countries"), _read_faker_lists("address", "states", locale="en_US")
    )


@cache
def load_minor_places() -> frozenset[str]:
    return frozenset(_read_faker_lists("address", "cities|city_names|towns|counties|provinces|regions|states"))


@cache
def load_languages() -> frozenset[str]:
    return frozenset(name.casefold() for name in import_module("faker.providers.person").Provider.language_names)


def _read_faker_lists(provider_name: str, attribute_pattern: str, locale: str = "") -> Iterator[str]:
    """Yield the entries of the provider's lists that match `attribute_pattern`, for `locale` or for all locales."""
    package = import_module(f"faker.providers.{provider_name}")
    for name in [locale] if locale else [module.name for module in pkgutil.iter_modules(package.__path__)]:
        for attribute, entries in vars(import_module(f"{package.__name__}.{name}").Provider).items():
            if re.fullmatch(attribute_pattern, attribute) and isinstance(entries, tuple | list | set | dict):
                yield from (entry.casefold() for entry in entries if isinstance(entry, str))


def _read_time_zone_table(name: str) -> list[list[str]]:
    lines = files("tzdata").joinpath("zoneinfo", name).read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]
