from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0006_project_required")]

    operations = [
        migrations.AddField(
            model_name="group",
            name="waiting",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
    ]
