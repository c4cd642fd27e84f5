from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("configsync", "0006_repo_on_host"),
    ]

    operations = [
        migrations.AddField(
            model_name="configfile",
            name="allows_comments",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
