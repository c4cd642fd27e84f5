import json
import stat
import subprocess
import sys

import psycopg
import pytest

from dashboard.data_folder import DataFolder
from tests.conftest import CHECKOUT
from tests.stack import external
from tests.stored import contents

pytestmark = pytest.mark.e2e

STORED = CHECKOUT / "tests" / "stored"


def on_external_postgres(make_instance, **settings):
    settings = {"TAILBOARD_DATABASE_URL": external.new_database(), **settings}
    return make_instance(start=False, mail=False, env=settings)


def test_a_running_embedded_instance_restores_to_external_postgres(
    servers, make_instance, tmp_path
):
    original = make_instance()
    contents.fill(original, tmp_path)
    before = contents.read(original)
    said = original.cli("backup", tmp_path / "backup").stderr
    assert "secret key" in said
    assert stat.S_IMODE((tmp_path / "backup").stat().st_mode) == 0o600
    assert (
        "already Tailboard data" in original.cli("restore", tmp_path / "backup", check=False).stderr
    )
    original.stop()

    restored = on_external_postgres(make_instance, TAILBOARD_SECRET_KEY="another key")
    assert "not the key" in restored.cli("restore", tmp_path / "backup", check=False).stderr
    restored.env["TAILBOARD_SECRET_KEY"] = DataFolder(original.data).secret.read_text().strip()
    restored.cli("restore", tmp_path / "backup")
    restored.start()

    assert contents.read(restored) == before
    assert before["export"].count("\n") == 1161
    old_token = {"Authorization": f"Bearer {original.token('operator')}"}
    assert restored.api.get("/me", headers=old_token).json()["name"] == "operator"
    # New rows get ids of their own.
    restored.token("viewer")


@pytest.mark.parametrize("backup", sorted(STORED.glob("*.backup")), ids=lambda path: path.stem)
def test_the_database_of_every_release_opens_whole(backup, make_instance):
    expected = json.loads(backup.with_suffix(".json").read_text())
    instance = make_instance(start=False)

    instance.cli("restore", backup)
    instance.start()

    assert contents.without_additions(contents.read(instance), expected) == expected


def test_a_backup_of_older_migrations_is_migrated_as_it_is_restored(
    servers, make_instance, tmp_path
):
    old = on_external_postgres(make_instance, TAILBOARD_SECRET_KEY="a key")
    old.cli("user", "add", "viewer")
    for target in (["audit", "0001"], ["sessions", "zero"]):
        undo = [sys.executable, CHECKOUT / "manage.py", "migrate", "--skip-checks", *target]
        subprocess.run(undo, env=old.env, check=True)
    old.cli("backup", tmp_path / "backup")

    new = on_external_postgres(make_instance)
    assert "Set TAILBOARD_SECRET_KEY" in new.cli("restore", tmp_path / "backup").stderr

    with psycopg.connect(new.env["TAILBOARD_DATABASE_URL"]) as database:
        assert database.execute("SELECT name FROM accounts_user").fetchall() == [("viewer",)]
        assert database.execute("SELECT * FROM django_session").fetchall() == []
        with pytest.raises(psycopg.errors.RaiseException, match="cannot be changed"):
            database.execute("DELETE FROM audit_auditevent")
