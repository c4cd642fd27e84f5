from django.db import migrations

# Where a head's wanted metric is not its run's, the overview chooses the main metric again.
_CHOOSE_AGAIN = "UPDATE series_head SET wanted_metric = spark_metric WHERE wanted_metric = ''"


class Migration(migrations.Migration):
    dependencies = [("series", "0003_timelines")]

    operations = [migrations.RunSQL(_CHOOSE_AGAIN, migrations.RunSQL.noop)]
