from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("configsync", "0008_cached_values"),
    ]

    operations = [
        migrations.AddField(
            model_name="watch",
            name="operator_alerts",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
