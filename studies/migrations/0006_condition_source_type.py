"""Name each condition's stimulus source. Until now, a condition was EvolGAN's exactly if it had a budget."""

from typing import Any

from django.db import migrations, models


def set_evolgan_source_types(apps: Any, schema_editor: Any) -> None:
    conditions = apps.get_model("studies", "Condition").objects.using(schema_editor.connection.alias)
    conditions.filter(budget__isnull=False).update(source_type="evolgan")


class Migration(migrations.Migration):
    dependencies = [("studies", "0005_rename_columns")]

    operations = [
        migrations.AddField(
            "condition", "source_type", models.CharField(max_length=50, default="images"), preserve_default=False
        ),
        migrations.RunPython(set_evolgan_source_types, migrations.RunPython.noop),
    ]
