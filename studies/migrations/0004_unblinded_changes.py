from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0003_accounts"),
    ]

    operations = [
        migrations.AddField(
            model_name="study",
            name="outcomes_exposed",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="study",
            name="unblinded_change",
            field=models.CharField(
                blank=True,
                choices=[("exclusion", "Exclusion"), ("withdrawal", "Withdrawal")],
                db_default="",
                max_length=10,
            ),
        ),
    ]
