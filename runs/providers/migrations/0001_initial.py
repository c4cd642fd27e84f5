import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("hosts", "0003_provider_reports"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProviderAccount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=50, unique=True)),
                (
                    "provider",
                    models.CharField(
                        choices=[("runpod", "RunPod"), ("vast", "Vast.ai")], max_length=10
                    ),
                ),
                ("sealed_api_key", models.BinaryField()),
                ("read_after_restart", models.BooleanField(default=False)),
                ("listed_at", models.DateTimeField()),
                ("error", models.TextField(blank=True)),
                ("busy_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Machine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("provider_id", models.TextField()),
                ("name", models.TextField(blank=True)),
                ("state", models.CharField(max_length=10)),
                ("gpus", models.TextField(blank=True)),
                ("dollars_per_hour", models.FloatField(null=True)),
                ("direct", models.TextField(blank=True)),
                ("proxy", models.TextField(blank=True)),
                ("started", models.TextField(blank=True)),
                ("restarted_at", models.DateTimeField(null=True)),
                ("host_destination", models.TextField(blank=True)),
                (
                    "host",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="machine",
                        to="hosts.host",
                    ),
                ),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="machines",
                        to="providers.provideraccount",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("account"), models.F("provider_id"), name="one_machine_an_id"
                    )
                ],
            },
        ),
    ]
