import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from dashboard.data_folder import FORMAT_VERSION
from dashboard.models import Installation
from dashboard.system import schema
from runs.errors import TailboardError

pytestmark = pytest.mark.django_db


def test_another_secret_is_refused(settings):
    schema.upgrade()
    settings.INSTANCE_SECRET = "another"

    with pytest.raises(TailboardError, match="secret key is not the one"):
        schema.upgrade()


def test_a_database_of_a_newer_format_is_refused():
    schema.upgrade()
    Installation.objects.update(format_version=FORMAT_VERSION + 1)

    with pytest.raises(TailboardError, match="upgrade Tailboard"):
        schema.upgrade()


def test_a_database_with_a_later_migration_is_refused():
    MigrationRecorder(connection).record_applied("runs", "9999_later")

    with pytest.raises(TailboardError, match=r"runs\.9999_later, from a newer Tailboard"):
        schema.upgrade()


def test_a_service_refuses_a_database_that_is_not_migrated():
    schema.require_current()
    MigrationRecorder(connection).migration_qs.filter(app="dashboard").delete()

    with pytest.raises(TailboardError, match="not migrated"):
        schema.require_current()
