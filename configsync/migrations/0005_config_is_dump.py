from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("configsync", "0004_config_retired_at"),
    ]

    operations = [
        migrations.AddField(
            model_name="configfile",
            name="is_dump",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
