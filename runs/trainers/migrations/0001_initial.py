import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0003_output_cursor"),
    ]

    operations = [
        migrations.CreateModel(
            name="Search",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("tied_processes", models.JSONField(default=list)),
                ("tied_jobs", models.JSONField(default=list)),
                ("checked", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Trainer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "link",
                    models.CharField(
                        choices=[
                            ("chosen", "the run was added for this trainer"),
                            ("pattern", "it matches the run's process pattern"),
                            ("open_log", "it has the run's log open for writing"),
                            ("output", "it prints to the run's output file"),
                            ("command", "its command line names the run's files"),
                            ("folder", "it works in the folder that holds the run's log"),
                            (
                                "unseen",
                                "the run's own files show its ending, although it was never seen running",
                            ),
                        ],
                        max_length=10,
                    ),
                ),
                ("pid", models.IntegerField(null=True)),
                ("start_ticks", models.BigIntegerField(null=True)),
                ("boot", models.CharField(blank=True, max_length=80)),
                ("slurm_job", models.CharField(blank=True, max_length=40)),
                ("started_at", models.DateTimeField()),
                ("position", models.JSONField(default=dict)),
                ("output_line", models.BigIntegerField(default=0)),
                ("sealed_arguments", models.BinaryField(null=True)),
                ("sealed_script_arguments", models.BinaryField(null=True)),
                ("folder", models.TextField(blank=True)),
                ("output_path", models.TextField(blank=True)),
                ("error_path", models.TextField(blank=True)),
                ("other_configs", models.JSONField(default=list)),
                ("is_stopped", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("crashed", "Crashed"),
                            ("ended", "Ended"),
                            ("unknown", "Unknown"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("seen_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("host_evidence", models.JSONField(default=dict)),
                ("last_step", models.FloatField(null=True)),
                ("summary", models.TextField(blank=True)),
                ("sealed_cause", models.BinaryField(null=True)),
                ("sealed_last_lines", models.BinaryField(null=True)),
                ("announced_at", models.DateTimeField(null=True)),
                ("superseded_at", models.DateTimeField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trainers",
                        to="runs.run",
                    ),
                ),
            ],
        ),
    ]
