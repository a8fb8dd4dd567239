"""Prepare the study form for its template: each field with its value, its choices and its errors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from console.study_form.advanced_sections import ADVANCED_SECTIONS, AdvancedSection
from console.study_form.codecs import BOOLEAN, CHECKLIST
from console.study_form.error_mapping import get_form_message, get_form_path
from console.study_form.field_specs import ADVANCED_BLOCK_KEYS, BLOCK_FIELDS, BLOCK_LABELS, SECTION_FIELDS, FieldSpec
from console.study_form.fixed_fields import FixedFields
from console.study_form.form_data import FieldValues, StudyFormData, get_field_path
from console.study_form.model_usage import list_form_models, summarise_downloads
from console.study_form.sources import FormSources
from evolgan_core.errors import ErrorDetail, ErrorPath, format_path
from generation.datasets.registry import get_dataset_cards, get_installed_scorer_cards
from generation.engine.catalogue import GeneratorCard
from generation.engine.sampling import SAMPLING_RANGES
from generation.models import Upload
from generation.stimuli.block_defaults import get_default_alpha
from generation.stimuli.prompt_checks import can_use_prompts
from studies.spec.recruitment import NON_PLATFORM_CHANNELS
from studies.spec.schema import DEFAULT_SCENE_COUNT

# A change to one of these fields shows or hides other fields, or changes their choices.
KEYS_WITH_DEPENDENTS = ("dataset", "scorer", "folder", "compare", "recruitment.via")
PLATFORM_KEYS = ("recruitment.id_parameter", "recruitment.blocklist")


@dataclass(frozen=True)
class BoundField:
    spec: FieldSpec
    path: ErrorPath
    value: str
    is_applicable: bool = True
    # Why the value cannot change. Empty if it can.
    fixed_reason: str = ""
    # The choices of a checklist that cannot be unchecked.
    fixed_choices: Collection[str] = ()
    errors: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return format_path(self.path)

    @property
    def is_hidden(self) -> bool:
        return not (self.is_applicable or self.errors)

    @property
    def is_read_only(self) -> bool:
        """If the study opened while its form was being edited, the user must be able to restore the value."""
        return bool(self.fixed_reason) and not self.errors

    @property
    def is_checkbox(self) -> bool:
        return self.spec.codec is BOOLEAN

    @property
    def is_checklist(self) -> bool:
        return self.spec.codec is CHECKLIST

    @property
    def unchecked_choices(self) -> list[str]:
        return CHECKLIST.parse(self.value)

    @property
    def has_dependents(self) -> bool:
        return self.spec.key in KEYS_WITH_DEPENDENTS


@dataclass(frozen=True)
class BoundBlock:
    path: ErrorPath
    label: str
    fields: list[BoundField]
    is_fixed: bool
    # The upload that supplies an image set, if one does.
    upload: Upload | None

    @property
    def name(self) -> str:
        return format_path(self.path)

    @property
    def is_removable(self) -> bool:
        return not self.is_fixed or any(bound.errors and bound.fixed_reason for bound in self.fields)

    @property
    def basic_fields(self) -> list[BoundField]:
        return [bound for bound in self.fields if bound.spec.key not in ADVANCED_BLOCK_KEYS]

    @property
    def advanced_fields(self) -> list[BoundField]:
        return [bound for bound in self.fields if bound.spec.key in ADVANCED_BLOCK_KEYS]

    @property
    def is_expanded(self) -> bool:
        return any(bound.value or bound.errors for bound in self.advanced_fields)


@dataclass(frozen=True)
class BoundSection:
    name: str
    title: str
    summary: str
    # By key of SECTION_FIELDS.
    field_groups: dict[str, list[BoundField]]
    has_errors: bool


@dataclass(frozen=True)
class ErrorSummaryItem:
    message: str
    # The label and the element id of the field or block with the error.
    label: str = ""
    element_id: str = ""


def _is_search_key_applicable(key: str, values: FieldValues, card: GeneratorCard | None) -> bool:
    match key:
        case "truncation":
            return bool(card and card.takes_truncation)
        case "class_label":
            return bool(card and card.class_count)
        case "prompts":
            return bool(card and can_use_prompts(card, values["scorer"]))
    return key not in SAMPLING_RANGES or bool(card and key in card.sampling.get_values())


def _describe_search_default(spec: FieldSpec, values: FieldValues, card: GeneratorCard) -> FieldSpec:
    """Return `spec` with the default that it has for this generator."""
    if spec.key == "seeds" and (values["prompts"] or card.takes_prompt):
        help_text = f"If empty, enough for {DEFAULT_SCENE_COUNT} images per condition."
        return replace(spec, label="Seeds per prompt", help_text=help_text)
    defaults = {"alphas": get_default_alpha(card.is_diffusion), **card.sampling.get_values()}
    return replace(spec, placeholder=f"{defaults[spec.key]:g}") if spec.key in defaults else spec


class StudyFormLayout:
    def __init__(self, form_data: StudyFormData, sources: FormSources, errors: Sequence[ErrorDetail]) -> None:
        self.form_data, self.sources, self.dataset_cards = form_data, sources, get_dataset_cards()
        self.scorer_cards = get_installed_scorer_cards()
        self._fixed_fields = FixedFields(sources)
        self.sections = {name: list(map(self._bind_top_level_field, specs)) for name, specs in SECTION_FIELDS.items()}
        self.blocks = {kind: self._bind_blocks(kind) for kind in BLOCK_FIELDS}
        self.can_add = {
            kind: form_data.can_add_block(kind) and not self._fixed_fields.explain_key(kind) for kind in BLOCK_FIELDS
        }
        self.model_uses = list_form_models(form_data, self.dataset_cards, self.scorer_cards)
        self.downloads = summarise_downloads(self.model_uses)

        all_blocks = [block for blocks in self.blocks.values() for block in blocks]
        field_groups = [*self.sections.values(), *(block.fields for block in all_blocks)]
        self._blocks_by_path = {block.path: block for block in all_blocks}
        self._fields_by_path = {bound.path: bound for fields in field_groups for bound in fields}
        self.error_summary = list(dict.fromkeys(map(self._attach_error, errors)))
        self.advanced_sections = list(map(self._bind_section, ADVANCED_SECTIONS))

    @property
    def has_one_source(self) -> bool:
        return len(self.blocks["evolgan"]) + len(self.blocks["images"]) == 1

    @property
    def uses_platform(self) -> bool:
        return self.form_data.values["recruitment.via"] not in NON_PLATFORM_CHANNELS

    @property
    def expands_exits(self) -> bool:
        return self.uses_platform or any(bound.value or bound.errors for bound in self.sections["exits"])

    def _bind_section(self, section: AdvancedSection) -> BoundSection:
        groups = {name: self.sections[name] for name in section.field_groups}
        field_lists = [*groups.values(), *(block.fields for block in self.blocks["questions"] if "texts" in groups)]
        has_errors = any(bound.errors for fields in field_lists for bound in fields)
        return BoundSection(section.name, section.title, section.summarise_values(self.form_data), groups, has_errors)

    def _bind_top_level_field(self, spec: FieldSpec) -> BoundField:
        key, values = spec.key, self.form_data.values
        applicability = {
            # An existing study is sealed and unsealed on its overview.
            "sealed": not self.sources.is_editing,
            "named": values["compare"] == "named",
            "rating.question": not self.form_data.blocks["criteria"] or bool(values[key]),
        } | dict.fromkeys(PLATFORM_KEYS, self.uses_platform or bool(values[key]))
        if key == "ratings_per_pair" and values["vote_budget"]:
            spec = replace(spec, help_text="Not used, because there is a vote budget.")
        path, fixed_reason = get_field_path((), key), self._fixed_fields.explain_key(key)
        return BoundField(spec, path, values[key], applicability.get(key, True), fixed_reason)

    def _bind_blocks(self, kind: str) -> list[BoundBlock]:
        return [
            BoundBlock(
                path,
                f"{BLOCK_LABELS[kind]} {number}",
                [self._bind_block_field(path, values, spec) for spec in BLOCK_FIELDS[kind]],
                bool(self._fixed_fields.explain_key(kind)) or self._fixed_fields.has_stored_pairs(path, values),
                self.sources.get_upload(values.get("folder", "")),
            )
            for number, (path, values) in enumerate(self.form_data.iter_blocks(kind), 1)
        ]

    def _bind_block_field(self, block_path: ErrorPath, values: FieldValues, spec: FieldSpec) -> BoundField:
        value, card, index = values[spec.key], self.dataset_cards.get(values.get("dataset", "")), int(block_path[1])
        path, choices = get_field_path(block_path, spec.key), self._get_choices(block_path, values, spec.key)
        fixed_reason = self._fixed_fields.explain_block_key(block_path, values, spec.key)
        if spec.codec is CHECKLIST:
            fixed_choices = self._fixed_fields.get_stored_conditions(index) if spec.key == "conditions" else ()
            return BoundField(replace(spec, choices=choices or {}), path, value, bool(choices), "", fixed_choices)
        if spec.key == "folder" and self.sources.get_stored_source(index):
            spec = replace(spec, help_text="To add a condition, such as a checkpoint, choose an upload of its images.")
        if spec.key == "dataset" and card and not card.plugin:
            spec = replace(spec, help_text=f"{card.title}.")
        if choices is not None:
            # A value that is no longer a choice stays selected, with its error. Otherwise it would change silently.
            missing_label = value if value and spec.key != "folder" else "Choose"
            spec = replace(spec, choices={**choices, **({} if value in choices else {value: missing_label})})
        is_applicable = block_path[0] != "evolgan" or bool(value) or _is_search_key_applicable(spec.key, values, card)
        return BoundField(
            _describe_search_default(spec, values, card) if card else spec, path, value, is_applicable, fixed_reason
        )

    def _get_choices(self, block_path: ErrorPath, values: FieldValues, key: str) -> Mapping[str, str] | None:
        match key:
            case "dataset":
                cards = self.dataset_cards
                return {name: f"{name}, {card.size} px" if card.size else name for name, card in cards.items()}
            case "scorer":
                card = self.dataset_cards.get(values["dataset"])
                default_label = f"Default: {card.default_scorer}" if card else "Default"
                return {"": default_label} | {
                    name: f"{name} ({scorer.warning})" if scorer.warning else name
                    for name, scorer in self.scorer_cards.items()
                }
            case "folder":
                return {value: source.title for value, source in self.sources.image_sources.items()}
            case "baseline" | "conditions" | "tags":
                source = self.sources.resolve_source(int(block_path[1]), values["folder"])
                names = (source.tags if key == "tags" else source.subdirectories) if source else []
                return ({"": "None"} if key == "baseline" else {}) | {name: name for name in names}
        return None

    def _attach_error(self, detail: ErrorDetail) -> ErrorSummaryItem:
        """Add the error to the field whose path is the longest prefix of its own, and return its summary item."""
        path, message = get_form_path(detail, self.form_data, self.sources), get_form_message(detail)
        block = self._blocks_by_path.get(path[:2])
        for length in range(len(path), 0, -1):
            if bound := self._fields_by_path.get(path[:length]):
                if detail.code == "invalid" and bound.spec.choices and bound.value not in bound.spec.choices:
                    message = "Choose one of the listed options."
                if message not in bound.errors:
                    bound.errors.append(message)
                label = f"{block.label}, {bound.spec.label}" if block else bound.spec.label
                return ErrorSummaryItem(message, label, bound.name)
        return ErrorSummaryItem(message, block.label, block.name) if block else ErrorSummaryItem(message)
