"""The interface between a study and the origins of its images. docs/architecture.md explains how to add a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from studies.images.image_set import ImageSet
from studies.models import Study
from studies.seeding.design import ConditionSpec, Design, assemble_design
from studies.spec.fields import Section
from studies.spec.schema import StudySpec
from studies.spec.source_registry import load_sources


@dataclass(frozen=True)
class DesignContext:
    spec: StudySpec
    # Returns the images of the [[images]] block with this zero-based index, from a directory, an upload or a study.
    get_image_set: Callable[[int], ImageSet]


@dataclass(frozen=True)
class SourceDescription:
    methods_sentences: list[str]
    # Appended to the caption of each results table.
    caption_sentences: list[str] = field(default_factory=list)


class StimulusSource[Options: Section](Protocol):
    """A kind of block in a study file. The web process imports a source's module, so it must not import torch."""

    # The name of the blocks, and the value of Condition.source_type.
    source_type: str
    # What staff pages call one of its scenes, such as "seed". "" if a scene's key needs no explanation.
    scene_noun: str
    options_schema: type[Options]
    # The types of Condition.recipe and Stimulus.provenance. An imported pack is validated against them.
    recipe_schema: Any
    provenance_schema: Any
    # The dotted path of `function(job, on_step)`, which stores the images of `get_pending_stimuli(job)`.
    # None if `build_conditions` supplies every image.
    worker_function: str | None

    def fill_defaults(self, blocks: Sequence[Options], spec: StudySpec) -> list[Options]:
        """Return `blocks` as the study stores them. Override this if a default depends on more than the schema."""
        return list(blocks)

    def build_conditions(self, blocks: Sequence[Options], context: DesignContext) -> list[ConditionSpec]:
        """Raise UserError, with a path from the root of the spec, if a block cannot be used."""

    def describe_stimuli(self, study: Study) -> SourceDescription:
        """Describe, from their stored provenance, how this source's stimuli in `study` were produced."""


def get_sources() -> dict[str, StimulusSource[Any]]:
    return load_sources()


def build_design(spec: StudySpec, get_image_set: Callable[[int], ImageSet]) -> Design:
    sources = {source_type: source for source_type, source in get_sources().items() if spec.get_blocks(source_type)}
    spec = spec.model_copy(
        update={name: source.fill_defaults(spec.get_blocks(name), spec) for name, source in sources.items()}
    )
    context, conditions = DesignContext(spec, get_image_set), []
    for source_type, source in sources.items():
        conditions += source.build_conditions(spec.get_blocks(source_type), context)
    return assemble_design(spec, conditions)


def describe_sources(study: Study) -> list[SourceDescription]:
    source_types = set(study.conditions.values_list("source_type", flat=True))
    return [source.describe_stimuli(study) for name, source in get_sources().items() if name in source_types]
