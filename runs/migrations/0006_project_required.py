import django.db.models.deletion
from django.db import migrations

import runs.models


class Migration(migrations.Migration):
    dependencies = [("runs", "0005_projects_of_runs")]

    operations = [
        migrations.AlterField(
            model_name="run",
            name="project",
            field=runs.models.ProjectField(
                on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="runs.project"
            ),
        )
    ]
