"""Convert pydantic's validation errors to (path, code, message), with a hint for each misplaced or misspelt key."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from types import GenericAlias
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from evolgan_core.errors import ErrorDetail, ErrorPath, UserError, raise_if_errors
from studies.spec.fields import Section
from studies.spec.schema import StudySpec
from studies.spec.source_registry import load_sources

MAX_CONVERTED_ERRORS = 1_000
MAX_COMPARED_KEY_LENGTH = 100
# pydantic appends this to the location of an invalid dictionary key.
DICT_KEY_MARKER = "[key]"


class Block(NamedTuple):
    """A TOML table that a study file may contain."""

    # The keys that lead to it, without list indices. Empty for the top level.
    names: tuple[str, ...]
    is_repeated: bool
    keys: tuple[str, ...]

    @property
    def header(self) -> str:
        dotted_name = ".".join(self.names)
        return f"[[{dotted_name}]]" if self.is_repeated else f"[{dotted_name}]"


def _find_blocks(annotation: Any, names: tuple[str, ...] = (), is_repeated: bool = False) -> Iterator[Block]:
    """Walk the schema, so that the hints cannot disagree with it."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        children: dict[str, Any] = {key: field.annotation for key, field in annotation.model_fields.items()}
        if annotation is StudySpec:
            children |= {name: GenericAlias(list, source.options_schema) for name, source in load_sources().items()}
    elif get_origin(annotation) is dict:
        key_type, value_type = get_args(annotation)
        children = dict.fromkeys(get_args(key_type), value_type)
    else:
        for argument in get_args(annotation):
            yield from _find_blocks(argument, names, is_repeated or get_origin(annotation) is list)
        return
    yield Block(names, is_repeated, tuple(children))
    for key, child_annotation in children.items():
        yield from _find_blocks(child_annotation, (*names, key))


@cache
def get_blocks() -> dict[tuple[str, ...], Block]:
    return {block.names: block for block in _find_blocks(StudySpec)}


@contextmanager
def convert_validation_errors() -> Iterator[None]:
    """Raise UserError if the block fails to validate a StudySpec or one of its sections."""
    try:
        yield
    except ValidationError as error:
        details = [_convert_error(item) for item in error.errors()[:MAX_CONVERTED_ERRORS]]
        # pydantic also validates the value of an unknown dictionary key. Report only the key.
        invalid_keys = {detail.path: detail for detail in details if detail.code in ("unknown_key", "misplaced_key")}
        raise_if_errors(invalid_keys.get(detail.path, detail) for detail in details)
        raise


def _convert_error(error: ErrorDetails) -> ErrorDetail:
    path, error_type = error["loc"], error["type"]
    if path[:1] == ("compare",):
        # pydantic reports one error for each member of the union.
        return ErrorDetail(
            ("compare",), "invalid", 'Use "baseline", "all", or a list of pairs such as [["ours", "rival"]].'
        )
    if error_type == "extra_forbidden":
        return _explain_invalid_key(path)
    if path[-1:] == (DICT_KEY_MARKER,):
        return _explain_invalid_key(path[:-1])
    if error_type == "missing":
        return ErrorDetail(path, "missing", "This key is required.")
    if isinstance(cause := error.get("ctx", {}).get("error"), UserError):
        return cause.errors[0]._replace(path=(*path, *cause.errors[0].path))
    block = get_blocks().get(_remove_indices(path))
    if error_type == "list_type" and block and isinstance(error["input"], dict):
        return ErrorDetail(path, "invalid_type", f"Write the block's name in double brackets: {block.header}.")
    if error_type == "string_pattern_mismatch" and "\0" in error["input"]:
        return ErrorDetail(path, "invalid", "Remove the NUL character.")
    if error_type == "too_long":
        limits = error["ctx"]
        return ErrorDetail(path, "invalid", f"Use at most {limits['max_length']:,} items, not {len(error['input']):,}.")
    if error_type == "string_too_long":
        message = f"Use at most {error['ctx']['max_length']:,} characters, not {len(error['input']):,}."
        return ErrorDetail(path, "invalid", message)
    requirement = error["msg"].removeprefix("Input ")
    return ErrorDetail(path, "invalid", f"{requirement[0].upper()}{requirement[1:]}, not {error['input']!r:.60}.")


def _explain_invalid_key(path: ErrorPath) -> ErrorDetail:
    key = str(path[-1])
    if location := _describe_location(key):
        return ErrorDetail(path, "misplaced_key", f"This key belongs {location}.")
    compared_key = key.lower()[:MAX_COMPARED_KEY_LENGTH]
    block = get_blocks().get(_remove_indices(path[:-1]))
    all_keys = {other_key for other_block in get_blocks().values() for other_key in other_block.keys}
    if matches := get_close_matches(compared_key, block.keys if block else (), n=1):
        hint = f" Did you mean {matches[0]}?"
    elif matches := get_close_matches(compared_key, all_keys, n=1):
        hint = f" A similar key, {matches[0]}, belongs {_describe_location(matches[0])}."
    else:
        hint = ""
    return ErrorDetail(path, "unknown_key", f"Unknown key.{hint}")


def _describe_location(key: str) -> str:
    """Name the blocks that accept `key`. Return "" if none does."""
    return " or ".join(
        f"in {block.header}" if block.names else "at the top of the file, above the first block"
        for block in get_blocks().values()
        if key in block.keys
    )


def _remove_indices(path: ErrorPath) -> tuple[str, ...]:
    return tuple(part for part in path if isinstance(part, str))
