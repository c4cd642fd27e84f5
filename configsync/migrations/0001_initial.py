import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Repo",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("location", models.TextField(unique=True)),
                ("sealed_url", models.BinaryField(default=b"")),
                ("polled_at", models.DateTimeField(null=True)),
                ("fetched_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ConfigFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.TextField(blank=True)),
                ("layers", models.JSONField(default=list)),
                (
                    "live_condition",
                    models.CharField(
                        choices=[
                            ("unread", "Unread"),
                            ("valid", "Valid"),
                            ("invalid", "Invalid"),
                            ("missing", "Missing"),
                            ("unreadable", "Unreadable"),
                        ],
                        default="unread",
                        max_length=10,
                    ),
                ),
                ("live_error", models.TextField(blank=True)),
                ("sealed_live", models.BinaryField(default=b"")),
                ("sealed_launch", models.BinaryField(default=b"")),
                ("sealed_repo", models.BinaryField(default=b"")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("invalid", "Invalid"),
                            ("missing", "Missing"),
                            ("drifted", "Drifted"),
                            ("unknown", "Unknown"),
                            ("in_sync", "In Sync"),
                            ("unwatched", "Unwatched"),
                        ],
                        default="unknown",
                        max_length=10,
                    ),
                ),
                ("verdict", models.JSONField(default=dict)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="configs",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Override",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("value", models.CharField(max_length=64)),
                ("against", models.CharField(blank=True, max_length=64)),
                ("actor", models.CharField(blank=True, max_length=150)),
                ("reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "config",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="overrides",
                        to="configsync.configfile",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "side",
                    models.CharField(choices=[("repo", "Repo"), ("live", "Live")], max_length=4),
                ),
                (
                    "condition",
                    models.CharField(
                        choices=[
                            ("unread", "Unread"),
                            ("valid", "Valid"),
                            ("invalid", "Invalid"),
                            ("missing", "Missing"),
                            ("unreadable", "Unreadable"),
                        ],
                        default="valid",
                        max_length=10,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("sealed", models.BinaryField(default=b"")),
                ("changed_keys", models.JSONField(default=list)),
                ("first", models.BooleanField(default=False)),
                ("taken_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("position", models.JSONField()),
                ("step", models.FloatField(null=True)),
                ("earliest_at", models.DateTimeField(null=True)),
                ("earliest_position", models.JSONField(null=True)),
                ("earliest_step", models.FloatField(null=True)),
                ("placed", models.BooleanField(default=True)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("author", models.TextField(blank=True)),
                ("subject", models.TextField(blank=True)),
                ("committed_at", models.DateTimeField(null=True)),
                (
                    "config",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="snapshots",
                        to="configsync.configfile",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Drift",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("at_least", models.BooleanField(default=False)),
                ("agreed", models.CharField(blank=True, max_length=64)),
                (
                    "mover",
                    models.CharField(
                        choices=[
                            ("repo", "Repo"),
                            ("host", "Host"),
                            ("both", "Both"),
                            ("unknown", "Unknown"),
                        ],
                        default="unknown",
                        max_length=7,
                    ),
                ),
                ("commit", models.JSONField(null=True)),
                ("uncommitted", models.BooleanField(default=False)),
                (
                    "config",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="drifts",
                        to="configsync.configfile",
                    ),
                ),
                (
                    "closed",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="configsync.snapshot",
                    ),
                ),
                (
                    "opened",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="configsync.snapshot",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ref", models.TextField(default="HEAD")),
                ("worktree", models.BooleanField(default=False)),
                ("pinned", models.CharField(blank=True, max_length=64)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("repo_error", models.TextField(blank=True)),
                ("paths", models.JSONField(default=list)),
                ("stamp", models.CharField(blank=True, max_length=64)),
                ("rules_path", models.TextField(blank=True)),
                ("sealed_repo_rules", models.BinaryField(default=b"")),
                ("rules_error", models.TextField(blank=True)),
                ("sealed_browser_rules", models.BinaryField(default=b"")),
                ("use_repo_rules", models.BooleanField(default=True)),
                ("kept_secrets", models.JSONField(default=list)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("invalid", "Invalid"),
                            ("missing", "Missing"),
                            ("drifted", "Drifted"),
                            ("unknown", "Unknown"),
                            ("in_sync", "In Sync"),
                            ("unwatched", "Unwatched"),
                        ],
                        default="unknown",
                        max_length=10,
                    ),
                ),
                ("drifted_keys", models.JSONField(default=list)),
                ("judged_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(null=True)),
                ("step_key", models.TextField(blank=True)),
                ("gap_start", models.DateTimeField(null=True)),
                ("gap_end", models.DateTimeField(null=True)),
                ("gap_position", models.JSONField(null=True)),
                (
                    "repo",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="watches",
                        to="configsync.repo",
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="watch",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="snapshot",
            index=models.Index(
                condition=models.Q(("placed", False)), fields=["config"], name="unplaced"
            ),
        ),
    ]
