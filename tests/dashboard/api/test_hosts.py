import pytest

from runs.accounts import tokens
from runs.hosts.models import Host
from tests.support.factories import make_run, make_user
from tests.support.polling import poll_once
from tests.support.ssh_home import home  # noqa: F401

pytestmark = pytest.mark.usefixtures("db", "home")


@pytest.fixture
def call(client):
    token = tokens.create(make_user("admin"), "test")

    def send(method, path, **body):
        options = {"content_type": "application/json"} if method != "get" else {}
        headers = {"Authorization": f"Bearer {token}"}
        return getattr(client, method)(f"/api/v1{path}", body, headers=headers, **options)

    return send


def test_a_host_is_added_changed_and_removed(call, sshd):
    added = call("post", "/hosts", name="pod", line=sshd.line, interval_seconds=5)
    assert added.status_code == 201
    assert added.json()["host"]["fingerprint"] == sshd.fingerprint
    poll_once(Host.objects.get(name="pod"))
    assert call("get", "/hosts/pod").json()["connection"] == "connected"

    assert call("post", "/hosts/pod/pause").json()["connection"] == "paused"
    assert call("post", "/hosts/pod/resume").json()["connection"] == "connecting"
    assert call("get", "/hosts/pod/gaps").json()["items"][0]["cause"] == "paused"
    assert call("patch", "/hosts/pod", interval_seconds=9).json()["interval_seconds"] == 9

    assert call("delete", "/hosts/pod").status_code == 204
    assert [host["name"] for host in call("get", "/hosts").json()["items"]] == ["local"]


def test_a_changed_key_is_a_conflict_until_it_is_named(call, sshd):
    call("post", "/hosts", name="pod", line=sshd.line)
    sshd.rekey()

    offer = call("post", "/ssh/scan", name="pod", line=sshd.line).json()

    assert (offer["standing"], offer["fingerprint"]) == ("changed", sshd.fingerprint)
    assert call("post", "/hosts", name="pod", line=sshd.line).status_code == 409
    trusted = call("post", "/hosts", name="pod", line=sshd.line, trust=offer["fingerprint"])
    assert trusted.status_code == 200


@pytest.mark.parametrize(("activity", "result"), [("active", "failed"), ("waiting", "warning")])
def test_the_connection_test_tries_the_files_of_the_hosts_runs(call, tmp_path, activity, result):
    make_run(logs=[tmp_path / "absent"], activity=activity)

    (check,) = call("post", "/hosts/local/test").json()

    assert (check["result"], check["cause"]) == (result, "missing")
    assert f"{tmp_path}/absent" in check["text"]


@pytest.mark.parametrize("line", ["ssh -o ProxyCommand=true pod", "nul\0", "half\ud800", ""])
def test_a_line_that_cannot_be_used_is_refused(call, line):
    assert call("post", "/hosts", name="pod", line=line).status_code == 422
    assert call("post", "/ssh/test", line=line).status_code == 422
