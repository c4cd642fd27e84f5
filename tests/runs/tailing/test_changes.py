import pytest

from runs import editing, tasks
from runs.audit.models import AuditEvent
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts import grants
from runs.series import catalog, rows, store
from runs.tailing import manage_logs, rereading, step_keys
from tests.support.factories import make_run, make_user
from tests.support.polling import exported, json_rows

PRINTED = b"iter 1: loss 4.5, lr=0.1\niter 2: loss 4.0, lr=0.1\n"
PATTERN = r"iter (?P<step>\d+): loss (?P<loss>[^,]+)"


@pytest.fixture
def admin(db):
    return make_user()


def test_the_step_key_can_be_changed_and_detected_again(followed, admin):
    followed.write(json_rows([1], tokens=500) + json_rows([2], tokens=900)).poll()

    step_keys.set_step_key(followed.log, "tokens", actor=admin)
    assert rows.position(followed.run).step == 900
    followed.append(json_rows([3], tokens=1300)).poll()
    assert rows.position(followed.run).step == 1300

    step_keys.set_step_key(followed.log, "", actor=admin)
    assert rows.position(followed.run).step == 2
    assert step_keys.set_step_key(followed.log, None, actor=admin).step_key == "step"
    assert followed.poll().steps() == [1, 2, 3]


def test_a_long_logs_step_key_is_changed_by_a_worker_even_if_the_first_one_dies(
    followed, admin, client, monkeypatch
):
    def die_midway(log):
        rebuild(log)
        raise SystemExit

    rebuild, page = store.rebuild, f"/runs/{followed.run.name}/logs/"
    monkeypatch.setattr(step_keys, "_ROWS_IN_A_REQUEST", 1)
    monkeypatch.setattr(step_keys, "_queue", tasks.change_step_key)
    followed.write(json_rows([1], tokens=500) + json_rows([2], tokens=900)).poll()
    client.force_login(admin)
    for key in ("loss", "tokens"):
        step_keys.set_step_key(followed.log, key, actor=admin, wait=False)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(store, "rebuild", die_midway)
        tasks.queue_scans_and_checks()
    assert rows.position(followed.run).step == 2
    assert "being changed to <code>tokens</code>" in client.get(page).text

    tasks.queue_scans_and_checks()
    assert rows.position(followed.run).step == 900
    assert "being changed" not in client.get(page).text
    followed.append(json_rows([3], tokens=1300)).poll()
    assert rows.position(followed.run).step == 1300
    assert AuditEvent.objects.get(action="log.step_key_changed").actor == admin.name


def test_an_unknown_step_key_is_refused_with_the_nearest(followed, admin):
    with pytest.raises(TailboardError, match="no column 'lose'; the nearest is 'loss'"):
        step_keys.set_step_key(followed.write(json_rows([1])).poll().log, "lose", actor=admin)


def test_a_new_pattern_reads_the_file_again(followed, admin):
    assert followed.write(PRINTED).poll().rows()[0] == {"iter": 1, "loss": 4.5, "lr": 0.1}

    rereading.reread(followed.log, line_pattern=PATTERN, actor=admin)

    assert followed.poll().rows() == [{"step": 1, "loss": 4.5}, {"step": 2, "loss": 4}]
    assert (followed.log.step_key, followed.segments()) == ("step", [(0, "")])
    assert AuditEvent.objects.filter(action="log.reread").count() == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.path.unlink(),
        lambda log: log.write(PRINTED[:25]),
        lambda log: log.write(PRINTED.replace(b"4.", b"3.")).settle(),
    ],
)
def test_reading_again_is_refused_where_the_bytes_are_gone(followed, admin, change):
    change(followed.write(PRINTED).poll())
    before = followed.rows()

    with pytest.raises(Conflict, match="cannot be read again"):
        rereading.reread(followed.log, line_pattern=PATTERN, actor=admin)

    assert followed.rows() == before != []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"line_pattern": "(?P<absent>zzz)"}, "holds no numbers"),
        ({"log_format": "jsonl"}, "holds no numbers"),
        ({"log_format": "xml"}, "not a log format"),
        ({"log_format": "csv", "line_pattern": PATTERN}, "text format only"),
    ],
)
def test_a_reading_that_cannot_work_changes_nothing(followed, admin, options, cause):
    with pytest.raises(TailboardError, match=cause):
        rereading.reread(followed.write(PRINTED).poll().log, **options, actor=admin)

    assert followed.log.rows == 2


def test_a_return_to_the_first_step_can_be_split_off(followed, admin):
    followed.write(json_rows([1, 2, 3, 2, 3])).poll()
    assert not editing.can_split(followed.run)
    followed.append(json_rows([1]) + b"oops\n" + json_rows([2])).poll()
    assert editing.can_split(followed.run)

    later = editing.split_off(followed.run, editing.name_for_split(followed.run), actor=admin)
    followed.append(json_rows([3])).poll().run.refresh_from_db()

    assert (later.name, followed.run.activity) == ("metrics-2", "finished")
    assert (followed.steps(), followed.log.bad_rows) == ([1, 2, 3, 2, 3], 0)
    assert [row["step"] for row in exported(later)] == [1, 2, 3]
    log = later.logs.get()
    assert (catalog.resume_count(log), log.bad_rows, log.bad_lines.get().line) == (0, 1, 7)
    assert not editing.can_split(followed.run)
    assert not rereading.can_reread(log)


def test_a_split_hands_over_the_other_logs_where_they_stand(followed, admin, tmp_path):
    other = tmp_path / "eval.log"
    other.write_bytes(b'{"step": 2, "val": 1}\n')
    manage_logs.add_log(followed.run, str(other))
    followed.write(json_rows([1, 2, 1])).poll()

    later = editing.split_off(followed.run, "second", actor=admin)
    other.write_bytes(other.read_bytes() + b'{"step": 1, "val": 2}\n')
    followed.poll()

    assert [row["val"] for row in exported(later) if "val" in row] == [2]
    assert [row["val"] for row in followed.rows() if "val" in row] == [1]


@pytest.mark.parametrize(("name", "cause"), [("taken", "already a run"), ("a/b", "cannot name")])
def test_a_split_under_a_bad_name_changes_nothing(followed, admin, name, cause):
    make_run("taken")
    followed.write(json_rows([1, 2, 1])).poll()

    with pytest.raises(TailboardError, match=cause):
        editing.split_off(followed.run, name, actor=admin)

    assert (followed.steps(), followed.log.closed) == ([1, 2, 1], False)


def test_an_operator_adds_logs_only_to_their_runs_and_within_granted_folders(admin, tmp_path):
    operator = make_user("operator")
    run, granted = make_run(owner=operator), tmp_path / "granted"
    granted.mkdir()
    (granted / "link").symlink_to(tmp_path / "outside.log")
    grants.grant(operator, run.host, str(granted), actor=admin)

    for path in (tmp_path / "outside.log", granted / ".." / "outside.log", granted / "link"):
        with pytest.raises(Forbidden, match="no folder granted"):
            manage_logs.attach_log(run, str(path), actor=operator)
    with pytest.raises(Forbidden, match="who owns"):
        manage_logs.attach_log(make_run("other"), str(granted / "eval.log"), actor=operator)

    assert manage_logs.attach_log(run, str(granted / "eval.log"), actor=operator) == run.logs.get()


def test_the_same_file_cannot_be_added_twice(followed, admin, tmp_path):
    (tmp_path / "link").symlink_to(followed.path)

    with pytest.raises(Conflict, match="already follows"):
        manage_logs.attach_log(followed.run, str(tmp_path / "link"), actor=admin)


def test_a_log_that_is_no_longer_followed_keeps_its_rows(followed, admin):
    empty = manage_logs.add_log(followed.run, "/mistyped.log")
    manage_logs.stop_following(followed.write(json_rows([1])).poll().log, actor=admin)
    manage_logs.stop_following(empty, actor=admin)

    assert followed.append(json_rows([2])).poll().steps() == [1]
    assert followed.run.logs.get() == followed.log
