import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0003_output_cursor"),
    ]

    operations = [
        migrations.CreateModel(
            name="CheckpointFolder",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="checkpoint_folder",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("path", models.TextField()),
                ("granted_folder", models.TextField(blank=True)),
            ],
        ),
    ]
