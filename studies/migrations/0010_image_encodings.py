"""Record the encoding in which each study's images are served. Those of existing studies are stored as PNG."""

from django.db import migrations, models

ENCODINGS = [("webp", "WEBP"), ("png", "PNG"), ("jpg", "JPEG")]


class Migration(migrations.Migration):
    dependencies = [("studies", "0009_default_reservation")]

    operations = [
        migrations.AddField(
            model_name="study",
            name="image_encoding",
            field=models.CharField(choices=ENCODINGS, default="png", max_length=4),
        ),
        migrations.AlterField(
            model_name="study",
            name="image_encoding",
            field=models.CharField(choices=ENCODINGS, default="webp", max_length=4),
        ),
        migrations.AddField(
            model_name="scene",
            name="jpeg_signature",
            field=models.CharField(blank=True, db_default="", max_length=16),
        ),
    ]
