"""The stimuli that a job has yet to generate, and the pairs that depend on them."""

from django.db.models import Q, QuerySet

from generation.models import Job
from studies.models import Pair, Stimulus, Study


def get_pending_stimuli(job: Job) -> QuerySet[Stimulus]:
    assert job.wave is not None
    scenes = job.wave.study.scenes.filter(key__in=map(str, job.parameters["seeds"]))
    conditions = job.wave.study.conditions.filter(dataset=job.parameters["dataset"])
    return Stimulus.objects.filter(scene__in=scenes, condition__in=conditions, wave=job.wave, digest="")


def hold_failed_scenes(study: Study) -> None:
    """Mark as held exactly the pairs that depend on a failed or cancelled job, so that no rater waits for them."""
    pairs = Pair.objects.filter(wave__in=study.waves.all())
    pairs.filter(state=Pair.State.HELD).update(state=Pair.State.WAITING)
    for job in Job.objects.for_study(study).stopped().filter(kind=Job.Kind.STIMULI):
        stimuli = get_pending_stimuli(job)
        for wave in study.waves.all():
            blocked_scene_ids = wave.pairs.filter(Q(a__in=stimuli) | Q(b__in=stimuli)).values("scene_id")
            wave.pairs.filter(state=Pair.State.WAITING, scene_id__in=blocked_scene_ids).update(state=Pair.State.HELD)
