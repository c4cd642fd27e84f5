"""The code that a trainer started with, read from a real clone."""

import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from configsync import repo_sync
from configsync.code import diffs, texts
from configsync.code.models import Code
from configsync.comparison.rules import parse_rules
from dashboard.cli.client import status
from runs.accounts import tokens
from runs.alerts.models import Incident
from runs.hosts.models import Host
from runs.remote.local import LocalFiles
from runs.spec import WatchSpec
from runs.trainers.models import Trainer, seal
from tests.support.entry_points import attach
from tests.support.factories import make_run
from tests.support.polling import Poller
from tests.support.pushing import ssh_host, user
from tests.support.repos import GitRepo

pytestmark = pytest.mark.django_db

TRAIN = "import model\n\nWIDTH = 64\nmodel.fit(WIDTH)\n"
TOKEN = "hf_" + "aB3" * 12


@pytest.fixture(autouse=True)
def _only_clones_are_watched(settings, tmp_path):
    settings.HOST_WATCHERS = ["configsync.clone_watcher.CloneWatcher"]
    settings.DATA_DIR = tmp_path / "data"


@pytest.fixture
def clone(tmp_path):
    made = GitRepo(tmp_path / "granted" / "project")
    files = {"train.py": TRAIN, "model.py": "def fit(): ...\n", "config.yaml": "lr: 0.1\n"}
    made.commit(files | {".env": "A=1\n"}, "Add the trainer")
    return made


@pytest.fixture
def api(client):
    headers = {"Authorization": f"Bearer {tokens.create(user('viewer'), 'test')}"}
    client.force_login(user("viewer"))
    return lambda path: client.get(f"/api/v1{path}", headers=headers).json()


def start(clone, name="run", *, script="train.py", folder=None, **fields):
    run = make_run(name, **fields)
    Trainer.objects.create(
        run=run,
        link="chosen",
        started_at=timezone.now(),
        folder=str(folder or clone.folder),
        sealed_script_arguments=seal(["python", script]),
    )
    return run


def let_time_pass():
    """A file that is written within two seconds of a start counts as written before it."""
    time.sleep(2.6)


def look(run):
    with closing(Poller(Host.objects.get(pk=run.host_id))) as poller:
        poller.check_host()
    return diffs.code_of(run)


def changes(files):
    marks = {"removed": "-", "added": "+"}
    return {
        file.path: file.note or [marks[n.kind] + n.text for n in file.lines if n.kind in marks]
        for file in files
    }


def test_a_run_shows_its_commit_its_diff_and_what_changed_since(clone, sshd, api, client):
    commit = clone.git("rev-parse", "HEAD")
    edited = TRAIN.replace("64", "128") + f'login("{TOKEN}")\n'
    clone.write({"train.py": edited, ".env": "A=private-value\n", "notes.txt": "untracked"})
    run = start(clone, host=ssh_host(sshd))

    assert changes(diffs.uncommitted_diff(run, look(run))) == {
        ".env": "The file may hold secrets, so it is left out.",
        "train.py": ["-WIDTH = 64", "+WIDTH = 128", '+login("••••••")'],
    }
    assert "private-value" not in repr(Code.objects.get().edits)
    assert b"WIDTH" not in bytes(Code.objects.get().sealed_edits)

    let_time_pass()
    # Neither saving a file as it is nor committing it changes the code.
    clone.commit({"train.py": edited, "notes.txt": None})
    assert look(run).changed == []

    clone.write({"train.py": TRAIN, "model.py": None, "config.yaml": "lr: 0.2\n"})
    look(run)
    reply = api("/runs/run")["code"]
    assert (reply["commit"], reply["changed"]) == (commit, ["model.py", "train.py"])
    assert [file["path"] for file in api("/runs/run/code")["diff"]] == [".env", "train.py"]
    page = client.get("/runs/run/code/").text
    assert "WIDTH = 128" in page and "<b>2</b> files changed since the start" in page
    assert not Incident.objects.exists()

    clone.write({"train.py": edited, "model.py": "def fit(): ...\n"})
    assert look(run).changed == []


def test_a_trainer_that_is_first_seen_late_gets_the_commit_and_the_diff_of_its_start(clone):
    commit = clone.git("rev-parse", "HEAD")
    clone.write({"train.py": TRAIN.replace("64", "128")})
    run = start(clone)
    let_time_pass()
    clone.commit({"model.py": "def fit(width): ...\n", "new.py": "pass\n"})

    code = look(run)

    assert (code.commit, code.subject) == (commit, "Add the trainer")
    assert code.changed == ["model.py", "new.py"]
    assert list(changes(diffs.uncommitted_diff(run, code))) == ["train.py"]


def test_the_files_whose_start_is_not_known_are_named_unless_they_are_configs(clone, api, client):
    run = start(clone)
    let_time_pass()
    clone.write({"train.py": TRAIN, "model.py": "pass\n", "config.yaml": "lr: 0.2\n"})

    assert look(run).unknown_files == ["model.py", "train.py"]
    assert "at the start: <code>model.py</code>, <code>" in client.get("/runs/run/code/").text


def test_a_trainer_on_older_code_than_the_repos_says_so(clone, tmp_path, api, client):
    pod = tmp_path / "pod"
    clone.git("clone", "--quiet", clone.url, str(pod))
    (pod / "model.py").write_text("copied by hand\n")
    run = start(clone, folder=pod)
    spec = WatchSpec([], repo=str(clone.folder), repo_configs=["config.yaml"])
    attach(run, spec, user("admin"))

    def behind_after(files):
        clone.commit(files)
        repo_sync.refresh(run)
        look(run)
        return status._code_lines(api("/runs/run"))[0]

    assert "behind" not in behind_after({"config.yaml": "lr: 1\n", "model.py": "copied by hand\n"})
    sentence = "2 commits behind the repo, where train.py differs"
    assert sentence in behind_after({"train.py": "fixed\n"})
    assert client.get("/runs/run/code/").text.count(sentence) == 2
    assert not Incident.objects.filter(kind="process").exists()


def test_an_edit_in_the_clone_before_the_launch_is_known_to_be_the_hosts(clone, tmp_path, api):
    pod = tmp_path / "pod"
    clone.git("clone", "--quiet", clone.url, str(pod))
    (config := pod / "config.yaml").write_text("lr: 0.5\n")
    run = start(clone, folder=pod)
    spec = WatchSpec([], config=str(config), repo=str(clone.folder), repo_configs=[config.name])
    attach(run, spec, user("admin"))
    with closing(Poller(run.host)) as poller:
        poller.poll()
        poller.check_host()

    [change] = api("/runs/run")["drift"]["changes"]
    assert change["cause"] == "The file has uncommitted changes in the clone on the host."


def test_git_runs_nothing_that_the_clone_names_and_writes_nothing(clone, tmp_path):
    ran = tmp_path / "ran"
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {ran}\ncat\n')
    program.chmod(0o755)
    clone.commit({".gitattributes": "*.py diff=own\n*.dat filter=own\n", "table.dat": "1\n"})
    (tmp_path / "hooks").mkdir()
    for hook in ("post-index-change", "reference-transaction", "pre-auto-gc", "post-checkout"):
        (tmp_path / "hooks" / hook).symlink_to(program)
    clone.git("config", "core.hooksPath", str(tmp_path / "hooks"))
    for setting in (
        *("core.fsmonitor", "core.pager", "filter.own.clean", "filter.own.smudge", "gpg.program"),
        *("diff.external", "diff.own.command", "diff.own.textconv"),
    ):
        clone.git("config", setting, str(program))
    clone.git("config", "log.showSignature", "true")
    clone.write({"train.py": TRAIN + "# more\n", "table.dat": "2\n"})

    def state():
        paths = sorted(clone.folder.rglob("*"))
        return [(path, path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths]

    before, run = state(), start(clone)
    config = {"config": f"{clone.folder}/config.yaml", "repo_configs": ["config.yaml"]}
    attach(run, WatchSpec([], host_repo=str(clone.folder), **config), user("admin"))

    assert changes(diffs.uncommitted_diff(run, look(run))) == {"train.py": ["+# more"]}
    assert (state(), ran.exists()) == (before, False)
    clone.git("diff", stdin="")
    assert ran.exists()


def test_a_check_that_finds_nothing_new_is_one_command_however_many_runs(clone, monkeypatch):
    runs = [start(clone, f"run-{number}") for number in range(3)]
    monkeypatch.setattr("configsync.clone_watcher.CHECK_SECONDS", 0)
    monkeypatch.setattr("configsync.clone_watcher._REST_PER_BUSY_SECOND", 0)
    commands, real = [], LocalFiles.run

    with closing(Poller(runs[0].host)) as poller:
        poller.check_host()
        monkeypatch.setattr(
            LocalFiles, "run", lambda *given, **named: commands.append(1) or real(*given, **named)
        )
        poller.check_host()

    assert (len(commands), Code.objects.exclude(commit="").count()) == (1, 3)


def test_odd_files_are_named_with_the_reason_and_a_copied_clone_is_no_edit(clone, tmp_path):
    large = "x" * (2 << 20)
    names = ["crlf.py", "é 'q\" $(x).py", '"quoted.py', "-n.py", "line\nbreak.py", "big.py"]
    clone.commit(dict.fromkeys(names, "a\n") | {"data.bin": b"\0a", "weights.txt": large})
    clone.commit({"sub/inner.py": "a\n"})
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "inner.py").write_text("private\n")
    clone.write(dict.fromkeys(names, "b\n") | {"crlf.py": "a\r\n", "big.py": "b\n" * 200_000})
    clone.write({"data.bin": b"\0b", "weights.txt": large, "config.yaml": "lr: [\n"})
    clone.write({"sub/inner.py": None, "draft.py": "pass\n"})
    (clone.folder / "sub").rmdir()
    (clone.folder / "sub").symlink_to(tmp_path / "outside")
    run = start(clone, script=f"{clone.folder}/draft.py", folder=tmp_path)

    code = look(run)

    assert code.untracked_script == "draft.py"
    assert changes(diffs.uncommitted_diff(run, code)) == {
        **{name: ["-a", "+b"] for name in names[1:4]},
        "big.py": "The file is too large to show.",
        "config.yaml": "The file cannot be parsed, so secrets could show.",
        "data.bin": "The file is not text.",
        "sub/inner.py": "The file cannot be read.",
    }


def test_the_diff_is_capped(clone):
    names = [f"part{number:02}.py" for number in range(texts.MAX_FILES + 5)]
    clone.commit(dict.fromkeys(names, "a\n"))
    clone.write(dict.fromkeys(names, "b\n"))

    code = look(start(clone))

    assert (len(code.edits), code.edit_count) == (texts.MAX_FILES, len(names))


def test_a_key_that_a_rule_makes_secret_is_masked_in_any_config():
    reader = texts.TextReader(parse_rules(b'secret = ["pin"]'), str)

    change = reader.change("other.yaml", b"pin: 12\nlr: 1\n", b"pin: 13\nlr: 2\n")

    assert (change.before, change.after) == ("pin: ••••••\nlr: 1", "pin: ••••••\nlr: 2")


@pytest.mark.parametrize(
    ("path", "is_secret"),
    [
        *((path, True) for path in (".env", "a/.env.prod", "prod.env", ".envrc", "ssh/id_rsa")),
        *((path, True) for path in ("tls.key", "secrets/a.py", "credentials.json", "token.txt")),
        *((path, False) for path in ("env.py", "envs/gym.py", "tokenizer.py", "keys.py")),
    ],
)
def test_files_that_hold_credentials_are_known_by_name(path, is_secret):
    assert texts.may_hold_secrets(path) == is_secret


def test_an_operators_run_reads_no_clone_beyond_its_grant(clone, tmp_path):
    clone.write({"train.py": "edited\n", "logs/a": ""})

    def granted(name, folder):
        return start(clone, name, granted_folders={"logs": [str(folder)]}, folder=folder)

    assert look(granted("inner", clone.folder / "logs")).commit == ""
    assert "outside the granted folder" in Code.objects.get().error
    assert look(granted("whole", clone.folder)).edit_count == 1


def test_with_no_shell_or_no_clone_the_run_only_lacks_its_code(clone, make_sshd, tmp_path, api):
    look(start(clone, host=ssh_host(make_sshd("ForceCommand internal-sftp"))))
    look(start(clone, "plain", folder=tmp_path))

    reply = api("/runs/run")
    assert (reply["connection"], reply["errors"], reply["code"]["commit"]) == (
        "connected",
        [],
        None,
    )
    assert "does not run shell commands" in reply["code"]["error"]
    assert "is not in a git clone" in api("/runs/plain")["code"]["error"]


def test_compare_shows_the_difference_through_commits_and_uncommitted_edits(clone, api, client):
    def recorded(name):
        look(run := start(clone, name))
        run.trainers.update(ended_at=timezone.now() - timedelta(seconds=1), state="completed")
        run.host.refresh_from_db()
        return run

    clone.write({"train.py": TRAIN.replace("64", "128")})
    first, same = recorded("first"), recorded("same")
    clone.write({"train.py": TRAIN.replace("64", "256")})
    edited = recorded("edited")
    clone.commit({"train.py": TRAIN.replace("64", "128"), "model.py": "def fit(w): ...\n"})
    runs = [make_run("none"), first, same, edited, recorded("later")]

    compared = diffs.compare(runs)

    assert [(each.differs, changes(each.files)) for each in compared] == [
        (None, {}),
        (None, {}),
        (False, {}),
        (True, {"train.py": ["-WIDTH = 128", "+WIDTH = 256"]}),
        (True, {"model.py": ["-def fit(): ...", "+def fit(w): ..."]}),
    ]
    assert "def fit(w)" in client.get("/compare/?run=first&run=later").text

    Path(clone.folder).rename(clone.folder.with_name("gone"))
    [_, later] = api("/compare/code?run=first&run=later")
    assert (later["differs"], later["files"]) == (None, [])
    assert "no repo that Tailboard can read now has both" in later["notes"][0]
