"""Queue a preview of a few of a design's pairs, before its study exists. This module does not import torch."""

import math
from typing import Any

from django.db import transaction

from evolgan_core.storage.files import delete_files_on_commit
from generation.jobs.queue import submit_job
from generation.models import Job
from studies.seeding.design import ComparisonSpec, ConditionSpec, Design
from studies.spec.schema import EVOLGAN_SOURCE

PREVIEW_PAIR_COUNT, MAX_COMPARISON_COUNT = 4, 8
RETAINED_PREVIEW_COUNT = 10


@transaction.atomic
def request_preview(design: Design) -> Job:
    comparisons, streams = _select_comparisons(design), design.assign_streams()

    def describe_side(condition: ConditionSpec, scene: str) -> dict[str, Any]:
        if image := condition.images.get(scene):
            return {"label": condition.label, "digest": image.digest}
        return {
            "label": condition.label,
            "recipe": condition.recipe,
            "scorer": condition.scorer,
            "budget": condition.budget,
            "alpha": str(condition.alpha or 0),  # JSON has no infinity.
            "stream": streams[condition.label],
        }

    groups = [
        [
            {
                "scene": scene,
                "caption": design.contexts[scene].caption if scene in design.contexts else "",
                "sides": [describe_side(comparison.b, scene), describe_side(comparison.a, scene)],
            }
            for scene in comparison.scenes[: math.ceil(PREVIEW_PAIR_COUNT / len(comparisons))]
        ]
        for comparison in comparisons
    ]
    _delete_old_previews()
    return submit_job(Job.Kind.PREVIEW, f"a preview of {design.spec.slug}", Job.INTERACTIVE_PRIORITY, groups=groups)


def _select_comparisons(design: Design) -> list[ComparisonSpec]:
    """Return the cheapest comparison of each dataset and scorer, so that the preview measures every throughput."""
    cheapest_comparisons: dict[tuple[str, str], ComparisonSpec] = {}
    for comparison in sorted(design.comparisons, key=lambda spec: (spec.a.budget or 0) + (spec.b.budget or 0)):
        a, b = comparison.a, comparison.b
        cheapest_comparisons.setdefault(
            (a.dataset, a.scorer) if a.source_type == EVOLGAN_SOURCE else (a.label, b.label), comparison
        )
    return list(cheapest_comparisons.values())[:MAX_COMPARISON_COUNT]


def _delete_old_previews() -> None:
    for job in Job.objects.filter(kind=Job.Kind.PREVIEW).order_by("-pk")[RETAINED_PREVIEW_COUNT:]:
        delete_files_on_commit(side["sample"] for pair in job.result or [] for side in pair["sides"])
        job.delete()
