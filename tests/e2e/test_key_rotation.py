"""`tailboard rotate-key`, whole and killed part of the way."""

import subprocess
import sys

import pytest

from dashboard.data_folder import DataFolder
from tests.stack import external

pytestmark = pytest.mark.e2e

KILLED_AFTER = """
import os, sys
from dashboard.cli.main import main
from dashboard.local import bootstrap

def load_django(load=bootstrap.load_django, name=sys.argv.pop()):
    load()
    from dashboard.system import reencryption
    step = getattr(reencryption, name)
    setattr(reencryption, name, lambda *a, **k: (step(*a, **k), os.kill(os.getpid(), 9)))

bootstrap.load_django = load_django
main()
"""


def rotate_and_die(instance, after):
    """`record` is the last step of the transaction, and `reencrypt` ends with its commit."""
    command = [sys.executable, "-c", KILLED_AFTER, "rotate-key", after]
    assert subprocess.run(command, env=instance.env).returncode == -9


def test_an_embedded_instance_finishes_a_rotation_that_was_killed_after_its_commit(make_instance):
    instance = make_instance(start=False, mail=False)
    folder = DataFolder(instance.data)
    token = instance.cli("token", "owner").stdout.strip()
    old = folder.secret.read_text()

    rotate_and_die(instance, after="reencrypt")
    assert folder.secret.read_text() == old
    instance.start()

    assert folder.secret.read_text() != old and not folder.new_secret.exists()
    assert instance.api.get("/me", headers={"Authorization": f"Bearer {token}"}).is_success
    assert "stop it first" in instance.cli("rotate-key", check=False).stderr


def test_with_an_external_database_the_new_key_is_printed_and_kept_until_it_is_set(
    servers, make_instance
):
    settings = {"TAILBOARD_DATABASE_URL": external.new_database(), "TAILBOARD_SECRET_KEY": "old"}
    instance = make_instance(start=False, mail=False, env=settings)
    saved = DataFolder(instance.data).new_secret

    rotate_and_die(instance, after="record")
    new = instance.cli("rotate-key").stdout

    assert saved.read_text() == new
    assert f"the new key in {saved}" in instance.cli("user", "list", check=False).stderr
    instance.env["TAILBOARD_SECRET_KEY"] = new
    instance.cli("user", "list")
    assert not saved.exists()
