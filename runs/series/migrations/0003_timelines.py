import django.db.models.deletion
import django.db.models.functions.comparison
from django.db import migrations, models

# A series need not be a log's now, so its points refer to its head. Every stored point has one.
_OWNED_BY_HEAD = """
ALTER TABLE series_chunk ADD CONSTRAINT series_chunk_head FOREIGN KEY (log_id)
    REFERENCES series_head ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED NOT VALID;
ALTER TABLE series_hotrows ADD CONSTRAINT series_hotrows_head FOREIGN KEY (log_id)
    REFERENCES series_head ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED NOT VALID;
"""
_UNDO = """
ALTER TABLE series_chunk DROP CONSTRAINT series_chunk_head;
ALTER TABLE series_hotrows DROP CONSTRAINT series_hotrows_head;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("hosts", "0002_host_authorities"),
        ("runs", "0003_output_cursor"),
        ("series", "0002_storage"),
        ("tailing", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="chunk",
            name="log",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="tailing.log",
            ),
        ),
        migrations.AlterField(
            model_name="head",
            name="log",
            field=models.OneToOneField(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="head",
                serialize=False,
                to="tailing.log",
            ),
        ),
        migrations.AlterField(
            model_name="hotrows",
            name="log",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="tailing.log",
            ),
        ),
        migrations.CreateModel(
            name="Timeline",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "host",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="head",
            name="timeline",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="head",
                to="series.timeline",
            ),
        ),
        migrations.AddConstraint(
            model_name="timeline",
            constraint=models.UniqueConstraint(
                models.F("host"),
                django.db.models.functions.comparison.Coalesce("run", 0),
                name="one_timeline_for_each",
            ),
        ),
        migrations.RunSQL(_OWNED_BY_HEAD, _UNDO),
    ]
