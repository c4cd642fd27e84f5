import pytest

from runs import editing
from runs.attaching import attach
from runs.audit.models import AuditEvent
from runs.discovery import folders
from runs.errors import Conflict, Forbidden, TailboardError
from runs.groups import service
from runs.hosts import grants
from runs.hosts.models import Host
from runs.models import Run
from runs.remote.local import LocalFiles
from runs.spec import WatchSpec
from tests.support.factories import make_user
from tests.support.polling import poll_once

pytestmark = pytest.mark.django_db(transaction=True)
ROWS = '{"step": 1, "loss": 2.5}\n{"step": 2, "loss": 1.5}\n'


@pytest.fixture
def admin():
    return make_user("admin")


def write(path, text=ROWS):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def watch(actor, *logs, name="run", **fields):
    return attach(name, Host.objects.local(), WatchSpec([*map(str, logs)], **fields), actor=actor)


def test_a_log_that_does_not_exist_is_waited_for_and_the_nearest_name_offered(admin, tmp_path):
    write(tmp_path / "losses.jsonl")

    attached = watch(admin, tmp_path / "loses.jsonl")
    write(tmp_path / "loses.jsonl")
    poll_once(Host.objects.local())

    assert "does not exist yet on the host local" in attached.warnings[0]
    assert "Did you mean losses.jsonl?" in attached.warnings[0]
    assert attached.runs[0].logs.get().rows == 2


def test_a_folder_is_refused_with_its_logs_and_configs(admin, tmp_path):
    log, config = write(tmp_path / "out/metrics.json"), write(tmp_path / "a.yaml", "lr: 1\n")

    with pytest.raises(TailboardError) as refusal:
        watch(admin, tmp_path)

    assert f"--log {log}, --config {config}" in str(refusal.value)
    assert not Run.objects.exists()


def test_suggestions_tell_logs_from_configs_by_content(tmp_path):
    write(tmp_path / "result.json")
    write(tmp_path / "params.json", '{"lr": 0.1, "step": 3}')
    write(tmp_path / "heartbeat.json", '{"timestamp": 1767225600}')
    write(tmp_path / "train.out", "starting\n")
    write(tmp_path / ".git/config.toml", "")

    assert folders.suggest(LocalFiles(), str(tmp_path)) == folders.Suggestions(
        logs=[f"{tmp_path}/result.json"],
        configs=[f"{tmp_path}/params.json"],
        outputs=[f"{tmp_path}/train.out"],
        heartbeats=[f"{tmp_path}/heartbeat.json"],
    )


@pytest.mark.parametrize("name", ["", "a/b", "two words", "..", "-x", "x" * 121, "a\0"])
def test_a_name_that_would_not_fit_a_url_is_refused(admin, tmp_path, name):
    with pytest.raises(TailboardError, match="cannot name a run"):
        watch(admin, tmp_path / "log", name=name)


def test_a_name_is_taken_only_once(admin, tmp_path):
    watch(admin, tmp_path / "first")

    with pytest.raises(Conflict, match="already a run named 'run'"):
        watch(admin, tmp_path / "second")


def test_an_operator_watches_only_granted_folders_once_links_are_resolved(admin, tmp_path):
    operator = make_user("operator")
    own, other = write(tmp_path / "team/own.jsonl"), write(tmp_path / "private/other.jsonl")
    (tmp_path / "team/link.jsonl").symlink_to(other)
    grants.grant(operator, Host.objects.local(), str(tmp_path / "team"), actor=admin)

    for log, fields in [
        (other, {}),
        (own.with_name("link.jsonl"), {}),
        (own, {"output": str(other)}),
    ]:
        with pytest.raises(Forbidden, match="in no folder granted"):
            watch(operator, log, **fields)
    matched = watch(operator, tmp_path / "team/*.jsonl", name="group")

    assert [(run.name, run.owner) for run in matched.runs] == [("own", operator)]
    assert "in no folder granted" in matched.warnings[0]


def test_each_match_now_or_later_becomes_a_run_with_paths_beside_its_log(admin, tmp_path):
    write(tmp_path / "lr=0.1/metrics.jsonl")
    attached = watch(admin, tmp_path / "**/metrics.jsonl", name="sweep", output="out.log")
    write(tmp_path / "lr 0.2/metrics.jsonl")
    service.scan(attached.group.pk)
    service.scan(attached.group.pk)

    assert [run.name for run in attached.runs] == ["lr=0.1"]
    assert dict(attached.group.runs.values_list("name", "output_path")) == {
        "lr=0.1": f"{tmp_path}/lr=0.1/out.log",
        "lr-0.2": f"{tmp_path}/lr 0.2/out.log",
    }


def test_matches_in_one_folder_are_the_logs_of_one_run(admin, tmp_path):
    write(tmp_path / "a/train.jsonl")
    write(tmp_path / "a/eval.jsonl")

    (run,) = watch(admin, tmp_path / "*/*.jsonl").runs

    assert run.logs.count() == 2


def test_a_match_whose_name_is_taken_gets_the_groups_in_front(admin, tmp_path):
    watch(admin, tmp_path / "elsewhere.jsonl", name="a")
    write(tmp_path / "a/m.jsonl")

    assert [run.name for run in watch(admin, tmp_path / "*/m.jsonl", name="g").runs] == ["g-a"]


def test_a_deleted_match_stays_deleted_and_a_stopped_group_is_not_scanned(admin, tmp_path):
    write(tmp_path / "a/m.jsonl")
    attached = watch(admin, tmp_path / "*/m.jsonl")

    editing.delete(attached.runs[0], actor=admin, confirmation="a")
    service.scan(attached.group.pk)
    service.stop(attached.group, actor=admin)

    assert not Run.objects.exists()
    assert service.get_group("run").scan_after is None


def test_deleting_takes_the_name_and_leaves_the_file_and_the_audit_log(admin, tmp_path):
    (run,) = watch(admin, write(tmp_path / "m.jsonl")).runs
    poll_once(run.host)

    with pytest.raises(TailboardError, match=r"Nothing was deleted.* parameter confirm=\w+ to"):
        editing.delete(run, actor=admin, confirmation="yes")
    editing.delete(run, actor=admin, confirmation="run")

    assert not Run.objects.exists()
    assert (tmp_path / "m.jsonl").read_text() == ROWS
    assert [event.action for event in AuditEvent.objects.order_by("pk")] == [
        "run.added",
        "run.deleted",
    ]


def test_only_its_owner_or_an_admin_edits_a_run(admin, tmp_path):
    operator = make_user("operator")
    (run,) = watch(admin, tmp_path / "m.jsonl").runs

    with pytest.raises(Forbidden):
        editing.edit(run, actor=operator, notes="mine")
    editing.edit(run, actor=admin, owner=operator)
    editing.edit(run, actor=operator, name="renamed", tags=[" a ", "", "a", "b"])

    assert (run.name, run.tags) == ("renamed", ["a", "b"])
    with pytest.raises(Forbidden, match="no folder granted"):
        editing.edit(run, actor=operator, output_path="/etc/hostname")
