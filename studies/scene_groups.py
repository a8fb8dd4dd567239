"""Scene groups: the samples of one prompt, which are not independent and so form one statistical cluster."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from studies.images.image_set import SceneContext
from studies.images.scene_names import get_stems
from studies.models import Study
from studies.seeding.design import Design
from studies.spec.schema import StudySpec


def assign_scene_groups(
    scenes: Iterable[tuple[str, str, Sequence[str]]], sample_keys: Collection[str] = ()
) -> dict[str, str]:
    """Map the key of each (key, prompt, references) to the name of its group, which is the group's first key.

    Scenes are in one group if they have the same prompt and references, or are in `sample_keys` and share a stem.
    """
    stems = get_stems(sample_keys)
    # A disjoint-set forest, in which each root is the first key of its tree.
    parents: dict[str, str] = {}
    first_keys: dict[Hashable, str] = {}

    def find_root(key: str) -> str:
        while parents[key] != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    for key, prompt, references in sorted(scenes):
        parents[key] = key
        context = (prompt, tuple(references)) if prompt or references else None
        for identity in filter(None, (context, stems.get(key))):
            first_root, second_root = sorted((find_root(first_keys.setdefault(identity, key)), find_root(key)))
            parents[second_root] = first_root
    return {key: find_root(key) for key in parents}


def get_scene_groups(study: Study) -> dict[str, str]:
    sampled_scenes = study.scenes.filter(stimuli__condition__dataset__in=_get_sampled_datasets(study.spec))
    return assign_scene_groups(
        study.scenes.values_list("key", "caption", "references"),
        set(sampled_scenes.values_list("key", flat=True).distinct()),
    )


def get_design_scene_groups(design: Design) -> dict[str, str]:
    """Return the groups that the scenes of `design` will have. A scene that is absent is a group by itself."""
    datasets = _get_sampled_datasets(design.spec)
    sample_keys = {key for condition in design.conditions if condition.dataset in datasets for key in condition.scenes}
    return group_scene_contexts(design.contexts, sample_keys)


def group_scene_contexts(contexts: Mapping[str, SceneContext], sample_keys: Collection[str]) -> dict[str, str]:
    """Return the groups of the scenes that have a context or are in `sample_keys`."""
    scenes = dict.fromkeys(sample_keys, SceneContext()) | dict(contexts)
    return assign_scene_groups(((key, scene.caption, scene.references) for key, scene in scenes.items()), sample_keys)


def _get_sampled_datasets(spec: StudySpec) -> list[str]:
    return [block.dataset for block in spec.images if block.samples]
