import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("configsync", "0002_drift_incident_key"),
    ]

    operations = [
        migrations.CreateModel(
            name="PendingRead",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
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
                        max_length=10,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("sealed", models.BinaryField()),
                ("sealed_launch", models.BinaryField()),
                ("confirmed", models.BooleanField()),
                ("seen_at", models.DateTimeField()),
                ("position", models.JSONField()),
                ("earliest_at", models.DateTimeField(null=True)),
                ("earliest_position", models.JSONField(null=True)),
                ("placed", models.BooleanField()),
                ("busy_until", models.DateTimeField(null=True)),
                (
                    "config",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pending_reads",
                        to="configsync.configfile",
                    ),
                ),
            ],
        ),
    ]
