from django.db import migrations

_FUNCTION = """
    CREATE OR REPLACE FUNCTION audit_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        {}
        RAISE EXCEPTION 'Audit events cannot be changed or deleted.';
    END $$;
"""
_ALLOW_RETENTION = """
        IF TG_OP = 'DELETE' AND OLD.at < now() - interval '90 days'
            AND current_setting('tailboard.retention', true) = 'on' THEN
            RETURN OLD;
        END IF;
"""


class Migration(migrations.Migration):
    dependencies = [("audit", "0003_masked_detail")]

    operations = [migrations.RunSQL(_FUNCTION.format(_ALLOW_RETENTION), _FUNCTION.format(""))]
