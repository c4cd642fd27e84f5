"""Adding hosts that have no SFTP, and what fixes a push's target in a container."""

import pytest

from configsync import tasks
from runs.audit.models import AuditEvent
from runs.errors import TailboardError
from runs.hosts import diagnostics, registry
from runs.hosts.connections import open_files
from runs.hosts.models import Host
from tests.support.pushing import LIVE, PUSHED, Trainer, approved, written
from tests.support.ssh_home import needs_ssh

pytestmark = pytest.mark.usefixtures("db")
BY_LABEL = "kubectl exec -l app=trainer"


@pytest.mark.parametrize("system_ssh", [False, pytest.param(True, marks=needs_ssh)])
@pytest.mark.parametrize(("kind", "offer"), [("no-sftp", "no SFTP"), ("terminal", "a terminal")])
def test_the_transport_is_chosen_by_itself(shell_hosts, tmp_path, kind, offer, system_ssh):
    line = shell_hosts.server(kind).line

    checks = diagnostics.of_line(line, system_ssh=system_ssh, write=[str(tmp_path)])

    assert [(each.step, each.result) for each in checks[3:]] == [
        ("Sign-in", "ok"),
        ("Shell", "ok"),
        ("Write", "ok"),
    ]
    assert offer in checks[4].text


def test_a_host_with_no_shell_either_points_to_the_exposed_port(make_sshd, home):
    sshd = make_sshd(f"SetEnv HOME={home}\nForceCommand echo container not found")

    *_, failed = diagnostics.of_line(sshd.line)

    assert (failed.result, failed.cause) == ("failed", "terminal_only")
    assert "container not found" in failed.text and "exposed TCP" in failed.text


def test_a_pod_stays_in_its_cluster_when_the_current_context_changes(shell_hosts):
    host = registry.add("pod", "kubectl exec -it trainer -- bash", actor=None).host
    shell_hosts.containers.use_context("production", "web")

    open_files(host).close()

    assert shell_hosts.containers.calls[-1] == (
        "kubectl exec -i --context lab -n research trainer -- sh"
    )


def test_a_container_that_cannot_be_reached_is_not_added(shell_hosts):
    with pytest.raises(TailboardError, match="NotFound"):
        registry.add("pod", "kubectl exec absent", actor=None)
    with pytest.raises(TailboardError, match="does not use SSH"):
        registry.add("pod", "kubectl exec trainer", trust="SHA256:abc", actor=None)

    assert not Host.objects.exists()
    assert [(each.step, each.cause) for each in diagnostics.of_line("kubectl exec absent")] == [
        ("Container", "no_container")
    ]


def test_a_labels_next_pod_is_followed_and_takes_no_push_that_was_meant_for_the_last(
    shell_hosts, tmp_path
):
    host = registry.add("pod", BY_LABEL, actor=None).host
    trainer = Trainer(tmp_path, host=host, rows=[{"avg_turns": 50}] * 3)
    request = trainer.request()
    shell_hosts.containers.run_pods("replacement")

    # No poll has noticed the replacement yet.
    push = written(approved(request))

    assert (push.state, trainer.text) == ("stale", LIVE)
    assert "container changed" in push.note
    assert AuditEvent.objects.filter(detail__startswith="replacement has restarted").count() == 1
    trainer.train(2, avg_turns=50)
    assert trainer.run.logs.get().rows == 5
    assert (trainer.push().state, trainer.text) == ("written", PUSHED)


def test_a_waiting_push_is_out_of_date_once_the_next_pod_is_seen(shell_hosts, tmp_path):
    host = registry.add("pod", BY_LABEL, actor=None).host
    trainer = Trainer(tmp_path, host=host)
    request = trainer.request()
    shell_hosts.containers.run_pods("replacement")

    trainer.look()
    tasks.check_pushes()

    request.refresh_from_db()
    assert request.state == "stale" and "container changed" in request.note


def test_a_new_connection_to_the_same_container_changes_nothing(shell_hosts):
    host = registry.add("pod", BY_LABEL, actor=None).host
    identity, events = host.identity, AuditEvent.objects.count()

    open_files(host).close()

    assert (Host.objects.get().identity, AuditEvent.objects.count()) == (identity, events)
