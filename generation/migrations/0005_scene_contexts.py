"""Convert each stored scene context of an upload from [caption, reference] to [caption, references, tags]."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import migrations


def upgrade_context(caption: str, reference: str) -> list[Any]:
    return [caption, [reference] if reference else [], {}]


def downgrade_context(caption: str, references: list[str], tags: dict[str, str]) -> list[Any]:
    return [caption, references[0] if references else ""]


def convert_contexts(convert: Callable[..., list[Any]], apps: Any, schema_editor: Any) -> None:
    uploads = apps.get_model("generation", "Upload").objects.using(schema_editor.connection.alias)
    # One at a time, because an image set may be large.
    for upload_id in list(uploads.filter(image_set__isnull=False).values_list("pk", flat=True)):
        upload = uploads.get(pk=upload_id)
        upload.image_set["contexts"] = {key: convert(*values) for key, values in upload.image_set["contexts"].items()}
        upload.save(update_fields=["image_set"])


class Migration(migrations.Migration):
    dependencies = [("generation", "0004_standard_names")]

    operations = [
        migrations.RunPython(partial(convert_contexts, upgrade_context), partial(convert_contexts, downgrade_context))
    ]
