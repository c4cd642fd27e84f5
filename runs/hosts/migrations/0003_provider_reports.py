from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("hosts", "0002_host_authorities")]

    operations = [
        migrations.AddField(
            model_name="host",
            name="is_key_confirmed",
            field=models.BooleanField(db_default=True, default=True),
        ),
        migrations.AddField(
            model_name="host",
            name="new_fingerprint",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="host",
            name="provider_state",
            field=models.CharField(blank=True, db_default="", default="", max_length=10),
        ),
    ]
