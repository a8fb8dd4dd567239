"""The schema of a study. docs/study-file.md explains each key.

Validators raise UserError, with a path relative to the value that they validate.
"""

import hashlib
import math
import unicodedata
from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self

from django.conf.global_settings import LANGUAGES
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from evolgan_core.errors import ErrorPath, UserError
from studies.spec.fields import Line, Section, Slug, Text
from studies.spec.recruitment import Recruitment
from studies.spec.source_registry import load_sources

MAX_SEEDS = 100_000
# A scene's key has at most nine digits.
MAX_FIRST_SEED = 999_000_000
DEFAULT_SCENE_COUNT = 50
MAX_PROMPTS = 5_000
MAX_PROMPT_LENGTH = 1000
# The names of a table's column of prompts, in order of precedence.
PROMPT_COLUMN_NAMES = ("prompt", "caption", "text", "instruction")
MAX_BUDGET = 100_000
MAX_TRIALS_PER_BLOCK = 5_000
MAX_BLOCKS_PER_SOURCE = 100
MAX_CRITERIA = 8
MAX_REFERENCES = 3
MAX_TAGS = 20
MAX_METRIC_COUNT = 32
MAX_VOTE_BUDGET = 10_000_000
# The types of the built-in stimulus sources.
EVOLGAN_SOURCE, IMAGES_SOURCE = "evolgan", "images"

# The rating page's template repeats this text, so that it is extracted for translation.
DEFAULT_QUESTION = "Which picture looks better?"
# The key of the one criterion of a study that has no [[criteria]] block.
DEFAULT_CRITERION_KEY = "preference"


def _parse_alpha(value: Any) -> Any:
    return math.inf if isinstance(value, str) and value.strip().lower() in ("inf", "infinity", "∞") else value


def _remove_duplicates(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _normalise_prompt(value: Any) -> Any:
    """A prompt determines its scenes' keys, so it must be the same whether a list, a file or the form supplies it."""
    return " ".join(unicodedata.normalize("NFC", value).split()) if isinstance(value, str) else value


Budget = Annotated[int, Field(ge=1, le=MAX_BUDGET)]
# JSON has no infinity, so it is stored as "inf".
Alpha = Annotated[
    float,
    Field(ge=0),
    BeforeValidator(_parse_alpha),
    PlainSerializer(lambda value: "inf" if math.isinf(value) else value, when_used="json"),
]
Prompt = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_PROMPT_LENGTH, pattern=r"^[^\x00]*$"),
    BeforeValidator(_normalise_prompt),
]
Prompts = Annotated[list[Prompt], Field(min_length=1, max_length=MAX_PROMPTS), AfterValidator(_remove_duplicates)]
LabelPair = Annotated[list[Line], Field(min_length=2, max_length=2)]
Names = Annotated[list[Line], AfterValidator(_remove_duplicates)]


class EvolganBlock(Section):
    dataset: Line
    name: Slug | None = None
    scorer: Line | None = None
    budgets: Annotated[list[Budget], Field(min_length=1, max_length=50), AfterValidator(_remove_duplicates)] = [40]
    alphas: Annotated[list[Alpha], Field(min_length=1, max_length=50), AfterValidator(_remove_duplicates)] = [0.0]
    # Per prompt, if there are prompts. Seeding may replace the defaults of `alphas` and `seeds`.
    seeds: int = Field(DEFAULT_SCENE_COUNT, ge=1, le=MAX_SEEDS)
    first_seed: int = Field(0, ge=0, le=MAX_FIRST_SEED)
    truncation: float | None = Field(None, gt=0, le=2)
    class_label: int | None = Field(None, ge=0)
    prompts: Prompts | None = None
    steps: int | None = None
    guidance: float | None = None
    size: int | None = None

    @property
    def label(self) -> str:
        """The label of the block's baseline, and the prefix of its other labels."""
        return self.name or self.dataset

    @property
    def scene_count(self) -> int:
        return self.seeds * len(self.prompts or [""])

    @field_validator("prompts", mode="before")
    @classmethod
    def _reject_prompt_file(cls, value: Any) -> Any:
        """`read_study_file` has already replaced a file's name. A spec from a request must never open a path."""
        if isinstance(value, str):
            raise UserError('Give the prompts as a list, such as ["a red car"].', code="invalid_type")
        return value


class ImageImportOptions(Section):
    """How to read a directory of images."""

    # The path of errors in the files. An upload has no key that names its source.
    source_error_path: ClassVar[ErrorPath] = ()

    pairing: Literal["name", "random"] = "name"
    rescale: Literal["smallest", "largest"] | None = None
    # The subdirectories of reference images and the table of prompts that are shown with each scene's pairs.
    reference: Line | Annotated[Names, Field(max_length=MAX_REFERENCES)] | None = None
    prompts: Line | None = None
    # Columns of the prompt table.
    tags: Names = Field([], max_length=MAX_TAGS)
    # The subdirectories to compare. If empty, every subdirectory that is not a reference.
    conditions: Names = Field([], max_length=1000)
    missing: Literal["error", "skip"] = "error"
    # Whether cat/0.png and cat_1.png are samples of the prompt "cat". If None, the file names decide.
    samples: bool | None = None

    @property
    def references(self) -> list[str]:
        return [self.reference] if isinstance(self.reference, str) else list(self.reference or ())

    @field_validator("reference", mode="wrap")
    @classmethod
    def _validate_reference(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """pydantic would report one error for each member of the union."""
        try:
            return validate(value)
        except ValidationError as error:
            raise UserError(
                f"Use the name of a subdirectory, or a list of up to {MAX_REFERENCES} names, not {value!r:.60}."
            ) from error

    @model_validator(mode="after")
    def _validate_pairing(self) -> Self:
        if self.pairing == "random" and (self.reference or self.prompts or self.tags or self.samples):
            raise UserError(
                "Prompts, tags, samples and reference images are matched by file name, so pairing cannot be random.",
                path=("pairing",),
                code="conflict",
            )
        return self


class ImagesBlock(ImageImportOptions):
    source_error_path: ClassVar[ErrorPath] = ("folder",)

    folder: Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
    name: Slug | None = None
    baseline: Line | None = None
    # Built-in metrics, scorers, and tables of scores among the directory's files.
    metrics: Names = Field([], max_length=MAX_METRIC_COUNT)
    # The tables' columns to read, by direction. A table of one metric may be named in place of its column.
    higher_is_better: Names = Field([], max_length=MAX_METRIC_COUNT)
    lower_is_better: Names = Field([], max_length=MAX_METRIC_COUNT)

    @property
    def dataset(self) -> str:
        return self.name or PurePath(self.folder).stem

    def get_subdirectory(self, label: str) -> str:
        """Return the subdirectory of this block's condition `label`."""
        return label.removeprefix(f"{self.name}/") if self.name else label


class Rating(Section):
    """The texts and options of the rating page. An empty text selects the built-in one, in `language`."""

    language: str = "en"
    heading: Text = ""
    question: Text = ""
    instructions: Text = ""
    consent: Text = ""
    allow_ties: bool = False
    allow_repeated_pictures: bool = False
    practice: int = Field(0, ge=0, le=50)
    checks: int = Field(0, ge=0, le=50)
    instruction_checks: int = Field(0, ge=0, le=50)
    repeats: int = Field(0, ge=0, le=50)
    min_scale: float = Field(0, ge=0, le=8)
    pause_ms: int = Field(250, ge=0, le=10_000)

    @field_validator("language")
    @classmethod
    def _validate_language(cls, code: str) -> str:
        if code.lower() not in dict(LANGUAGES):
            raise UserError('Use a language code, such as "en", "fr" or "pt-br".')
        return code.lower()

    @property
    def consent_version(self) -> str:
        return hashlib.sha256(self.consent.encode()).hexdigest()[:12] if self.consent else ""


class CriterionBlock(Section):
    """A question that raters answer about each pair."""

    key: Slug
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500, pattern=r"^[^\x00]*$")]
    show_prompt: bool = True
    primary: bool = True


class AnalysisBlock(Section):
    # The label of the condition that anchors the scores.
    reference: Line | None = None
    prior: Literal["none", "pwcmp"] = "none"
    scenes: Literal["random", "fixed"] = "random"


class Question(Section):
    key: Slug
    text: Line
    # With no choices, the answer is a line of free text.
    choices: Annotated[list[Line], Field(max_length=50), AfterValidator(_remove_duplicates)] = []
    required: bool = True


class DiversityBlock(Section):
    # The number of images per generated condition, if it should exceed the study's own.
    sample: int = Field(0, ge=0, le=MAX_SEEDS)


def _validate_source_blocks(item: tuple[str, Any]) -> list[Section]:
    source_type, value = item
    if (source := load_sources().get(source_type)) is None:
        raise PydanticKnownError("extra_forbidden")
    blocks_type = Annotated[list[source.options_schema], Field(max_length=MAX_BLOCKS_PER_SOURCE)]  # type: ignore[name-defined]
    return TypeAdapter(blocks_type).validate_python(value)


class StudySpec(Section):
    # An undeclared key is valid only if it holds the blocks of a registered stimulus source.
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Any, AfterValidator(_validate_source_blocks)]] = Field(init=False)

    slug: Slug
    title: Line | None = None
    mode: Literal["experiment", "leaderboard"] = "experiment"
    compare: Literal["baseline", "all"] | Annotated[list[LabelPair], Field(min_length=1)] = "baseline"
    primary: list[LabelPair] = []
    # Unused if there is a `vote_budget`. `Study.ratings_per_pair` and `Design.ratings_per_pair` hold in both cases.
    ratings_per_pair: int = Field(3, ge=1, le=10_000)
    vote_budget: int | None = Field(None, ge=1, le=MAX_VOTE_BUDGET)
    trials_per_rater: int = Field(40, ge=1, le=MAX_TRIALS_PER_BLOCK)
    sealed: bool = False
    rating: Rating = Rating()
    criteria: list[CriterionBlock] = Field([], max_length=MAX_CRITERIA)
    analysis: AnalysisBlock = AnalysisBlock()
    questions: list[Question] = Field([], max_length=20)
    recruitment: Recruitment = Recruitment()
    diversity: DiversityBlock | None = None
    evolgan: list[EvolganBlock] = Field([], max_length=MAX_BLOCKS_PER_SOURCE)
    images: list[ImagesBlock] = Field([], max_length=MAX_BLOCKS_PER_SOURCE)

    def get_blocks(self, source_type: str) -> list[Any]:
        return getattr(self, source_type, [])

    def get_criteria(self) -> list[CriterionBlock]:
        """Return the criteria in asking order. Those that hide the prompt come first, before a rater has read it.

        Without [[criteria]] there is one, whose text is `rating.question`. An empty text selects the built-in one.
        """
        if not self.criteria:
            return [CriterionBlock.model_construct(key=DEFAULT_CRITERION_KEY, text=self.rating.question)]
        return sorted(self.criteria, key=lambda criterion: criterion.show_prompt)

    @property
    def is_leaderboard(self) -> bool:
        return self.mode == "leaderboard"

    @property
    def can_fail_checks(self) -> bool:
        """Whether one block has enough checks for the outcome "failed_checks"."""
        degraded_check_count = 0 if self.recruitment.accepts_only_instruction_checks else self.rating.checks
        return degraded_check_count + self.rating.instruction_checks > self.recruitment.max_failed_checks

    def is_primary(self, labels: Iterable[str]) -> bool:
        a, b = labels
        return not self.primary or [a, b] in self.primary or [b, a] in self.primary

    @property
    def has_prompts(self) -> bool:
        return any(block.prompts for block in self.images) or any(block.prompts for block in self.evolgan)

    @property
    def has_references(self) -> bool:
        return any(block.reference for block in self.images)

    @model_validator(mode="before")
    @classmethod
    def _attach_undeclared_keys(cls, data: Any) -> Any:
        """pydantic does not tell the validator of an undeclared key's value which key that is."""
        if not isinstance(data, dict):
            return data
        return {key: value if key in cls.model_fields else (key, value) for key, value in data.items()}

    @field_validator("questions", "criteria")
    @classmethod
    def _validate_unique_keys(cls, blocks: list[Any], info: ValidationInfo) -> list[Any]:
        keys = [block.key.lower() for block in blocks]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                raise UserError(f"Two {info.field_name} have the same key.", path=(index, "key"), code="duplicate_key")
        return blocks

    @model_validator(mode="after")
    def _validate_criteria(self) -> Self:
        if self.criteria and self.rating.question:
            raise UserError(
                "This is the short form of a single criterion, and the study lists its criteria. "
                "Remove it, or make it one of them.",
                path=("rating", "question"),
                code="conflict",
            )
        if not any(criterion.primary for criterion in self.get_criteria()):
            raise UserError("At least one criterion must be primary.", path=("criteria", 0, "primary"), code="conflict")
        return self

    @model_validator(mode="after")
    def _validate_vote_budget(self) -> Self:
        if self.vote_budget and "ratings_per_pair" in self.model_fields_set:
            raise UserError(
                "A vote budget determines the number of ratings per pair. Give only one of the two.",
                path=("vote_budget",),
                code="conflict",
            )
        return self

    @model_validator(mode="after")
    def _validate_has_images(self) -> Self:
        if not any(map(self.get_blocks, load_sources())):
            raise UserError(
                "Add an [[evolgan]] or an [[images]] block, to say which images to compare.", code="no_conditions"
            )
        return self
