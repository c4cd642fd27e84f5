"""A pod behind a real sshd, listed by a mock of RunPod, through its stops and restarts."""

import html
import inspect
import re
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F

from configsync import tasks
from configsync.arming import readiness
from configsync.pushes import approvals
from configsync.pushes.proposals import Intent
from runs.alerts.models import Incident
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts import connections, registry
from runs.hosts.models import Host
from runs.providers import accounts, checks, restarts
from runs.providers.fetching import ProviderError
from runs.providers.models import Machine, ProviderAccount
from runs.remote.files import Files, HostError
from runs.remote.read_only import ReadOnlyCommand
from runs.vitals import prices
from tests.stack.providers import API_KEY, SECRET
from tests.support import alerting
from tests.support.entry_points import user, watch
from tests.support.polling import Poller, exported, json_rows
from tests.support.shell_hosts import start_server
from tests.support.ssh_home import alias


class Pod:
    """It was added with one click, and has a run with three rows."""

    def __init__(self, runpod, sshd, folder, route="direct"):
        self.runpod, self.sshd, self.admin = runpod, sshd, user("admin")
        self.log, self.config = folder / "m.jsonl", folder / "live.yaml"
        self.log.write_bytes(json_rows(range(3)))
        self.config.write_text("lr: 1\n")
        sshd.authorized_keys.write_text(
            f"{sshd.authorized_keys.read_text()}\n{connections.public_key()}\n"
        )
        runpod.start("a", **{route: sshd})
        self.account = accounts.add("runpod", API_KEY, actor=self.admin)
        accounts.add_host(self.account, "a", actor=self.admin)
        self.run = watch("run", self.log, host=self.host, config=str(self.config))
        self.poll()

    @property
    def host(self):
        return Host.objects.get(name="pod-a")

    def poll(self):
        with closing(Poller(self.host)) as poller:
            poller.poll()
            poller.poll()
        return self.host

    def settle(self):
        """The follower notices what has happened, the provider is asked, and it tries again."""
        self.poll()
        checks.check(self.account.pk)
        return self.poll()

    def restart(self, *, new_port=True):
        self.sshd.rekey(new_port=new_port)
        self.runpod.start("a", self.sshd)
        with self.log.open("ab") as log:
            log.write(json_rows(range(3, 6)))

    def opt_in(self):
        accounts.set_read_after_restart(self.account, True, actor=self.admin)

    def steps(self):
        return [row["step"] for row in exported(self.run)]


@pytest.fixture
def pod(db, home, runpod, sshd, tmp_path):
    return Pod(runpod, sshd, tmp_path)


def open_incidents():
    return list(Incident.objects.filter(resolved_at=None).values_list("kind", flat=True))


def test_a_stopped_pod_is_told_from_an_unreachable_one_and_gives_one_alert(pod):
    pod.sshd.stop()
    assert pod.settle().state == "unreachable"
    assert alerting.subjects(seconds=5) == []
    assert open_incidents() == ["unreachable"]

    pod.runpod.stop("a")
    host = pod.settle()

    assert (host.state, prices.current(host)) == ("stopped", 2.5)
    assert alerting.subjects() + alerting.subjects() == ["pod-a: The machine is stopped"]
    assert alerting.subjects(hours=5) == []

    pod.runpod.stop("a", "STARTING")
    pod.settle()
    assert (alerting.subjects(seconds=30), open_incidents()) == ([], ["stopped"])

    pod.sshd.start()
    pod.runpod.start("a", pod.sshd)
    assert pod.settle().state == "connected"
    assert alerting.subjects() + alerting.subjects() == ["Resolved: pod-a: The machine is stopped"]


def test_a_pod_that_starts_after_a_long_stop_has_time_to_answer(pod):
    pod.sshd.stop()
    pod.runpod.stop("a")
    pod.settle()
    alerting.later(seconds=30)
    Host.objects.update(connection_since=F("connection_since") - timedelta(hours=8))

    pod.runpod.start("a", pod.sshd)
    pod.settle()
    alerting.later(seconds=30)
    assert open_incidents() == ["stopped"]

    alerting.later(minutes=3)
    assert open_incidents() == ["unreachable"]


def test_gaps_tell_a_stop_and_a_wait_for_a_new_key_from_an_outage(pod):
    pod.sshd.stop()
    pod.runpod.stop("a")
    pod.settle()
    pod.sshd.start()
    pod.restart()
    restarts.confirm_key(pod.settle(), pod.sshd.fingerprint, actor=pod.admin)

    causes = list(pod.host.gaps.order_by("pk").values_list("cause", flat=True))
    assert (causes[0], causes[-1]) == ("stopped", "new_key")


def test_after_a_restart_one_confirmation_of_the_shown_key_loses_no_row(pod, client):
    pod.restart()
    host = pod.settle()
    alerting.later(seconds=5)
    client.force_login(pod.admin)
    alert = client.get(Incident.objects.get().get_absolute_url()).text

    assert (host.state, pod.steps()) == ("new_key", [0, 1, 2])
    assert host.destination.endswith(f":{pod.sshd.port}")
    assert f'name="fingerprint" value="{pod.sshd.fingerprint}"' in alert

    client.post("/hosts/pod-a/confirm-key/", {"fingerprint": pod.sshd.fingerprint})

    assert (pod.settle().state, pod.steps()) == ("connected", list(range(6)))
    alerting.later(seconds=5)
    assert open_incidents() == []


def test_a_confirmation_counts_only_from_an_admin_and_for_the_key_that_is_there_now(pod):
    with pytest.raises(Conflict, match="no new host key"):
        restarts.confirm_key(pod.host, pod.sshd.fingerprint, actor=pod.admin)
    pod.restart()
    seen = pod.settle().fingerprint_to_confirm
    pod.sshd.rekey()

    with pytest.raises(Forbidden):
        restarts.confirm_key(pod.host, pod.sshd.fingerprint, actor=user("operator"))
    with pytest.raises(TailboardError, match="does not match"):
        restarts.confirm_key(pod.host, seen, actor=pod.admin)
    assert pod.settle().fingerprint_to_confirm == pod.sshd.fingerprint


def test_an_account_that_opts_in_reads_on_while_changes_wait_for_the_confirmation(pod):
    pod.opt_in()
    pod.restart()
    host = pod.settle()
    pod.run.refresh_from_db()
    intent = Intent("override", values={"lr": "2"})
    push = approvals.request(pod.run.configs.get(), intent, actor=pod.admin)
    tasks.write_push(push.pk)
    push.refresh_from_db()
    pod.run.refresh_from_db()

    assert (host.state, pod.steps()) == ("connected", list(range(6)))
    assert (push.state, pod.config.read_text()) == ("approved", "lr: 1\n")
    assert "no admin has confirmed" in push.note
    assert "no admin has confirmed" in readiness.why_not_now(pod.run)
    assert alerting.subjects() + alerting.subjects() == ["pod-a: The host has a new key"]
    with pytest.raises(Conflict, match="--trust"):
        registry.add("pod-a", host.line, actor=pod.admin)

    restarts.confirm_key(pod.host, pod.sshd.fingerprint, actor=pod.admin)
    pod.poll()
    tasks.write_push(push.pk)
    pod.run.refresh_from_db()

    assert pod.config.read_text() == "lr: 2\n"
    assert readiness.why_not_now(pod.run) == ""


def test_a_connection_under_an_unconfirmed_key_refuses_every_change(pod, tmp_path):
    Host.objects.update(is_key_confirmed=False)
    config, new = str(pod.config), str(tmp_path / "new")
    changes = {
        "create": (new, b""),
        "replace": (config, new),
        "remove": (config,),
        "run": (f"touch {new}",),
    }
    reads = r"read|stat|entr|resolve|links|disk|close|_"

    with connections.connect(pod.host) as files:
        for name, arguments in changes.items():
            with pytest.raises(HostError, match="only reads"):
                getattr(files, name)(*arguments)
        assert files.run(ReadOnlyCommand("echo hello")).output == "hello\n"

    assert pod.config.exists() and not (tmp_path / "new").exists()
    # A method that is added to `Files` must be sorted into one or the other.
    methods = [name for name, _ in inspect.getmembers(Files, inspect.isfunction)]
    assert {name for name in methods if not re.match(reads, name)} == set(changes)


def test_opting_in_accepts_no_key_that_a_reported_restart_does_not_explain(pod):
    pod.opt_in()
    pod.sshd.rekey()
    assert pod.settle().state == "new_key"

    pod.runpod.start("a", pod.sshd)
    assert (pod.settle().state, pod.host.is_key_confirmed) == ("connected", False)

    pod.sshd.rekey()
    assert pod.settle().state == "new_key"


def test_another_machine_on_a_stopped_pods_port_is_never_offered(pod):
    pod.opt_in()
    pod.runpod.stop("a")
    pod.sshd.rekey()

    host = pod.settle()
    alerting.later(seconds=10)

    assert (host.state, host.fingerprint_to_confirm) == ("stopped", "")
    assert open_incidents() == ["stopped"]


def test_the_proxy_is_used_only_once_no_direct_address_has_come(pod, make_sshd):
    proxy, before = make_sshd(), pod.host.destination
    pod.sshd.stop()
    pod.runpod.start("a", None, proxy)
    assert pod.settle().destination == before

    alerting.sleep(minutes=4)
    assert pod.settle().destination.endswith(f":{proxy.port}")


def test_a_host_that_was_added_by_its_alias_is_recognised_and_keeps_its_key_file(
    pod, home, make_sshd
):
    other = make_sshd()
    (home / ".ssh" / "config").write_text(alias("mine", other))
    registry.add("pod-a", "mine", actor=pod.admin, trust=other.fingerprint)
    pod.runpod.start("b", other, cost=4)
    pod.settle()
    pod.settle()

    assert dict(Machine.objects.values_list("provider_id", "host__name")) == {
        "a": None,
        "b": "pod-a",
    }
    assert prices.current(pod.host) == 4

    other.rekey(new_port=True)
    pod.runpod.start("b", other)
    restarts.confirm_key(pod.settle(), other.fingerprint, actor=pod.admin)
    assert pod.poll().state == "connected"


def test_a_price_is_followed_and_an_admins_stays_until_the_providers_changes(pod):
    prices.set_price(pod.host, 9, actor=pod.admin)
    assert prices.current(pod.settle()) == 9

    pod.runpod.machines["a"]["cost"] = 1.25
    assert prices.current(pod.settle()) == 1.25


def test_a_failing_provider_is_left_alone_and_its_last_word_expires(pod):
    pod.sshd.stop()
    pod.runpod.stop("a")
    pod.settle()
    alerting.sleep(seconds=10)
    assert checks.due_accounts() == [pod.account.pk]

    pod.runpod.faults = [pod.runpod.rate_limit(120), pod.runpod.error(500, "broken")]
    assert pod.settle().state == "stopped"
    assert checks.due_accounts() == []
    with pytest.raises(ProviderError, match="limits how often"):
        checks.refresh(accounts.get_account("runpod"))

    alerting.sleep(minutes=6)
    assert pod.settle().state == "unreachable"

    alerting.sleep(minutes=1)
    del pod.runpod.machines["a"]
    assert "no longer lists" in pod.settle().trouble
    assert ProviderAccount.objects.get().error == ""


def test_removing_an_account_keeps_its_host_and_its_unconfirmed_key_still_waits(pod):
    pod.opt_in()
    pod.restart(new_port=False)
    pod.settle()

    accounts.remove(pod.account, actor=pod.admin)

    assert (pod.host.provider_state, Machine.objects.count()) == ("", 0)
    assert pod.host.fingerprint_to_confirm == pod.sshd.fingerprint


def test_the_api_and_the_page_keep_keys_and_environments_secret(db, mocks, client):
    def api(method, path="", body=None):
        send = getattr(client, method)
        return send(f"/api/v1/provider-accounts{path}", body, content_type="application/json")

    client.force_login(user("admin"))
    mocks["vast"].start(7, label="<i>\0sweep", actual_status="stopped")
    new = {"provider": "vast", "api_key": f" {API_KEY}\n"}

    assert api("post", "", new | {"api_key": "wrong"}).status_code == 422
    assert api("post", "", new | {"api_key": "é key"}).status_code == 422
    assert [api("post", "", new).status_code for _ in range(2)] == [201, 409]
    assert "named 'vast'" in api("post", "", new).json()["detail"]
    assert api("patch", "/vast", {"api_key": "wrong"}).status_code == 422
    assert api("post", "/vast/refresh").json()["error"] == ""
    assert "is stopped" in api("post", "/vast/hosts", {"machine": "7"}).json()["detail"]
    texts = [api("get").text, api("get", "/vast/machines").text, client.get("/providers/").text]
    assert html.escape("<i> sweep") in texts[-1]
    with connection.cursor() as cursor:
        for table in ("providers_machine", "providers_provideraccount", "audit_auditevent"):
            cursor.execute(f"SELECT string_agg(t::text, '') FROM {table} t")
            texts += cursor.fetchone()
    for secret in (API_KEY, API_KEY.encode().hex(), SECRET):
        assert secret not in "".join(texts)


def test_a_machine_that_refuses_the_key_leads_to_the_form_that_takes_another(
    db, home, runpod, sshd, client
):
    runpod.start("a", sshd)
    client.force_login(user("admin"))
    client.post("/providers/", {"provider": "runpod", "api_key": API_KEY})

    form = client.post("/providers/runpod/add-host/", {"machine": "a"}, follow=True)

    assert f'value="ssh -p {sshd.port} {sshd.user}@127.0.0.1"' in form.text
    assert "name the right key with -i" in form.text
    assert not Host.objects.filter(name="pod-a").exists()


def test_a_pod_with_only_the_terminal_proxy_is_read_and_its_restart_costs_no_click(
    db, home, runpod, children, tmp_path
):
    proxy = start_server(children, tmp_path / "proxy", "terminal")
    try:
        pod = Pod(runpod, proxy, tmp_path, route="proxy")
        runpod.stop("a")
        proxy.stop()
        assert pod.settle().state == "stopped"

        proxy.start()
        runpod.start("a", proxy=proxy)
        pod.log.write_bytes(json_rows(range(6)))
        assert (pod.settle().state, pod.steps()) == ("connected", list(range(6)))
    finally:
        proxy.stop()
