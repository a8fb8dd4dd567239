from random import Random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from raters.models import Rater
from raters.scheduling import pools
from raters.scheduling.assignment import AssignmentState
from raters.scheduling.blocks import assign_trials
from raters.scheduling.reservations import update_assignment_counts
from studies.lifecycle import open_study
from studies.models import Pair
from studies.spec.toml import parse_spec
from tests.support.images import write_images
from tests.support.rater_client import RaterClient

pytestmark = pytest.mark.usefixtures("db", "seeded_random")


def create_study(directory, condition_count, scene_count, trial_count):
    slug = f"methods{condition_count}"
    paths = [f"method{index}/{scene}.png" for index in range(condition_count) for scene in range(scene_count)]
    write_images(directory / slug, paths)
    spec = parse_spec({"slug": slug, "images": [{"folder": slug}], "compare": "all", "trials_per_rater": trial_count})
    study = seed_study(COMMAND_LINE_ACTOR, spec, directory).study
    open_study(study, "test")
    return study


def count_queries(function, *arguments):
    with CaptureQueriesContext(connection) as queries:
        function(*arguments)
    return len(queries)


def test_enrolment_query_count_does_not_grow_with_the_comparisons(tmp_path):
    studies = [create_study(tmp_path, condition_count, 12, 4) for condition_count in (2, 4, 10)]

    query_counts = [count_queries(RaterClient, study) for study in studies]

    assert [study.comparisons.count() for study in studies] == [1, 6, 45]
    assert len(set(query_counts)) == 1


def test_one_further_query_loads_all_the_comparisons_that_were_not_predicted(tmp_path, monkeypatch):
    study = create_study(tmp_path, 6, 6, 6)
    selections = []

    def select_trials():
        selections.append(assign_trials(study, AssignmentState(Random(0)), ["counted"] * 6, [], set()))

    monkeypatch.setattr(pools, "_predict_used_ids", lambda heads, _: {head.comparison_id for head in heads})
    assert count_queries(select_trials) == 2
    monkeypatch.setattr(
        pools, "_predict_used_ids", lambda heads, _: {min(heads, key=lambda head: head.sort_key)[0]} if heads else set()
    )
    assert count_queries(select_trials) == 3
    assert len(selections[0]) == 6
    assert selections[0] == selections[1]


def test_new_trials_change_the_counts_as_recomputing_them_would(make_study):
    study = make_study(rating={"practice": 1, "repeats": 1})
    Pair.objects.exclude(scene__key__in=["scene0", "scene1", "scene2"]).update(state="waiting")
    excluded_client = RaterClient(study)
    Rater.objects.update(exclusion_reason="careless")
    Pair.objects.update(state="ready", assignment_count=0, side_imbalance=0)

    assert len(excluded_client.get_trial_tokens()) == 9
    for _ in range(3):
        RaterClient(study)

    counts = sorted(Pair.objects.values_list("pk", "assignment_count", "side_imbalance"))
    update_assignment_counts([pair_id for pair_id, _, _ in counts])
    assert sorted(Pair.objects.values_list("pk", "assignment_count", "side_imbalance")) == counts
    assert sum(count for _, count, _ in counts) == 21
