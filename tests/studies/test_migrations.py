import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Q

from evolgan_core.db.upgrade import get_latest_migrations
from raters.models import Block, Rater, Trial
from studies.models import Condition, Pair
from tests.support.rater_client import RaterClient

PREVIOUS_MIGRATION = ("studies", "0004_unblinded_changes")


@pytest.mark.django_db(transaction=True)
def test_sentinel_count_becomes_image_missing_with_the_true_counts(make_study):
    study = make_study(scenes=2, ratings_per_pair=5)
    clients = [RaterClient(study) for _ in range(5)]
    for client in clients[:3]:
        client.answer_trials()
    for client in clients[3:]:
        client.get_trial_tokens()
    raters = list(Rater.objects.order_by("pk"))
    # Two votes and one reservation count. An excluded rater's vote and an expired reservation do not.
    Rater.objects.filter(pk=raters[0].pk).update(exclusion_reason="Inattentive")
    Block.objects.filter(rater=raters[4]).update(state="lapsed")
    affected_pair, other_pair = Pair.objects.order_by("pk")
    Trial.objects.update(a_on_left=Q(block_id=Block.objects.get(rater=raters[1]).pk))

    try:
        old_apps = MigrationExecutor(connection).migrate([PREVIOUS_MIGRATION]).apps
        old_pairs = old_apps.get_model("studies", "Pair").objects
        old_pairs.filter(pk=affected_pair.pk).update(claims=10**9, lean=7)
        old_pairs.filter(pk=other_pair.pk).update(claims=4, lean=2)
    finally:
        MigrationExecutor(connection).migrate(get_latest_migrations())

    columns = ("image_missing", "assignment_count", "side_imbalance", "random_order")
    assert list(Pair.objects.order_by("pk").values_list(*columns)) == [
        (True, 3, -1, affected_pair.random_order),
        (False, 4, 2, other_pair.random_order),
    ]


@pytest.mark.django_db(transaction=True)
def test_stored_conditions_get_their_source_type(make_study, make_evolgan_study):
    make_study()
    make_evolgan_study()

    try:
        MigrationExecutor(connection).migrate([("studies", "0005_rename_columns")])
    finally:
        MigrationExecutor(connection).migrate(get_latest_migrations())

    source_types = Condition.objects.order_by("pk").values_list("source_type", flat=True)
    assert list(source_types) == ["images", "images", "evolgan", "evolgan"]


@pytest.mark.django_db(transaction=True)
def test_stored_study_gets_one_criterion_and_its_scenes_get_lists_of_references(make_study):
    study = make_study(scenes=2, rating={"question": "Sharper?"})

    try:
        old_apps = MigrationExecutor(connection).migrate([("studies", "0006_condition_source_type")]).apps
        old_apps.get_model("studies", "Scene").objects.filter(key="scene1").update(reference="f" * 64)
    finally:
        MigrationExecutor(connection).migrate(get_latest_migrations())

    assert list(study.criteria.values_list("key", "text", "position")) == [("preference", "Sharper?", 0)]
    assert list(study.scenes.order_by("key").values_list("references", "tags")) == [([], {}), (["f" * 64], {})]
