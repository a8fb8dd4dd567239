"""Give each study one criterion, and each scene tags and a list of references. Add vote budgets and public rankings."""

from itertools import batched
from typing import Any

from django.db import migrations, models

BATCH_SIZE = 500


def convert_references_to_lists(apps: Any, schema_editor: Any) -> None:
    scenes = apps.get_model("studies", "Scene").objects.using(schema_editor.connection.alias)
    rows = list(scenes.exclude(reference="").values_list("pk", "reference"))
    for batch in batched(rows, BATCH_SIZE, strict=False):
        scenes.bulk_update([scenes.model(pk=pk, references=[digest]) for pk, digest in batch], ["references"])


def keep_first_references(apps: Any, schema_editor: Any) -> None:
    scenes = apps.get_model("studies", "Scene").objects.using(schema_editor.connection.alias)
    for pk, references in list(scenes.exclude(references=[]).values_list("pk", "references")):
        scenes.filter(pk=pk).update(reference=references[0])


def create_criteria(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    criteria = apps.get_model("studies", "Criterion").objects.using(alias)
    for study_id, definition in apps.get_model("studies", "Study").objects.using(alias).values_list("pk", "definition"):
        text = definition.get("rating", {}).get("question", "")
        criteria.create(study_id=study_id, key="preference", text=text, position=0)


class Migration(migrations.Migration):
    dependencies = [("studies", "0006_condition_source_type")]

    operations = [
        migrations.AddField("study", "budgeted_vote_count", models.IntegerField(null=True)),
        migrations.AddField("study", "possible_pair_count", models.BigIntegerField(null=True)),
        migrations.AddField(
            "study", "leaderboard_key", models.CharField(blank=True, max_length=32, null=True, unique=True)
        ),
        migrations.AddField("condition", "import_counts", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("scene", "references", models.JSONField(blank=True, db_default=[], default=list)),
        migrations.AddField("scene", "tags", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.RunPython(convert_references_to_lists, keep_first_references),
        migrations.RemoveField("scene", "reference"),
        migrations.CreateModel(
            "Criterion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "study",
                    models.ForeignKey("studies.study", models.PROTECT, related_name="criteria", db_index=False),
                ),
                ("key", models.CharField(max_length=50)),
                ("text", models.TextField(blank=True)),
                ("show_prompt", models.BooleanField(default=True)),
                ("is_primary", models.BooleanField(default=True)),
                ("position", models.SmallIntegerField()),
            ],
            options={
                "ordering": ["position"],
                "verbose_name_plural": "criteria",
                "constraints": [
                    models.UniqueConstraint(fields=("study", "key"), name="one_criterion_per_key"),
                    models.UniqueConstraint(fields=("study", "position"), name="one_criterion_per_position"),
                ],
            },
        ),
        migrations.RunPython(create_criteria, migrations.RunPython.noop),
    ]
