"""Queue the rendering of generated images whose stored files are missing or damaged."""

from collections import defaultdict

from django.db.models import Q, QuerySet

from generation.models import Job
from generation.stimuli.planning import MAX_JOB_SCENE_COUNT
from studies.images.storage import is_image_intact, storage_has_images
from studies.models import Pair, Stimulus, Study


def plan_repairs(study: Study, pairs: QuerySet[Pair] | None = None) -> int:
    """Check the images of `pairs` (default: all), and return how many were queued for rendering from their latents."""
    stimuli = Stimulus.objects.filter(wave__study=study, z__isnull=False)
    if not storage_has_images(stimuli):
        return 0
    if pairs is not None:
        stimuli = stimuli.filter(Q(pk__in=pairs.values("a")) | Q(pk__in=pairs.values("b")))
    queued_digests = {
        digest for job in Job.objects.for_study(study).unfinished() for digest in job.parameters.get("repair", ())
    }
    digests_by_dataset = defaultdict(list)
    for digest, dataset in dict(stimuli.values_list("digest", "condition__dataset")).items():
        if digest not in queued_digests and not is_image_intact(digest):
            digests_by_dataset[dataset].append(digest)
    Job.objects.bulk_create(
        Job(
            kind=Job.Kind.STIMULI,
            wave=study.waves.latest("number"),
            title=f"repairing images of {dataset}",
            parameters={"dataset": dataset, "seeds": [], "repair": digests[start : start + MAX_JOB_SCENE_COUNT]},
            priority=0,
        )
        for dataset, digests in digests_by_dataset.items()
        for start in range(0, len(digests), MAX_JOB_SCENE_COUNT)
    )
    return sum(map(len, digests_by_dataset.values()))
