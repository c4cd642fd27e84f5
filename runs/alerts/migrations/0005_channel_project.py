import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("alerts", "0004_unfixed_incidents"), ("runs", "0004_projects")]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="project",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="channels",
                to="runs.project",
            ),
        )
    ]
