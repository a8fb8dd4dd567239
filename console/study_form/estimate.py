"""Estimate a design's generation time, rater count, power and precision, before anything is stored."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.db.models import Count

from analytics.sample_size import ScoreMargin, get_difference_factor
from analytics.stats.power import compute_power
from analytics.stats.precision import predict_score_margin
from analytics.stats.significance import FINAL_LEVEL
from console.study_design import describe_missing_instruction_checks, describe_scene_shortage
from generation.stimuli.estimates import GenerationEstimate, estimate_generation_time
from raters.duration import BlockDuration, estimate_block_duration
from raters.models import Trial
from raters.scheduling.blocks import plan_trial_kinds
from raters.scheduling.selection import ANCHOR_SHARE
from studies.models import Study
from studies.scene_groups import get_design_scene_groups
from studies.seeding.design import ComparisonSpec, Design
from studies.seeding.validation import adds_votes, validate_revision

# The estimate gives the power at REFERENCE_PREFERENCE, and the smallest preference that has TARGET_POWER.
REFERENCE_PREFERENCE, TARGET_POWER = 0.6, 0.8


class PowerModel:
    """The power of a design's weakest primary comparison, for any numbers of raters and votes."""

    def __init__(self, design: Design, scene_groups: dict[str, str]) -> None:
        spec = design.spec
        scene_lists = [comparison.scenes for comparison in design.comparisons if spec.is_primary(comparison.labels)]
        self._sizes = {(_count_clusters(keys, scene_groups), len(keys)) for keys in scene_lists}
        self._test_count = len(scene_lists) * sum(criterion.primary for criterion in spec.get_criteria())
        self._pair_count = design.pair_count

    def compute_power(self, preference: float, rater_count: int, vote_count: int) -> float:
        """`vote_count` is the total over all the design's pairs."""
        powers = (
            compute_power(
                preference,
                rater_count,
                cluster_count,
                pair_count * vote_count // self._pair_count,
                FINAL_LEVEL / self._test_count,
            )
            for cluster_count, pair_count in self._sizes
        )
        return min(powers, default=0.0)

    def find_detectable_preference(self, rater_count: int, vote_count: int) -> float | None:
        """Return the smallest preference, in whole percent, that has TARGET_POWER."""
        preferences = (percent / 100 for percent in range(51, 100))
        return next(
            (value for value in preferences if self.compute_power(value, rater_count, vote_count) >= TARGET_POWER), None
        )


@dataclass(frozen=True)
class PrecisionEstimate:
    """The precision of the scores in one family of comparisons."""

    vote_count: int
    condition_count: int
    scene_group_count: int
    # None if there are too few votes to predict it.
    margin: ScoreMargin | None


@dataclass(frozen=True)
class StudyEstimate:
    condition_labels: list[str]
    comparison_count: int
    pair_count: int
    new_pair_count: int
    # Exceeds `pair_count` if a vote budget draws a sample.
    possible_pair_count: int
    criterion_count: int
    generation: GenerationEstimate
    vote_count: int
    rater_count: int
    trials_per_rater: int
    # Per rater, including practice trials, attention checks and repeats.
    trial_count: int
    block_duration: BlockDuration
    # Both are for the primary comparison with the least power.
    power: float
    detectable_preference: float | None
    is_leaderboard: bool
    # None unless the study has a vote budget or is a leaderboard.
    precision: PrecisionEstimate | None
    warnings: list[str]

    @property
    def total_rating_seconds(self) -> float:
        return self.rater_count * self.block_duration.seconds


def estimate_study(design: Design, study: Study | None, import_warnings: Sequence[str] = ()) -> StudyEstimate:
    """With `study`, `design` is a change to it, and this raises the UserError that seeding it would raise."""
    spec, stimulus_counts, existing_pair_count = design.spec, {}, 0
    has_opened = study is not None and study.state != Study.State.DRAFT
    warnings = [
        *import_warnings,
        describe_scene_shortage(spec, design.max_pairs_per_rater),
        describe_missing_instruction_checks(spec),
        *_describe_unused_image_sets(design),
    ]
    if study:
        validate_revision(study, design)
        stimulus_counts = dict(study.conditions.annotate(count=Count("stimuli")).values_list("label", "count"))
        existing_pair_count = study.count_pairs()
        if adds_votes(study, design) and has_opened and not (study.extended or spec.is_leaderboard):
            warnings.append("The study has opened, so adding to it will label its results exploratory.")
        if adds_votes(study, design) and study.state == Study.State.CLOSED:
            warnings.append("The leaderboard is closed. Adding to it will open it again.")

    trial_kinds = plan_trial_kinds(spec, design.max_pairs_per_rater)
    vote_count, new_pair_count = design.vote_count, design.pair_count - existing_pair_count
    # While such a study's later wave is rated, ANCHOR_SHARE of each block still goes to the earlier waves.
    has_anchors = has_opened and not (spec.is_leaderboard or spec.vote_budget)
    later_wave_vote_count = new_pair_count * design.ratings_per_pair if has_anchors else 0
    counted_trial_count = vote_count + later_wave_vote_count * ANCHOR_SHARE / (1 - ANCHOR_SHARE)
    rater_count = max(math.ceil(counted_trial_count / trial_kinds.count(Trial.Kind.COUNTED)), design.min_rater_count)
    scene_groups, criterion_count = get_design_scene_groups(design), len(spec.get_criteria())
    power_model = PowerModel(design, scene_groups)
    return StudyEstimate(
        condition_labels=[condition.label for condition in design.conditions],
        comparison_count=len(design.comparisons),
        pair_count=design.pair_count,
        new_pair_count=new_pair_count,
        possible_pair_count=design.possible_pair_count,
        criterion_count=criterion_count,
        generation=estimate_generation_time(design, stimulus_counts),
        vote_count=vote_count,
        rater_count=rater_count,
        trials_per_rater=spec.trials_per_rater,
        trial_count=len(trial_kinds),
        block_duration=estimate_block_duration(spec, len(trial_kinds)),
        power=power_model.compute_power(REFERENCE_PREFERENCE, rater_count, vote_count),
        detectable_preference=power_model.find_detectable_preference(rater_count, vote_count),
        is_leaderboard=spec.is_leaderboard,
        precision=_estimate_precision(design, rater_count, scene_groups),
        warnings=list(filter(None, warnings)),
    )


def _describe_unused_image_sets(design: Design) -> list[str]:
    compared_datasets = {condition.dataset for condition in design.conditions}
    return [
        f"No condition of {block.dataset} is in a comparison. To add its conditions to another set, remove this block "
        "and choose it under that set's Images when you change the study."
        for block in design.spec.images
        if block.dataset not in compared_datasets
    ]


def _estimate_precision(design: Design, rater_count: int, scene_groups: dict[str, str]) -> PrecisionEstimate | None:
    """Return the least precise family's estimate. Each family has its own scale of scores."""
    spec = design.spec
    if not (spec.vote_budget or spec.is_leaderboard):
        return None
    comparisons_by_family: dict[int, list[ComparisonSpec]] = defaultdict(list)
    for family, comparison in zip(design.families, design.comparisons, strict=True):
        comparisons_by_family[family].append(comparison)
    estimates = []
    for comparisons in comparisons_by_family.values():
        label_sets = [comparison.labels for comparison in comparisons]
        scene_keys = [key for comparison in comparisons for key in comparison.scenes]
        vote_count, condition_count = _count_votes(design, len(scene_keys)), len(frozenset.union(*label_sets))
        group_count, common_labels = _count_clusters(set(scene_keys), scene_groups), frozenset.intersection(*label_sets)
        logits = predict_score_margin(
            vote_count,
            condition_count,
            group_count,
            rater_count,
            is_against_baseline=bool(common_labels),
            has_fixed_scenes=spec.analysis.scenes == "fixed",
        )
        # An anchored score is a difference. A difference from the one baseline is measured directly.
        if logits and spec.analysis.reference in common_labels:
            logits *= condition_count / (condition_count - 1)
        elif logits and any(spec.analysis.reference in labels for labels in label_sets):
            logits *= get_difference_factor(condition_count)
        margin = None if logits is None else ScoreMargin(logits)
        estimates.append(PrecisionEstimate(vote_count, condition_count, group_count, margin))
    return max(estimates, key=lambda estimate: estimate.margin.logits if estimate.margin else math.inf)


def _count_votes(design: Design, pair_count: int) -> int:
    return pair_count * design.vote_count // design.pair_count


def _count_clusters(scene_keys: Collection[str], scene_groups: dict[str, str]) -> int:
    group_count = len({scene_groups.get(key, key) for key in scene_keys})
    return group_count if group_count > 1 else len(scene_keys)
