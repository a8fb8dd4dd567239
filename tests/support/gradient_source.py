"""A complete stimulus source: a colour gradient for each scene, quantised to different numbers of levels."""

from typing import Any, TypedDict

import numpy as np
from pydantic import Field

from evolgan_core.formatting import format_list
from generation.jobs.pending_stimuli import get_pending_stimuli
from generation.stimuli.job import commit_scene
from studies.images.storage import prevent_image_deletion, store_image
from studies.models import Stimulus
from studies.seeding.design import ConditionSpec
from studies.sources import SourceDescription, StimulusSource
from studies.spec.fields import Line, Section, Slug

IMAGE_SIZE = 32


class GradientBlock(Section):
    name: Slug
    scenes: list[Line]
    level_counts: list[int] = Field([256, 4], min_length=2)


class GradientProvenance(TypedDict):
    numpy: str


class GradientSource(StimulusSource[GradientBlock]):
    source_type = "gradients"
    scene_noun = "gradient"
    options_schema = GradientBlock
    recipe_schema = dict[str, Any]
    provenance_schema = GradientProvenance
    worker_function = f"{__name__}.render_gradients"

    def build_conditions(self, blocks, context):
        return [
            ConditionSpec(
                label=f"{block.name}/{level_count}",
                dataset=block.name,
                block_path=(self.source_type, index),
                scenes=dict.fromkeys(block.scenes, (IMAGE_SIZE, IMAGE_SIZE)),
                is_baseline=level_count == block.level_counts[0],
                recipe={"level_count": level_count},
            )
            for index, block in enumerate(blocks)
            for level_count in block.level_counts
        ]

    def describe_stimuli(self, study):
        recipes = study.conditions.filter(source_type=self.source_type).values_list("recipe", flat=True)
        level_counts = sorted(recipe["level_count"] for recipe in recipes)
        return SourceDescription([f"Gradients were quantised to {format_list(level_counts)} levels."])


def render_gradients(job, on_step):
    for stimulus in get_pending_stimuli(job).select_related("scene", "condition"):
        on_step()
        colours = np.random.default_rng(list(stimulus.scene.key.encode())).integers(256, size=(2, 3))
        step = 256 // stimulus.condition.recipe["level_count"]
        row = np.linspace(*colours, IMAGE_SIZE) // step * step
        with prevent_image_deletion():
            image = store_image(np.tile(row, (IMAGE_SIZE, 1, 1)).astype(np.uint8))
            with commit_scene(job, stimulus.scene_id):
                Stimulus.objects.filter(pk=stimulus.pk).update(**vars(image), provenance={"numpy": np.__version__})
