from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0005_channel_project"),
    ]

    operations = [
        migrations.AlterField(
            model_name="incident",
            name="kind",
            field=models.CharField(
                choices=[
                    ("drift", "Drift"),
                    ("invalid_config", "Invalid config"),
                    ("evidence", "Contradicting evidence"),
                    ("rule", "Alert rule"),
                    ("process", "Wrong or second trainer"),
                    ("push", "Push without effect"),
                    ("unreachable", "Unreachable host"),
                    ("new_key", "New host key"),
                    ("stalled", "Stalled run"),
                    ("non_finite", "NaN or infinity"),
                    ("disk", "Nearly full disk"),
                    ("crashed", "Crashed trainer"),
                    ("ended", "Trainer ended"),
                    ("idle_host", "Idle GPUs"),
                    ("stopped", "Stopped machine"),
                ],
                max_length=20,
            ),
        ),
    ]
