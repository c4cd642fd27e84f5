import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import runs.alerts.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("hosts", "0001_initial"),
        ("runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Channel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("sealed_url", models.BinaryField()),
                ("masked_url", models.TextField()),
                ("muted_kinds", models.JSONField(default=list)),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("error_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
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
                        ],
                        max_length=20,
                    ),
                ),
                ("key", models.TextField(blank=True)),
                ("cause", models.CharField(db_index=True, max_length=64)),
                ("title", models.TextField()),
                ("lines", models.JSONField(default=list)),
                ("link", models.TextField(blank=True)),
                ("since", models.DateTimeField()),
                ("since_step", models.FloatField(null=True)),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("repeats", models.IntegerField(default=0)),
                ("told_titles", models.JSONField(default=list)),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("acknowledged_by", models.CharField(blank=True, max_length=150)),
                ("silenced_until", models.DateTimeField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("note", models.TextField(blank=True)),
                (
                    "host",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="incidents",
                        to="hosts.host",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="incidents",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Preference",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("all", "All runs"),
                            ("own", "My runs, and those I follow"),
                            ("none", "Only the runs I follow"),
                        ],
                        max_length=4,
                    ),
                ),
                ("muted_kinds", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Pulse",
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
                ("heartbeat_digest", models.CharField(blank=True, max_length=64)),
                ("heartbeat_at", models.DateTimeField(null=True)),
                ("slurm_state", models.CharField(blank=True, max_length=40)),
                ("slurm_changed_at", models.DateTimeField(null=True)),
                ("rows", models.BigIntegerField(default=0)),
                ("alive_at", models.DateTimeField(null=True)),
                ("pauses", models.IntegerField(default=0)),
                ("longest_pause_seconds", models.FloatField(default=0)),
                ("finished_files", models.TextField(blank=True)),
                ("reopened_at", models.DateTimeField(null=True)),
                ("non_finite", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Setup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_email_url", models.BinaryField(null=True)),
                ("mail_sent_at", models.DateTimeField(null=True)),
                ("mail_error", models.TextField(blank=True)),
                ("reminder_hours", models.FloatField(default=4)),
                ("awake_at", models.DateTimeField(null=True)),
                ("away_from", models.DateTimeField(null=True)),
                ("away_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Silence",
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
                ("until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "incident",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="alerts.incident",
                    ),
                ),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("opened", "Opened"),
                            ("changed", "Changed"),
                            ("reminder", "Reminder"),
                            ("resolved", "Resolved"),
                        ],
                        max_length=10,
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True)),
                ("held", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("subject", models.TextField()),
                ("sections", models.JSONField()),
                ("sealed_link", models.BinaryField(null=True)),
                (
                    "message_id",
                    models.CharField(default=runs.alerts.models._new_message_id, max_length=100),
                ),
                ("references", models.JSONField(default=list)),
                ("thread", models.TextField(blank=True)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("try_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="alerts.channel",
                    ),
                ),
                (
                    "incidents",
                    models.ManyToManyField(related_name="messages", to="alerts.incident"),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RunChoice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("follow", models.BooleanField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="run_choices",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="incident",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resolved_at", None)),
                fields=("cause",),
                name="one_open_incident_a_cause",
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("sent_at", None)), fields=["try_at"], name="unsent"
            ),
        ),
        migrations.AddConstraint(
            model_name="runchoice",
            constraint=models.UniqueConstraint(
                models.F("user"), models.F("run"), name="one_choice_a_run"
            ),
        ),
    ]
