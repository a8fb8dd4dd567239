"""The content of the study form: text values by study-file key, which may be invalid."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Self

from django.http import QueryDict

from console.study_form.codecs import BOOLEAN, CHECKLIST
from console.study_form.field_specs import BLOCK_FIELDS, SECTION_FIELDS, FieldSpec
from evolgan_core.errors import ErrorDetail, ErrorPath, UserError, format_path, raise_if_errors
from studies.spec.fields import Section
from studies.spec.schema import (
    DEFAULT_CRITERION_KEY,
    DEFAULT_QUESTION,
    MAX_CRITERIA,
    CriterionBlock,
    EvolganBlock,
    ImagesBlock,
    Question,
    StudySpec,
)

MAX_BLOCK_COUNT = 100
BLOCK_SCHEMAS: dict[str, type[Section]] = {
    "evolgan": EvolganBlock,
    "images": ImagesBlock,
    "criteria": CriterionBlock,
    "questions": Question,
}
# These fields of a new block are empty and show their default as a placeholder. That of α follows the generator.
PLACEHOLDER_KEYS = ("alphas", "first_seed")
TOP_LEVEL_FIELDS = [field_spec for field_specs in SECTION_FIELDS.values() for field_spec in field_specs]

# Text by FieldSpec.key.
type FieldValues = dict[str, str]


@dataclass
class StudyFormData:
    # The fields that are in no repeated block.
    values: FieldValues
    blocks: dict[str, list[FieldValues]] = field(default_factory=lambda: {kind: [] for kind in BLOCK_FIELDS})

    @classmethod
    def from_defaults(cls) -> Self:
        return cls(_format_values(_get_defaults(StudySpec), TOP_LEVEL_FIELDS))

    @classmethod
    def from_spec(cls, spec: StudySpec) -> Self:
        data = spec.model_dump()
        if isinstance(spec.compare, list):
            data |= {"compare": "named", "named": spec.compare}
        for block in data["evolgan"]:
            block["first_seed"] = block["first_seed"] or None
        blocks = {kind: [_format_values(block, BLOCK_FIELDS[kind]) for block in data[kind]] for kind in BLOCK_FIELDS}
        return cls(_format_values(data, TOP_LEVEL_FIELDS), blocks)

    @classmethod
    def from_post_data(cls, post_data: QueryDict) -> Self:
        def read_values(block_path: ErrorPath, field_specs: list[FieldSpec]) -> FieldValues:
            return {
                spec.key: _read_value(post_data, get_input_name(block_path, spec.key), spec) for spec in field_specs
            }

        def read_blocks(kind: str) -> list[FieldValues]:
            first_key = BLOCK_FIELDS[kind][0].key
            paths = ((kind, index) for index in range(MAX_BLOCK_COUNT))
            posted_paths = takewhile(lambda path: get_input_name(path, first_key) in post_data, paths)
            return [read_values(path, BLOCK_FIELDS[kind]) for path in posted_paths]

        return cls(read_values((), TOP_LEVEL_FIELDS), {kind: read_blocks(kind) for kind in BLOCK_FIELDS})

    def to_post_data(self) -> dict[str, str]:
        """Return every field's text by its input name. Posting this to the study form fills it in."""
        return self.values | {
            get_input_name(path, key): text
            for kind in BLOCK_FIELDS
            for path, values in self.iter_blocks(kind)
            for key, text in values.items()
        }

    def to_spec_data(self) -> dict[str, Any]:
        """Return the content of a study file with these values. An empty field omits its key."""
        errors: list[ErrorDetail] = []
        unused_values = {"ratings_per_pair": ""} if self.values["vote_budget"] else {}
        data = _parse_values(self.values | unused_values, TOP_LEVEL_FIELDS, (), errors)
        for kind, field_specs in BLOCK_FIELDS.items():
            data[kind] = [_parse_values(values, field_specs, path, errors) for path, values in self.iter_blocks(kind)]
        named_comparisons = data.pop("named", None)
        if data.get("compare") == "named":
            data["compare"] = named_comparisons
            if not self.values["named"]:
                errors.append(ErrorDetail(("named",), "empty", "Name at least one comparison."))
        raise_if_errors(errors)
        return data

    def can_add_block(self, kind: str) -> bool:
        return len(self.blocks[kind]) < (MAX_CRITERIA if kind == "criteria" else MAX_BLOCK_COUNT)

    def add_block(self, kind: str, **values: str) -> None:
        """Append a block with default values, unless the form has the maximum number of blocks of this kind."""
        if self.can_add_block(kind):
            defaults = _get_defaults(BLOCK_SCHEMAS[kind]) | dict.fromkeys(PLACEHOLDER_KEYS)
            self.blocks[kind].append(_format_values(defaults, BLOCK_FIELDS[kind]) | values)

    def add_criterion(self) -> None:
        """Append an empty criterion. If it is the first block, `rating.question` becomes a block before it."""
        if not self.blocks["criteria"]:
            self.add_block(
                "criteria", key=DEFAULT_CRITERION_KEY, text=self.values["rating.question"] or DEFAULT_QUESTION
            )
            self.values["rating.question"] = ""
        self.add_block("criteria")

    def remove_block(self, name: str) -> None:
        """`name` is a formatted block path, such as evolgan[2]."""
        for kind in BLOCK_FIELDS:
            self.blocks[kind] = [values for path, values in self.iter_blocks(kind) if format_path(path) != name]

    def iter_blocks(self, kind: str) -> Iterator[tuple[ErrorPath, FieldValues]]:
        return (((kind, index), values) for index, values in enumerate(self.blocks[kind]))


def get_field_path(block_path: ErrorPath, key: str) -> ErrorPath:
    return (*block_path, *key.split("."))


def get_input_name(block_path: ErrorPath, key: str) -> str:
    return format_path(get_field_path(block_path, key))


def _read_value(post_data: QueryDict, input_name: str, field_spec: FieldSpec) -> str:
    if field_spec.codec is CHECKLIST:
        offered_names = post_data.get(f"{input_name}-choices", "").splitlines()
        checked_names = set(post_data.getlist(input_name))
        return "\n".join(name for name in offered_names if name not in checked_names)
    return post_data.get(input_name, "").replace("\r\n", "\n").strip()


def _get_defaults(schema: type[Section]) -> dict[str, Any]:
    return schema.model_construct().model_dump()


def _format_values(data: dict[str, Any], field_specs: list[FieldSpec]) -> FieldValues:
    values = {}
    for field_spec in field_specs:
        value: Any = data
        for key in field_spec.key.split("."):
            value = (value or {}).get(key)
        values[field_spec.key] = "" if value is None else field_spec.codec.format(value)
    return values


def _parse_values(
    values: FieldValues, field_specs: list[FieldSpec], block_path: ErrorPath, errors: list[ErrorDetail]
) -> dict[str, Any]:
    """Return the values that parse, as nested dictionaries, and append an error to `errors` for each other one."""
    data: dict[str, Any] = {}
    for field_spec in field_specs:
        if (text := values[field_spec.key]) or field_spec.codec is BOOLEAN:
            *section_keys, key = field_spec.key.split(".")
            section = data
            for section_key in section_keys:
                section = section.setdefault(section_key, {})
            try:
                section[key] = field_spec.codec.parse(text)
            except UserError as error:
                errors += [detail._replace(path=get_field_path(block_path, field_spec.key)) for detail in error.errors]
    return data
