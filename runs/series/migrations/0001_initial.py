import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tailing", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Head",
            fields=[
                (
                    "log",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="head",
                        serialize=False,
                        to="tailing.log",
                    ),
                ),
                (
                    "names",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("rows", models.BigIntegerField(default=0)),
                ("sealed_rows", models.BigIntegerField(default=0)),
                ("hot_bytes", models.BigIntegerField(default=0)),
                ("appended_at", models.DateTimeField(null=True)),
                ("revision", models.BigIntegerField(default=0)),
                ("x", models.FloatField(default=0)),
                ("step", models.FloatField(null=True)),
                ("epoch", models.FloatField(null=True)),
                ("offsets", models.BinaryField(default=b"")),
                ("last_x", models.BinaryField(default=b"")),
                ("first_x", models.FloatField(null=True)),
                ("resumes", models.BigIntegerField(default=0)),
                ("restart_row", models.BigIntegerField(null=True)),
                ("figures", models.BinaryField(default=b"")),
                ("health", models.BinaryField(default=b"")),
                ("turned_non_finite", models.BooleanField(default=False)),
                ("wanted_metric", models.TextField(blank=True)),
                ("spark_metric", models.TextField(blank=True)),
                ("spark", models.BinaryField(default=b"")),
                ("pace_marks", models.BinaryField(default=b"")),
                ("budget_marks", models.BinaryField(default=b"")),
            ],
        ),
        migrations.CreateModel(
            name="Chunk",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "log",
                        "column",
                        "first_row",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("first_row", models.BigIntegerField()),
                ("last_row", models.BigIntegerField()),
                ("first_x", models.FloatField()),
                ("last_x", models.FloatField()),
                ("max_x", models.FloatField()),
                ("resumed_to", models.FloatField()),
                ("column", models.IntegerField()),
                ("size", models.IntegerField()),
                ("coarse", models.BinaryField()),
                ("fine", models.BinaryField()),
                ("points", models.BinaryField()),
                (
                    "log",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tailing.log",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HotRows",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "log",
                        "last_row",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("last_row", models.BigIntegerField()),
                ("points", models.BinaryField()),
                (
                    "log",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tailing.log",
                    ),
                ),
            ],
        ),
    ]
