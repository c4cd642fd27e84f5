import pytest
from cryptography.hazmat.primitives import serialization

from runs.hosts import registry
from runs.hosts.connections import connect
from runs.hosts.models import Host
from tests.support.factories import make_run, make_user
from tests.support.polling import poll_once
from tests.support.ssh_home import home  # noqa: F401

pytestmark = pytest.mark.usefixtures("db", "home")


@pytest.fixture
def admin(client):
    client.force_login(make_user("admin"))
    return client


def test_a_new_key_is_saved_only_once_confirmed(admin, sshd):
    form = {"name": "pod", "line": sshd.line}

    asked = admin.post("/add-host/", form)

    assert f'name="trust" value="{sshd.fingerprint}"' in asked.text
    assert not Host.objects.filter(name="pod").exists()
    assert admin.post("/add-host/", {**form, "trust": sshd.fingerprint}).url == "/hosts/pod/"


def test_a_key_that_changes_during_the_confirmation_is_refused(admin, sshd):
    confirmed = sshd.fingerprint
    sshd.rekey()

    page = admin.post("/add-host/", {"name": "pod", "line": sshd.line, "trust": confirmed})

    assert "does not match" in page.text
    assert not Host.objects.filter(name="pod").exists()


def test_an_encrypted_key_brings_up_the_passphrase_field(admin, sshd):
    key = serialization.load_ssh_private_key(sshd.key.read_bytes(), None)
    formats = (serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH)
    lock = serialization.PrivateFormat.OpenSSH.encryption_builder().kdf_rounds(1).build(b"sesame")
    sshd.key.write_bytes(key.private_bytes(*formats, lock))
    form = {"name": "pod", "line": sshd.line, "trust": sshd.fingerprint}
    assert 'name="passphrase"' not in admin.get("/add-host/").text

    assert 'name="passphrase"' in admin.post("/add-host/", form).text
    admin.post("/add-host/", {**form, "passphrase": "sesame"})

    host = Host.objects.get(name="pod")
    assert b"sesame" not in bytes(host.sealed_passphrase)
    with connect(host) as files:
        assert files.stat("/").is_dir


def test_a_viewer_sees_why_a_host_is_down_but_not_its_line(client, sshd):
    host = registry.add("pod", sshd.line, actor=None).host
    sshd.stop()
    poll_once(host)
    client.force_login(make_user("viewer"))

    for path in ("/hosts/", "/hosts/pod/"):
        page = client.get(path).text
        assert "connection refused" in page
        assert str(sshd.key) not in page


def test_the_list_takes_as_many_queries_for_any_number_of_hosts(admin, django_assert_num_queries):
    Host.objects.local()
    for number in range(30):
        make_run(f"run{number}", host=Host.objects.create(name=f"host{number}"))

    with django_assert_num_queries(4):
        admin.get("/hosts/-/table/")
