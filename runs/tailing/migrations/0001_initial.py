import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Log",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.TextField()),
                ("closed", models.BooleanField(default=False)),
                ("format", models.CharField(blank=True, max_length=20)),
                ("format_chosen", models.BooleanField(default=False)),
                ("line_pattern", models.TextField(blank=True)),
                ("step_key", models.TextField(blank=True)),
                ("step_chosen", models.BooleanField(default=False)),
                ("epoch_key", models.TextField(blank=True)),
                ("time_key", models.TextField(blank=True)),
                ("time_scale", models.FloatField(default=1.0)),
                ("cursor", models.JSONField(default=dict)),
                ("version", models.BigIntegerField(default=0)),
                ("backfill_path", models.TextField(blank=True)),
                ("backfill_until", models.DateTimeField(null=True)),
                ("rows", models.BigIntegerField(default=0)),
                ("bad_rows", models.BigIntegerField(default=0)),
                ("bad_values", models.BigIntegerField(default=0)),
                ("size_bytes", models.BigIntegerField(default=0)),
                ("read_bytes", models.BigIntegerField(default=0)),
                ("caught_up", models.BooleanField(default=False)),
                ("modified_at", models.DateTimeField(null=True)),
                ("last_row_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="logs",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="BadLine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("line", models.BigIntegerField()),
                ("row", models.BigIntegerField()),
                ("reason", models.TextField()),
                ("values", models.BigIntegerField(default=0)),
                ("seen_at", models.DateTimeField(auto_now_add=True)),
                (
                    "log",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bad_lines",
                        to="tailing.log",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("first_row", models.BigIntegerField()),
                ("cause", models.CharField(blank=True, max_length=10)),
                ("started_at", models.DateTimeField(auto_now_add=True)),
                (
                    "log",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="segments",
                        to="tailing.log",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
    ]
