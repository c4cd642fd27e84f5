import django.db.models.deletion
from django.db import migrations, models
from django.db.models.functions import Upper


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_output_cursor")]

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("repo_name", models.TextField(null=True, unique=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(Upper("name"), name="one_project_a_name")]
            },
        ),
        migrations.AddField(
            model_name="run",
            name="project",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="runs",
                to="runs.project",
            ),
        ),
    ]
