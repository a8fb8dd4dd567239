"""Store a design: create its study, or add the missing rows to the existing one."""

import json
import random
from collections import Counter
from typing import Any

from django.db import transaction

from evolgan_core.db.bulk import insert_rows
from evolgan_core.formatting import format_count
from studies.images.image_set import SceneContext
from studies.lifecycle import log_event, reopen_leaderboard, set_sealed
from studies.models import Comparison, Condition, Criterion, Pair, Scene, Stimulus, Study, Wave
from studies.seeding.design import Design
from studies.seeding.image_encoding import choose_encoding, get_scene_signatures
from studies.seeding.release import release_scenes
from studies.seeding.validation import adds_pairs, adds_votes, validate_revision
from studies.spec.schema import StudySpec

UPDATE_BATCH_SIZE = 500
# The exclusive upper bound of Pair.random_order.
ORDER_RANGE = 2**31
CRITERION_COLUMNS = ("position", "key", "text", "show_prompt", "is_primary")
# Stimulus ids by (condition id, scene id).
type StimulusIds = dict[tuple[int, int], int]


@transaction.atomic
def apply_design(design: Design, actor: str) -> tuple[Study, Wave | None]:
    """Return the study and the new wave, which is None if the design adds no pairs."""
    spec = design.spec
    definition = spec.model_dump(mode="json", exclude_unset=True)
    study, is_new = Study.objects.select_for_update().get_or_create(
        slug=spec.slug, defaults={"title": spec.title or spec.slug, "definition": definition, "sealed": spec.sealed}
    )
    validate_revision(study, design)
    has_new_pairs, has_higher_target = adds_pairs(study, design), adds_votes(study, design)

    if spec != study.spec:
        changed_keys = [key for key, value in spec if getattr(study.spec, key, None) != value]
        log_event(study, actor, f"Changed the settings: {', '.join(changed_keys)}.")
        # A study file can seal a study, but only the logged action on the study's page unseals it.
        if spec.sealed and not study.spec.sealed:
            set_sealed(study, actor, True)
        study.title, study.definition, study.spec = spec.title or spec.slug, definition, spec
    study.extended |= has_higher_target and study.state != Study.State.DRAFT
    study.max_pairs_per_rater = design.max_pairs_per_rater
    study.max_image_width, study.max_image_height = design.max_image_size
    study.image_encoding = choose_encoding(design, None if is_new else study).value
    study.budgeted_vote_count = design.budgeted_vote_count
    study.possible_pair_count = design.possible_pair_count if spec.vote_budget else None
    study.save()
    if has_higher_target and study.state == Study.State.CLOSED:
        reopen_leaderboard(study, actor)
    _store_criteria(study)
    _update_tags(study, design, actor)
    _update_import_counts(study, design)
    return study, _add_wave(study, design, actor) if has_new_pairs else None


def get_criterion_rows(spec: StudySpec) -> list[tuple[int, str, str, bool, bool]]:
    """Return the values of CRITERION_COLUMNS for each criterion of `spec`."""
    blocks = enumerate(spec.get_criteria())
    return [(position, block.key, block.text, block.show_prompt, block.primary) for position, block in blocks]


def _store_criteria(study: Study) -> None:
    """Only a draft's criteria can differ from its spec, and a draft has no votes that refer to them."""
    rows = get_criterion_rows(study.spec)
    if rows != list(study.criteria.values_list(*CRITERION_COLUMNS)):
        study.criteria.all().delete()
        Criterion.objects.bulk_create(
            Criterion(study=study, **dict(zip(CRITERION_COLUMNS, row, strict=True))) for row in rows
        )


def _update_tags(study: Study, design: Design, actor: str) -> None:
    changed_scenes = [
        Scene(pk=scene_id, tags=tags)
        for scene_id, key, stored_tags in study.scenes.values_list("pk", "key", "tags").iterator()
        if (tags := design.contexts.get(key, SceneContext()).tags) != stored_tags
    ]
    if changed_scenes:
        Scene.objects.bulk_update(changed_scenes, ["tags"], UPDATE_BATCH_SIZE)
        log_event(study, actor, f"Changed the tags of {format_count(len(changed_scenes), 'scene')}.")


def _update_import_counts(study: Study, design: Design) -> None:
    stored_counts = dict(study.conditions.values_list("label", "import_counts"))
    for condition in design.conditions:
        if condition.label in stored_counts and stored_counts[condition.label] != condition.import_counts:
            study.conditions.filter(label=condition.label).update(import_counts=condition.import_counts)


def _add_wave(study: Study, design: Design, actor: str) -> Wave:
    wave = Wave.objects.create(study=study, number=study.waves.count() + 1)
    condition_ids = _add_conditions(study, design)
    scene_ids = _add_scenes(study, design)
    stimulus_ids = _add_stimuli(wave, design, condition_ids, scene_ids)
    stored_comparisons = {frozenset((stored.a_id, stored.b_id)): stored for stored in study.comparisons.all()}
    new_pairs = []
    for comparison_spec, family in zip(design.comparisons, design.families, strict=True):
        a_id, b_id = condition_ids[comparison_spec.a.label], condition_ids[comparison_spec.b.label]
        comparison = stored_comparisons.get(frozenset((a_id, b_id)))
        comparison = comparison or Comparison(study=study, a_id=a_id, b_id=b_id, wave=wave)
        stored_scene_ids = set(comparison.pairs.values_list("scene_id", flat=True) if comparison.pk else ())
        comparison.family, comparison.pair_count = family, len(comparison_spec.scenes)
        comparison.save()
        new_pairs += [
            (comparison, scene_ids[key]) for key in comparison_spec.scenes if scene_ids[key] not in stored_scene_ids
        ]
    _add_pairs(wave, new_pairs, stimulus_ids)
    release_scenes(wave.pk)
    log_event(study, actor, f"Added wave {wave.number}, with {len(new_pairs):,} pairs.")
    return wave


def _add_conditions(study: Study, design: Design) -> dict[str, int]:
    """Return the ids of all the study's conditions, by label."""
    stored_labels, streams = set(study.conditions.values_list("label", flat=True)), design.assign_streams()
    copied_fields = ("source_type", "label", "dataset", "scorer", "budget", "alpha", "is_baseline", "recipe")
    Condition.objects.bulk_create(
        Condition(
            study=study,
            stream=streams[condition.label],
            import_counts=condition.import_counts,
            **{name: getattr(condition, name) for name in copied_fields},
        )
        for condition in design.conditions
        if condition.label not in stored_labels
    )
    return dict(study.conditions.values_list("label", "pk"))


def _add_scenes(study: Study, design: Design) -> dict[str, int]:
    """Return the ids of all the study's scenes, by key."""
    stored_keys = set(study.scenes.values_list("key", flat=True))
    requested_keys = dict.fromkeys(key for scene_keys in design.stimulus_keys.values() for key in scene_keys)
    contexts = ((key, design.contexts.get(key, SceneContext())) for key in requested_keys if key not in stored_keys)
    signatures = get_scene_signatures(design)
    rows = (
        (study.pk, key, caption, json.dumps(references), json.dumps(dict(tags)), signatures.get(key, ""))
        for key, (caption, references, tags) in contexts
    )
    insert_rows(Scene, ["study_id", "key", "caption", "references", "tags", "jpeg_signature"], rows)
    return dict(study.scenes.values_list("key", "pk"))


def _add_stimuli(wave: Wave, design: Design, condition_ids: dict[str, int], scene_ids: dict[str, int]) -> StimulusIds:
    existing_keys = set(_get_stimulus_ids(wave.study))
    rows: list[tuple[Any, ...]] = []
    for condition in design.conditions:
        for scene_key in design.stimulus_keys[condition.label]:
            if (stimulus_key := (condition_ids[condition.label], scene_ids[scene_key])) in existing_keys:
                continue
            if image := condition.images.get(scene_key):
                rows.append((wave.pk, *stimulus_key, image.digest, *image.size, json.dumps(image.provenance)))
            else:
                rows.append((wave.pk, *stimulus_key, "", None, None, None))
    insert_rows(Stimulus, ["wave_id", "condition_id", "scene_id", "digest", "width", "height", "provenance"], rows)
    return _get_stimulus_ids(wave.study)


def _get_stimulus_ids(study: Study) -> StimulusIds:
    rows = Stimulus.objects.filter(wave__study=study).values_list("condition_id", "scene_id", "pk")
    return {(condition_id, scene_id): stimulus_id for condition_id, scene_id, stimulus_id in rows.iterator()}


def _add_pairs(wave: Wave, new_pairs: list[tuple[Comparison, int]], stimulus_ids: StimulusIds) -> None:
    """`new_pairs` has the comparison and the scene id of each pair."""
    if wave.study.spec.vote_budget:
        orders = _draw_stratified_orders([scene_id for _, scene_id in new_pairs])
    else:
        orders = [random.randrange(ORDER_RANGE) for _ in new_pairs]
    rows = (
        (
            wave.pk,
            comparison.pk,
            scene_id,
            stimulus_ids[comparison.a_id, scene_id],
            stimulus_ids[comparison.b_id, scene_id],
            order,
        )
        for (comparison, scene_id), order in zip(new_pairs, orders, strict=True)
    )
    insert_rows(Pair, ["wave_id", "comparison_id", "scene_id", "a_id", "b_id", "random_order"], rows)


def _draw_stratified_orders(scene_ids: list[int]) -> list[int]:
    """Return a `random_order` per pair, such that the pairs of each scene are spread evenly over the range.

    A rater sees a scene once, so the last pairs of a budget fill whole blocks only if their scenes differ.
    """
    pair_counts = Counter(scene_ids)
    ranks = {scene_id: random.sample(range(count), count) for scene_id, count in pair_counts.items()}
    return [
        (ranks[scene_id].pop() * ORDER_RANGE + random.randrange(ORDER_RANGE)) // pair_counts[scene_id]
        for scene_id in scene_ids
    ]
