import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scanning", "0001_initial"), ("runs", "0004_projects")]

    operations = [
        migrations.AddField(
            model_name="watchedfolder",
            name="project",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="runs.project",
            ),
        ),
        migrations.AddField(
            model_name="watchedfolder", name="tags", field=models.JSONField(default=list)
        ),
    ]
