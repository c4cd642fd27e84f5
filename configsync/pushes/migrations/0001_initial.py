import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("configsync", "0001_initial"),
        ("hosts", "0001_initial"),
        ("runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Policy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("second_person", models.BooleanField(default=False)),
                ("pid_file", models.TextField(blank=True)),
                (
                    "signal",
                    models.CharField(
                        choices=[("HUP", "SIGHUP"), ("USR1", "SIGUSR1"), ("USR2", "SIGUSR2")],
                        default="HUP",
                        max_length=4,
                    ),
                ),
                ("sealed_command", models.BinaryField(default=b"")),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="push_policy",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Push",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.TextField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("repo", "The repo's values"),
                            ("file", "The whole repo file"),
                            ("restore", "Restore from the last snapshot"),
                            ("override", "A deliberate override"),
                            ("rollback", "Rollback"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("requested", "Requested"),
                            ("approved", "Approved"),
                            ("writing", "Writing"),
                            ("written", "Written"),
                            ("confirmed", "Confirmed"),
                            ("contradicted", "Contradicted"),
                            ("awaiting_restart", "Awaiting restart"),
                            ("unconfirmed", "Unconfirmed"),
                            ("rejected", "Rejected"),
                            ("cancelled", "Cancelled"),
                            ("expired", "Expired"),
                            ("stale", "Stale"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="requested",
                        max_length=16,
                    ),
                ),
                ("note", models.TextField(blank=True)),
                ("sealed_intent", models.BinaryField()),
                ("terms", models.JSONField()),
                ("digest", models.CharField(max_length=64)),
                ("changes", models.JSONField()),
                ("lines", models.JSONField()),
                ("warnings", models.JSONField()),
                ("masked_keys", models.JSONField(default=list)),
                ("withheld", models.BooleanField(default=False)),
                ("reload_step", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("requested_at", models.DateTimeField(auto_now_add=True)),
                ("approved_at", models.DateTimeField(null=True)),
                ("target", models.TextField(blank=True)),
                ("temporary", models.TextField(blank=True)),
                ("outcome", models.CharField(blank=True, max_length=64)),
                ("recovering", models.BooleanField(default=False)),
                ("busy_until", models.DateTimeField(null=True)),
                ("written_at", models.DateTimeField(null=True)),
                (
                    "reload",
                    models.CharField(
                        choices=[
                            ("none", "None"),
                            ("due", "Due"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="none",
                        max_length=7,
                    ),
                ),
                ("reload_output", models.TextField(blank=True)),
                ("verdicts", models.JSONField(default=dict)),
                ("closed", models.BooleanField(default=False)),
                (
                    "approved_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "based_on",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="configsync.snapshot",
                    ),
                ),
                (
                    "config",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to="configsync.configfile",
                    ),
                ),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
                (
                    "requested_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "rolls_back",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="rollbacks",
                        to="pushes.push",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pushes",
                        to="runs.run",
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="configsync.snapshot",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "writing")),
                        fields=("host", "target"),
                        name="one_writer_a_file",
                    )
                ],
            },
        ),
    ]
