from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("generation", "0008_metric_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="stagedbatch",
            name="study_slug",
            field=models.CharField(blank=True, default="", max_length=50),
        ),
        migrations.AddField(
            model_name="trainedscorer",
            name="rater_pseudonyms",
            field=models.JSONField(default=list),
        ),
    ]
