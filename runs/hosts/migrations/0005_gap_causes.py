from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("hosts", "0004_host_container"),
    ]

    operations = [
        migrations.AlterField(
            model_name="gap",
            name="cause",
            field=models.CharField(
                choices=[
                    ("tailboard", "Tailboard was asleep or stopped"),
                    ("host", "The host was unreachable"),
                    ("paused", "The host was paused"),
                    ("stopped", "The machine was stopped"),
                    ("new_key", "The host showed a new key"),
                ],
                max_length=10,
            ),
        ),
    ]
