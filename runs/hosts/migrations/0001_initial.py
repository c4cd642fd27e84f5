import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Host",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("line", models.TextField(blank=True)),
                ("destination", models.TextField(blank=True)),
                ("key", models.TextField(blank=True)),
                ("jump_keys", models.JSONField(default=dict)),
                ("sealed_passphrase", models.BinaryField(blank=True, default=b"")),
                ("system_ssh", models.BooleanField(default=False)),
                ("interval_seconds", models.FloatField(default=1)),
                (
                    "connection",
                    models.CharField(
                        choices=[
                            ("connecting", "Connecting"),
                            ("connected", "Connected"),
                            ("unreachable", "Unreachable"),
                            ("new_key", "New Key"),
                            ("paused", "Paused"),
                        ],
                        default="connecting",
                        max_length=12,
                    ),
                ),
                ("connection_since", models.DateTimeField(default=django.utils.timezone.now)),
                ("error", models.TextField(blank=True)),
                ("polled_at", models.DateTimeField(null=True)),
                ("attempted_at", models.DateTimeField(null=True)),
                ("watched_since", models.DateTimeField(null=True)),
                ("watcher_errors", models.JSONField(default=dict)),
                ("revision", models.IntegerField(default=0)),
                ("revised_runs", models.JSONField(default=list)),
                ("lease_token", models.UUIDField(null=True, unique=True)),
                ("lease_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("follower", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Gap",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(db_index=True)),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("tailboard", "Tailboard was asleep or stopped"),
                            ("host", "The host was unreachable"),
                            ("paused", "The host was paused"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="gaps",
                        to="hosts.host",
                    ),
                ),
            ],
        ),
    ]
