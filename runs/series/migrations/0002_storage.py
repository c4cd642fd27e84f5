from django.db import migrations

# These bytes are compressed already, or short-lived, so Postgres need not try. A hot row stays in
# its page up to the page's size, and a head's update finds room in its own.
_STORAGE = """
ALTER TABLE series_chunk
    ALTER points SET STORAGE EXTERNAL, ALTER fine SET STORAGE EXTERNAL, ALTER coarse SET STORAGE PLAIN;
ALTER TABLE series_hotrows ALTER points SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
ALTER TABLE series_head
    ALTER figures SET STORAGE EXTERNAL, ALTER health SET STORAGE EXTERNAL, ALTER last_x SET STORAGE EXTERNAL,
    ALTER spark SET STORAGE PLAIN, ALTER pace_marks SET STORAGE PLAIN, SET (fillfactor = 50, toast_tuple_target = 4080);
"""


class Migration(migrations.Migration):
    dependencies = [("series", "0001_initial")]

    operations = [migrations.RunSQL(_STORAGE, migrations.RunSQL.noop)]
