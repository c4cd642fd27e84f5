import ast
import base64

import psycopg
import pytest
from cryptography.exceptions import InvalidTag
from django.apps import apps
from django.db import connection, models

from configsync.models import ConfigFile, Snapshot
from dashboard.system import health, reencryption, schema
from runs import crypto
from runs.accounts import links, passwords, second_factor, tokens
from runs.alerts.backends import channels
from runs.errors import TailboardError
from runs.hosts.connections import public_key
from tests.conftest import CHECKOUT
from tests.support.entry_points import user
from tests.support.pushing import PUSHED, Trainer, approved
from tests.support.signing_in import code_of, give_second_factor
from tests.support.steering import GATE, Steered

# The fields that hold bytes and are not encrypted: packed points, and their summaries.
PLAIN_MODELS = {"series.Head", "series.Chunk", "series.HotRows"}


def uncovered(fields):
    covered = reencryption.encrypted_fields()
    return [
        field.name
        for field in fields
        if field not in covered
        and field.model._meta.label not in PLAIN_MODELS
        and (isinstance(field, models.BinaryField) or field.name.startswith(("sealed", "encrypt")))
    ]


def test_every_field_that_could_be_encrypted_is_covered():
    """An encrypted field must be a BinaryField named `sealed…`, or a rotation would lose it."""
    fields = [field for model in apps.get_models() for field in model._meta.local_concrete_fields]

    assert uncovered(fields) == []
    assert len(reencryption.encrypted_fields()) > 20


@pytest.mark.parametrize(
    ("name", "field"), [("api_key", models.BinaryField()), ("sealed_key", models.TextField())]
)
def test_a_field_that_is_not_covered_is_noticed(name, field):
    field.name, field.model = name, Snapshot

    assert uncovered([field]) == [name]


def test_no_key_is_derived_that_a_rotation_would_lose():
    purposes = {
        ast.unparse(call.args[0])
        for package in ("configsync", "dashboard", "runs")
        for path in (CHECKOUT / package).rglob("*.py")
        if "crypto.derive(" in (source := path.read_text())
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "crypto.derive"
    }

    assert purposes == {"'ssh'"}


@pytest.fixture
def rotate(db, settings, monkeypatch):
    # This process's pool has connections of its own.
    monkeypatch.setattr(reencryption, "_require_no_other_connection", lambda: None)
    monkeypatch.setattr(reencryption, "_BATCH_ROWS", 2)
    schema.upgrade()

    def run(**options):
        secret = crypto.next_secret(**options)
        reencryption.reencrypt(secret, save_secret=lambda _: None)
        settings.INSTANCE_SECRET = secret

    return run


def everything_stored():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT t::text FROM {table} t")
            yield from (row for (row,) in cursor.fetchall())


def test_all_that_was_stored_works_after_two_rotations(rotate, tmp_path, monkeypatch, client):
    made, encrypt = [], crypto.encrypt
    with monkeypatch.context() as patch:
        patch.setattr(crypto, "encrypt", lambda plain: made.append(encrypt(plain)) or made[-1])
        trainer = Trainer(tmp_path, output="started\n")
        trainer.say("one", "two", "three")
        channels.add("chat", "json://127.0.0.1:9/hook", actor=user("admin"))
        waiting = trainer.request()
    token, link = tokens.create(user("admin"), "ci"), links.sign_in_link(user("admin"))
    ssh_key, snapshots = public_key(), Snapshot.objects.count()
    client.force_login(user("admin"))

    rotate()
    rotate()

    stored = "".join(everything_stored())
    spellings = [s for one in made for s in (one[:12].hex(), base64.b64encode(one[:12]).decode())]
    assert len(made) > 10 and not any(spelling in stored for spelling in spellings)
    assert public_key() == ssh_key
    assert tokens.user_for(token) == passwords.sign_in_by_link(link.split("/")[-2])
    assert client.get("/account/").status_code == 302
    trainer.look()
    assert Snapshot.objects.count() == snapshots
    assert approved(waiting).has_landed and trainer.text == PUSHED


def test_an_armed_gate_and_a_second_factor_work_after_a_rotation(rotate, tmp_path):
    trainer = Steered(tmp_path, GATE)
    trainer.arm()
    key, recovery = give_second_factor(user("admin"))

    rotate()

    trainer.score(0.9, 0.9, 0.9)
    assert "level: 2" in trainer.text
    assert second_factor.verify(user("admin"), code_of(key, 1)) is False
    assert second_factor.verify(user("admin"), recovery[0]) is True


def test_the_old_key_opens_nothing_and_a_service_that_has_it_is_unhealthy(
    rotate, tmp_path, settings
):
    old, trainer = settings.INSTANCE_SECRET, Trainer(tmp_path)
    # Its own manager leaves a retired config out.
    ConfigFile.objects.update(retired_at=trainer.run.created_at)
    rotate()
    sealed = ConfigFile._base_manager.get().sealed_live
    assert b"max_turns" in crypto.decrypt(sealed)

    settings.INSTANCE_SECRET = old

    with pytest.raises(InvalidTag):
        crypto.decrypt(sealed)
    assert "was rotated" in health.faults()[0]


def test_the_ssh_key_can_be_replaced_too(rotate):
    ssh_key, token = public_key(), tokens.create(user("admin"), "ci")

    rotate(new_ssh_key=True)

    assert public_key() != ssh_key
    assert tokens.user_for(token)


def test_a_damaged_value_is_named_and_nothing_changes(rotate, tmp_path):
    Trainer(tmp_path)
    last = Snapshot.objects.last()
    Snapshot.objects.filter(pk=last.pk).update(sealed=b"damaged")
    before = sorted(everything_stored())

    with pytest.raises(TailboardError, match=f"row {last.pk} in configsync_snapshot is damaged"):
        rotate()

    assert sorted(everything_stored()) == before


def test_another_connection_stops_a_rotation(db, monkeypatch):
    monkeypatch.setattr(reencryption, "_CLOSING_SECONDS", 0)
    saved = []

    with (
        psycopg.connect(**connection.get_connection_params()),
        pytest.raises(TailboardError, match="other connections"),
    ):
        reencryption.reencrypt(crypto.next_secret(), save_secret=saved.append)

    assert saved == []
