import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("hosts", "0002_host_authorities"),
        ("runs", "0003_output_cursor"),
    ]

    operations = [
        migrations.CreateModel(
            name="GpuStatus",
            fields=[
                ("read_at", models.DateTimeField()),
                (
                    "host",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="hosts.host",
                    ),
                ),
                ("problem", models.TextField(blank=True)),
                ("hung_process", models.CharField(blank=True, max_length=50)),
                ("idle_since", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("read_at", models.DateTimeField()),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("cpu_cores", models.FloatField(null=True)),
                ("cpu_limit_cores", models.FloatField(null=True)),
                ("memory_bytes", models.BigIntegerField(null=True)),
                ("container_used_bytes", models.BigIntegerField(null=True)),
                ("container_limit_bytes", models.BigIntegerField(null=True)),
                ("has_memory_limit", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Disk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("read_at", models.DateTimeField()),
                ("folder", models.TextField()),
                ("key", models.TextField()),
                ("total_bytes", models.BigIntegerField()),
                ("free_bytes", models.BigIntegerField()),
                ("growth_bytes_per_second", models.FloatField(null=True)),
                ("reserve_bytes", models.BigIntegerField(default=0)),
                ("growth_at", models.DateTimeField(null=True)),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("since", models.DateTimeField(null=True)),
                ("dollars_per_hour", models.FloatField()),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Gpu",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("index", models.IntegerField()),
                ("name", models.TextField()),
                ("utilization_percent", models.FloatField(null=True)),
                ("memory_used_mib", models.FloatField(null=True)),
                ("memory_total_mib", models.FloatField(null=True)),
                ("temperature_c", models.FloatField(null=True)),
                ("power_w", models.FloatField(null=True)),
                (
                    "host",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
            ],
            options={
                "ordering": ["index"],
                "constraints": [
                    models.UniqueConstraint(fields=("host", "index"), name="one_gpu_an_index")
                ],
            },
        ),
    ]
