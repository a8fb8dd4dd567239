"""Give columns descriptive names, and mark a pair whose image is missing with a flag instead of a sentinel count."""

from typing import Any

from django.db import migrations, models
from django.db.models import Q

MISSING_IMAGE_SENTINEL = 10**9


def replace_sentinel_with_flag(apps: Any, schema_editor: Any) -> None:
    """The sentinel overwrote `assignment_count` and froze `side_imbalance`, so both are recomputed from the trials."""
    alias = schema_editor.connection.alias
    pairs = apps.get_model("studies", "Pair").objects.using(alias)
    trials = apps.get_model("raters", "Trial").objects.using(alias)
    for pair_id in list(pairs.filter(assignment_count__gte=MISSING_IMAGE_SENTINEL).values_list("pk", flat=True)):
        assignments = trials.filter(
            Q(block__state="live") | Q(vote__isnull=False), pair=pair_id, kind="counted", block__rater__exclusion=""
        )
        sides = [1 if a_on_left else -1 for a_on_left in assignments.values_list("a_on_left", flat=True)]
        pairs.filter(pk=pair_id).update(image_missing=True, assignment_count=len(sides), side_imbalance=sum(sides))


def replace_flag_with_sentinel(apps: Any, schema_editor: Any) -> None:
    pairs = apps.get_model("studies", "Pair").objects.using(schema_editor.connection.alias)
    pairs.filter(image_missing=True).update(assignment_count=MISSING_IMAGE_SENTINEL)


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0004_unblinded_changes"),
        # It reads Event.at, so it must run before that column is renamed.
        ("raters", "0003_replay_exclusions"),
    ]

    operations = [
        migrations.RenameField("study", "fresh_pairs", "max_pairs_per_rater"),
        migrations.RenameField("study", "picture_width", "max_image_width"),
        migrations.RenameField("study", "picture_height", "max_image_height"),
        migrations.RenameField("study", "planned_votes", "planned_vote_count"),
        migrations.RenameField("study", "final_look", "final_analysis_number"),
        migrations.RenameField("stimulus", "evaluations", "evaluation_count"),
        migrations.RenameField("stimulus", "changed", "changed_coordinate_count"),
        migrations.RenameField("event", "at", "created_at"),
        migrations.RemoveIndex("pair", "least_rated_pairs"),
        migrations.RenameField("pair", "claims", "assignment_count"),
        migrations.RenameField("pair", "lean", "side_imbalance"),
        migrations.RenameField("pair", "lot", "random_order"),
        migrations.AddField("pair", "image_missing", models.BooleanField(db_default=False)),
        migrations.AddIndex(
            "pair",
            models.Index(
                fields=["comparison", "assignment_count", "random_order"],
                condition=Q(state="ready", image_missing=False),
                name="least_rated_pairs",
            ),
        ),
        migrations.AddIndex(
            "pair",
            models.Index(fields=["comparison"], condition=Q(image_missing=True), name="pairs_with_missing_image"),
        ),
        # Last, because PostgreSQL cannot alter a table that has pending trigger events from the same transaction.
        migrations.RunPython(replace_sentinel_with_flag, replace_flag_with_sentinel),
    ]
