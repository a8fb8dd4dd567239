from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('raters', '0003_replay_exclusions'),
        # That migration reads Rater.exclusion.
        ('studies', '0005_rename_columns'),
    ]

    operations = [
        # RenameField does not update the field names in a constraint.
        migrations.RemoveConstraint(model_name='rater', name='one_rater_per_ticket'),
        migrations.RenameField(model_name='rater', old_name='ticket', new_name='enrolment_key'),
        migrations.AddConstraint(
            model_name='rater',
            constraint=models.UniqueConstraint(fields=('study', 'enrolment_key'), name='one_rater_per_enrolment_key'),
        ),
        migrations.RenameField(model_name='rater', old_name='exclusion', new_name='exclusion_reason'),
        migrations.RenameField(model_name='rater', old_name='code', new_name='completion_code'),
        migrations.RenameField(model_name='block', old_name='layout', new_name='trial_kinds'),
        migrations.RenameField(model_name='block', old_name='unplanned', new_name='unassigned_count'),
        migrations.RenameField(model_name='withdrawal', old_name='votes', new_name='vote_count'),
        migrations.RenameField(model_name='withdrawal', old_name='at', new_name='created_at'),
        migrations.AlterField(
            model_name='block',
            name='state',
            field=models.CharField(choices=[('live', 'Live'), ('lapsed', 'Expired'), ('done', 'Done')], default='live', max_length=10),
        ),
    ]
