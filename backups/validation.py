"""Validate the invariants that the rest of the product assumes of a study. This runs on the staging database."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from django.db.models import Count, F, Max, Min, Q, QuerySet
from django.db.models.functions import Length
from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from analytics.results import compute_study_results
from analytics.stats.significance import INTERIM_ANALYSES
from backups.rows import ModelClass
from evolgan_core.errors import UserError
from generation.models import Diversity
from generation.stimuli.scenes import SCENE_KEY_PATTERN
from raters.models import Block, Rater, Trial, Vote
from studies.models import Comparison, Condition, Criterion, Event, Pair, Scene, Stimulus, Study, Wave
from studies.seeding.budget import MAX_PAIRS
from studies.seeding.design import MAX_COMPARISONS
from studies.seeding.waves import CRITERION_COLUMNS, get_criterion_rows
from studies.sources import get_sources
from studies.spec.fields import Slug
from studies.spec.schema import EVOLGAN_SOURCE, MAX_BUDGET, MAX_REFERENCES, MAX_TRIALS_PER_BLOCK, Text
from studies.spec.toml import parse_spec

FiniteNumber = Annotated[float, Field(gt=-1e30, lt=1e30)]
Scalar = Text | FiniteNumber | None
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
TrajectoryPoint = Annotated[list[FiniteNumber], Field(min_length=2, max_length=2)]
TrialKinds = Annotated[list[Literal[*Trial.Kind.values]], Field(max_length=2 * MAX_TRIALS_PER_BLOCK)]  # type: ignore[valid-type]


# Filters on Stimulus.
IS_EVOLGAN = Q(condition__source_type=EVOLGAN_SOURCE)
IS_PENDING = Q(digest="")
# (model, row filter, column, type), for each JSON column and each text that becomes part of a URL.
COLUMN_SCHEMAS: list[tuple[ModelClass, Q, str, Any]] = [
    (Condition, Q(), "recipe", dict[Slug, Scalar]),
    (Condition, Q(), "import_counts", dict[Slug, Annotated[int, Field(ge=0, lt=2**31)]]),
    (Scene, Q(), "references", Annotated[list[Digest], Field(max_length=MAX_REFERENCES)]),
    (Scene, Q(), "tags", dict[Text, Text]),
    (Stimulus, ~IS_PENDING, "provenance", dict[Slug, Scalar]),
    (Stimulus, IS_PENDING, "provenance", None),
    (Stimulus, Q(), "trajectory", Annotated[list[TrajectoryPoint], Field(max_length=MAX_BUDGET)] | None),
    (Rater, Q(), "answers", dict[Slug, Text]),
    (Rater, Q(), "pseudonym", Slug),
    (Block, Q(), "trial_kinds", TrialKinds),
]
DIGEST_PATTERN = r"\A([0-9a-f]{64})?\Z"


def find_first_error() -> str | None:
    """Describe the first violated invariant. Each check assumes that the earlier ones have passed."""
    return next(_iter_errors(), None)


def _iter_errors() -> Iterator[str]:
    if Study.objects.count() != 1 or Event.objects.filter(study=None).exists():
        yield "it does not hold exactly one study"
    study = Study.objects.get()
    try:
        parse_spec(study.definition)
    except UserError as error:
        yield f"its study file is not valid ({str(error).rstrip('.')})"
    if not 0 < Comparison.objects.count() <= MAX_COMPARISONS or Pair.objects.count() > MAX_PAIRS:
        yield f"it has no comparisons, more than {MAX_COMPARISONS:,} comparisons or more than {MAX_PAIRS:,} pairs"
    if list(study.criteria.values_list(*CRITERION_COLUMNS)) != get_criterion_rows(study.spec):
        yield "its criteria differ from those of its study file"
    if not _has_consistent_budget(study):
        yield "its target is inconsistent with its vote budget or its pairs"
    yield from _iter_schema_errors()
    yield from (description for description, queryset in _build_violation_queries().items() if queryset.exists())
    # This catches any remaining defect that would crash the results page.
    study.sealed = False
    try:
        compute_study_results(study)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        yield f"its results cannot be computed ({type(error).__name__}: {error!s:.100})"


def _has_consistent_budget(study: Study) -> bool:
    vote_count, possible_count = study.budgeted_vote_count, study.possible_pair_count
    if not study.spec.vote_budget:
        return vote_count is None and possible_count is None
    if vote_count is None or possible_count is None:
        return False
    return vote_count >= study.spec.vote_budget and Pair.objects.count() == min(vote_count, possible_count)


def _iter_schema_errors() -> Iterator[str]:
    schemas = COLUMN_SCHEMAS.copy()
    for source_type, source in get_sources().items():
        schemas += [
            (Condition, Q(source_type=source_type), "recipe", source.recipe_schema),
            (Stimulus, ~IS_PENDING & Q(condition__source_type=source_type), "provenance", source.provenance_schema),
        ]
    for model, row_filter, column, value_type in schemas:
        validate_value = TypeAdapter(value_type).validate_python
        for value in model._base_manager.filter(row_filter).values_list(column, flat=True).distinct().iterator(100):
            try:
                validate_value(value, strict=True)
            except ValidationError as error:
                yield f"a {model._meta.verbose_name} has a malformed {column} ({error.errors()[0]['msg']:.100})"


def _build_violation_queries() -> dict[str, QuerySet]:
    """Return the description of each violation, with a query for the rows that have it."""
    generating_types = [name for name, source in get_sources().items() if source.worker_function]
    ready_pairs = Pair.objects.filter(state=Pair.State.READY)
    evolgan_stimuli = Stimulus.objects.filter(~IS_PENDING & IS_EVOLGAN).annotate(
        z0_length=Length("z0"), z_length=Length("z")
    )
    latent_lengths = evolgan_stimuli.values("condition").annotate(
        min_length=Min("z0_length"), max_length=Max("z0_length")
    )
    return {
        "its planned votes or its final analysis are inconsistent with its state": Study.objects.exclude(
            Q(state=Study.State.DRAFT, planned_vote_count=None, final_analysis_number=None)
            | ~Q(state=Study.State.DRAFT)
            & Q(planned_vote_count__gt=0)
            & (Q(final_analysis_number=None) | Q(final_analysis_number__range=(1, len(INTERIM_ANALYSES))))
        ),
        "its waves are not numbered from 1": Wave.objects.exclude(number__range=(1, Wave.objects.count())),
        "a condition has an unknown stimulus source": Condition.objects.exclude(source_type__in=get_sources()),
        "a condition has an invalid combination of scorer, budget and alpha": Condition.objects.exclude(
            ~Q(source_type=EVOLGAN_SOURCE) & Q(scorer="", alpha=None, budget=None)
            | Q(source_type=EVOLGAN_SOURCE, scorer="", alpha=None, budget=1)
            | ~Q(scorer="") & Q(source_type=EVOLGAN_SOURCE, budget__range=(1, MAX_BUDGET), alpha__gte=0)
        ),
        "a condition is compared with itself": Comparison.objects.filter(a=F("b")),
        "a comparison has an incorrect pair_count": Comparison.objects.annotate(actual_count=Count("pairs")).exclude(
            pair_count=F("actual_count")
        ),
        "a pair has an image of another scene or condition": Pair.objects.exclude(
            a__scene=F("scene"), b__scene=F("scene"), a__condition=F("comparison__a"), b__condition=F("comparison__b")
        ),
        "an image has a malformed hash": Stimulus.objects.exclude(digest__regex=DIGEST_PATTERN),
        "a stimulus has no image, and cannot be generated": Stimulus.objects.filter(IS_PENDING).filter(
            ~Q(condition__source_type__in=generating_types) | IS_EVOLGAN & ~Q(scene__key__regex=SCENE_KEY_PATTERN)
        ),
        "a ready pair lacks an image": ready_pairs.filter(Q(a__digest="") | Q(b__digest="")),
        "a pair's images differ in size": ready_pairs.exclude(a__width=F("b__width"), a__height=F("b__height")),
        "a pair is wrongly flagged as identical": ready_pairs.filter(Q(identical=True) ^ Q(a__digest=F("b__digest"))),
        "a generated image lacks its latents": evolgan_stimuli.filter(
            Q(z0=None) | Q(z=None) | ~Q(z0_length=F("z_length"))
        ),
        "a condition's latents differ in length": latent_lengths.exclude(min_length=F("max_length")),
        "a diversity estimate is negative": Diversity.objects.filter(Q(mean__lt=0) | Q(standard_error__lt=0)),
        "a rater has no first block": Rater.objects.exclude(blocks__number=1),
        "a block's unassigned_count is out of range": Block.objects.exclude(
            unassigned_count__range=(0, MAX_TRIALS_PER_BLOCK)
        ),
        "a trial's position is out of range": Trial.objects.exclude(position__range=(0, 2 * MAX_TRIALS_PER_BLOCK)),
        "a trial's instructed side is inconsistent with its kind": Trial.objects.filter(
            Q(kind=Trial.Kind.INSTRUCTED) ^ Q(target_on_left__isnull=False)
        ),
        "a trial shows a pair that is not ready": Trial.objects.exclude(pair__state=Pair.State.READY),
        "a vote has a negative response time": Vote.objects.filter(response_ms__lt=0),
        "a vote does not have one choice per criterion": Vote.objects.annotate(choice_count=Count("choices")).exclude(
            choice_count=Criterion.objects.count()
        ),
    }
