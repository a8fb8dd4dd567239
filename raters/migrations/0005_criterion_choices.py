"""Move each vote's choice to a CriterionChoice of its study's only criterion."""

import django.db.models.deletion
from django.db import migrations, models

CHOICES = [("left", "Left"), ("right", "Right"), ("tie", "Tie")]
# A vote whose study has no criterion violates NOT NULL, so the migration fails rather than drops its choice.
MOVE_CHOICES_SQL = """
    INSERT INTO raters_criterionchoice (vote_id, criterion_id, choice)
    SELECT v.id, c.id, v.choice FROM raters_vote v
    LEFT JOIN raters_trial t ON t.id = v.trial_id
    LEFT JOIN raters_block b ON b.id = t.block_id
    LEFT JOIN raters_rater r ON r.id = b.rater_id
    LEFT JOIN studies_criterion c ON c.study_id = r.study_id AND c.position = 0
    ORDER BY v.id
"""
# The subquery is NULL for a vote with several choices, so the reverse migration fails rather than drops any.
RESTORE_CHOICES_SQL = """
    UPDATE raters_vote SET choice = (
        SELECT CASE WHEN COUNT(*) = 1 THEN MIN(choice) END FROM raters_criterionchoice WHERE vote_id = raters_vote.id
    )
"""


class Migration(migrations.Migration):

    dependencies = [
        ("raters", "0004_rename_fields"),
        ("studies", "0007_criteria_and_tags"),
    ]

    operations = [
        migrations.CreateModel(
            name="CriterionChoice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("choice", models.CharField(choices=CHOICES, max_length=5)),
                ("criterion", models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="studies.criterion")),
                ("vote", models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="choices", to="raters.vote")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("vote", "criterion"), name="one_choice_per_criterion")],
            },
        ),
        migrations.RunSQL(MOVE_CHOICES_SQL, RESTORE_CHOICES_SQL),
        # The reverse migration needs a default to add the column again. It is not part of the database's schema.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("vote", "choice", models.CharField(choices=CHOICES, default="", max_length=5)),
            ],
        ),
        migrations.RemoveField(model_name="vote", name="choice"),
    ]
