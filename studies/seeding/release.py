"""Release pairs to raters scene by scene, so that conditions that generate faster are not rated earlier."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, Q

from studies.models import Pair, Stimulus


def release_scenes(wave_id: int, scene_ids: Collection[int] | None = None) -> None:
    """Mark a wave's pairs as ready in each scene where all of them have both images."""
    pairs = Pair.objects.filter(wave_id=wave_id, state__in=[Pair.State.WAITING, Pair.State.HELD])
    if scene_ids is not None:
        pairs = pairs.filter(scene_id__in=scene_ids)
    incomplete_scene_ids = pairs.filter(Q(a__digest="") | Q(b__digest="")).values("scene_id")
    identical_stimuli = Stimulus.objects.filter(pk=OuterRef("a_id")).filter(
        Exists(Stimulus.objects.filter(pk=OuterRef(OuterRef("b_id")), digest=OuterRef("digest")))
    )
    pairs.exclude(scene_id__in=incomplete_scene_ids).update(state=Pair.State.READY, identical=Exists(identical_stimuli))
