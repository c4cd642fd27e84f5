from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_session_version")]

    operations = [
        migrations.AddField(
            model_name="grant", name="real_folder", field=models.TextField(blank=True)
        ),
    ]
