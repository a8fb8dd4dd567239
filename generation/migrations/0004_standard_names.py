"""Rename models and columns. No stored value changes."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("generation", "0003_tuning")]

    operations = [
        migrations.RenameField("dataset", "generator", "generator_source"),
        migrations.RenameField("dataset", "realism", "realism_key"),
        migrations.RenameField("dataset", "classes", "class_count"),
        migrations.RenameModel("Showcase", "DatasetSamples"),
        migrations.RenameField("datasetsamples", "samples", "sample_keys"),
        migrations.RemoveConstraint("rate", "one_rate_per_objective"),
        migrations.RenameModel("Rate", "SearchThroughput"),
        migrations.RenameField("searchthroughput", "evaluations", "evaluation_count"),
        migrations.AddConstraint(
            "searchthroughput",
            models.UniqueConstraint(fields=("dataset", "scorer"), name="one_throughput_per_objective"),
        ),
        migrations.RenameField("diversity", "pictures", "image_count"),
        migrations.RenameField("diversity", "in_study", "study_image_count"),
        migrations.RenameField("diversity", "se", "standard_error"),
        # RenameField does not update the field names of an index.
        migrations.RemoveIndex("job", "job_queue"),
        migrations.RenameField("job", "rank", "priority"),
        migrations.RenameField("job", "errors", "error_count"),
        migrations.RenameField("job", "lapses", "interruption_count"),
        migrations.AddIndex("job", models.Index(fields=["state", "priority", "id"], name="job_queue")),
        migrations.AlterField(
            "job",
            "kind",
            models.CharField(
                choices=[
                    ("stimuli", "Stimuli"),
                    ("diversity", "Diversity"),
                    ("preview", "Preview"),
                    ("upload", "Upload"),
                    ("dataset", "Dataset"),
                    ("training", "Training"),
                    ("tuning", "Tuning"),
                    ("erasure", "Image Deletion"),
                ],
                max_length=20,
            ),
        ),
        migrations.RenameField("training", "archive", "archive_key"),
        migrations.RenameField("training", "photos", "photos_key"),
        migrations.RenameField("training", "state", "state_key"),
        migrations.RenameField("training", "generator", "generator_key"),
        migrations.RenameField("upload", "archive", "archive_key"),
        migrations.RenameField("upload", "folders", "directories"),
        migrations.RenameField("upload", "reading", "import_options"),
        migrations.RenameField("upload", "album", "image_set"),
        migrations.RenameField("tuning", "order", "config"),
        migrations.RenameField("tuning", "upload", "upload_key"),
        migrations.RenameField("tuning", "photos", "photos_key"),
        migrations.RenameField("tuning", "waiting", "pending_count"),
        migrations.RemoveConstraint("tuningtrial", "one_fitness_per_trial"),
        migrations.RenameModel("TuningTrial", "CandidateResult"),
        migrations.AlterField(
            "candidateresult",
            "tuning",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="candidate_results", to="generation.tuning"
            ),
        ),
        migrations.AddConstraint(
            "candidateresult", models.UniqueConstraint(fields=("tuning", "key"), name="one_result_per_candidate_run")
        ),
    ]
