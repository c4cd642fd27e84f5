"""From a real process on a host to a run."""

import shutil
from contextlib import closing

import pytest
from django.utils import timezone

from configsync.models import Repo
from configsync.reporting.flag_details import flag_details, overridden_keys
from configsync.scanning import automatic, remotes, repo_configs, watching
from configsync.scanning.scan import scan, scan_within
from runs import editing, folder_watcher
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.groups import service as groups
from runs.hosts import grants, registry
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.remote.local import LocalFiles
from runs.secrets import MASK
from runs.spec import WatchSpec
from runs.status import activity
from runs.tailing.models import RunFolder
from tests.stack.wait import until
from tests.support.factories import make_run, make_user
from tests.support.folders import print_hf, write_checkpoint
from tests.support.polling import OpenFence, Poller, exported
from tests.support.repos import GitRepo
from tests.support.ssh_home import home  # noqa: F401

pytestmark = pytest.mark.usefixtures("db")

CONFIG = "lr: 0.1\nhub:\n  login: ruled-secret\nwandb_api_key: config-secret\n"
COMMAND = "python train.py --config configs/small.yaml > out.log 2>&1"
NOTHING = WatchSpec(logs=[])


@pytest.fixture
def admin():
    return make_user("admin")


@pytest.fixture
def local():
    return Host.objects.local()


@pytest.fixture
def origin(tmp_path, launch):
    """A repo, of which the trainer's folder is a clone."""
    repo = GitRepo(tmp_path / "origin")
    script = launch.folder / "train.py"
    rules = 'secret = ["hub.login"]'
    repo.commit(
        {"train.py": script.read_text(), "configs/small.yaml": CONFIG, "tailboard.toml": rules}
    )
    script.unlink()
    repo.git("clone", "--quiet", repo.url, str(launch.folder))
    return repo


def listed(host, user, pid):
    return next((each for each in scan(host, actor=user).trainers if each.found.pid == pid), None)


def watch(host, user, pid, spec=NOTHING, **options):
    attached = watching.watch("run", host, spec, actor=user, pid=pid, **options)
    return attached.runs[0], " ".join(attached.warnings)


@pytest.mark.usefixtures("home")
def test_a_pid_is_enough_over_ssh_and_the_remote_is_not_fetched(admin, sshd, launch, origin):
    host = registry.add("pod", sshd.line, actor=admin).host
    pid = launch(COMMAND)
    before = sorted(launch.folder.rglob("*"))

    trainer = listed(host, admin, pid)
    run, warnings = watch(host, admin, pid)

    assert (trainer.name, trainer.run, trainer.new_remote) == ("small", None, origin.url)
    assert trainer.clone.commit == origin.git("rev-parse", "HEAD")
    assert run.logs.get().path == f"{launch.folder}/metrics.jsonl"
    assert run.output_path == f"{launch.folder}/out.log"
    assert run.configs.get().layers == ["configs/small.yaml"]
    assert run.trainers.get().pid == pid
    assert [repo.folder for repo in Repo.objects.all()] == [str(launch.folder)]
    assert "commits made elsewhere are not seen" in warnings
    assert listed(host, admin, pid).run == run
    assert sorted(launch.folder.rglob("*")) == before


def test_a_hugging_face_trainer_is_watched_before_it_has_written_anything(admin, local, launch):
    (out := launch.folder / "out" / "tiny").mkdir(parents=True)
    pid = launch("LOG=/dev/null python train.py --output_dir out/tiny > /dev/null 2> hf.log")
    assert listed(local, admin, pid).name == "tiny"
    run, _ = watch(local, admin, pid)

    def steps():
        folder_watcher.scan(run.pk, LocalFiles(), OpenFence())
        with closing(Poller(local)) as poller:
            poller.poll()
            poller.poll()
        return [row["step"] for row in exported(run) if "loss" in row]

    print_hf(launch.folder / "hf.log", [10, 20, 30])
    assert steps() == [10, 20, 30]
    write_checkpoint(out, 30)
    print_hf(launch.folder / "hf.log", [40])
    assert (steps(), run.logs.count()) == ([10, 20, 30, 40], 1)


def test_a_new_run_takes_its_files_from_a_finished_run_but_not_from_another(admin, local, launch):
    (out := launch.folder / "out" / "tiny").mkdir(parents=True)
    command = "LOG=/dev/null python train.py --output_dir out/tiny > /dev/null 2> hf.log"
    first, _ = watch(local, admin, launch(command))
    print_hf(launch.folder / "hf.log", [10, 20, 30])
    write_checkpoint(out, 30)
    folder_watcher.scan(first.pk, LocalFiles(), OpenFence())
    launch.stop()
    shutil.rmtree(out)
    out.mkdir()
    pid = launch(command)
    print_hf(launch.folder / "hf.log", [10, 20, 30])
    assert listed(local, admin, pid).run == first

    activity.finish(first, admin)
    [second] = watching.watch("second", local, NOTHING, actor=admin, pid=pid).runs

    assert (first.logs.filter(closed=False).count(), RunFolder.objects.get().run) == (0, second)
    assert Run.objects.get(pk=first.pk).output_path == ""


def test_a_new_run_takes_only_the_output_from_a_crashed_run(admin, local, launch):
    for name in "ab":
        (launch.folder / "out" / name).mkdir(parents=True)
    command = "LOG=/dev/null python train.py --log_dir out/{} > /dev/null 2> hf.log"
    first, _ = watch(local, admin, launch(command.format("a")))
    launch.stop()
    first.trainers.update(ended_at=timezone.now(), state="crashed")

    watching.watch("second", local, NOTHING, actor=admin, pid=launch(command.format("b")))

    assert dict(RunFolder.objects.values_list("run__name", "run__output_path")) == {
        "run": "",
        "second": f"{launch.folder}/hf.log",
    }


def test_the_log_of_a_finished_run_is_not_guessed_for_another_trainer(admin, local, launch):
    pid = launch("LOG=/dev/null python train.py")
    log = launch.write("other/metrics.jsonl", '{"step": 1, "loss": 2}\n{"step": 2, "loss": 1}\n')
    other = make_run("other", [log], local)
    with closing(Poller(local)) as poller:
        poller.poll()

    activity.finish(other, admin)

    trainer = listed(local, admin, pid)
    assert (trainer.found.logs, trainer.run) == ((), None)


def test_a_hydra_flag_stands_beside_the_repos_own_value(admin, local, launch, origin):
    dump = "outputs/2026-01-02/10-11-12/.hydra"
    launch.write(f"{dump}/config.yaml", CONFIG.replace("0.1", "0.5"))
    launch.write(f"{dump}/overrides.yaml", "- lr=0.5\n")
    pid = launch("python train.py lr=0.5")
    config = {"config": f"{launch.folder}/{dump}/config.yaml"}
    run, _ = watch(local, admin, pid, WatchSpec([], repo_configs=["configs/small.yaml"], **config))
    with closing(Poller(local)) as poller:
        poller.poll()
        poller.poll()

    [flag] = flag_details(run, run.trainers.get())

    assert (flag.repo, flag.live, flag.value, flag.overrides) == ("0.1", "0.5", "0.5", True)
    assert overridden_keys(run) == ["lr"]


def test_watching_a_hydra_multirun_also_watches_its_later_jobs(admin, local, launch):
    sweep = "multirun/2026-01-02/10-11-12"
    launch.write(f"{sweep}/multirun.yaml", "hydra: {overrides: {task: ['lr=0.1,0.2']}}")

    def start_job(number, lr):
        launch.write(f"{sweep}/{number}/.hydra/config.yaml", f"lr: {lr}\n")
        launch.write(f"{sweep}/{number}/.hydra/overrides.yaml", f"- lr={lr}\n")
        launch.write(f"{sweep}/{number}/metrics.jsonl", '{"step": 0, "loss": 1}\n')

    start_job(0, 0.1)
    pid = launch(f"LOG={sweep}/0/metrics.jsonl python train.py -m lr=0.1,0.2 > out.log")
    first, _ = watch(local, admin, pid)
    start_job(1, 0.2)
    group = Group.objects.get()
    groups.scan(group.pk)

    assert sorted(group.runs.values_list("name", flat=True)) == ["lr=0.2", "run"]
    assert first.trainers.get().pid == pid
    assert Run.objects.get(name="lr=0.2").configs.get().path.endswith("/1/.hydra/config.yaml")

    # Its runs are not restricted, so no sweep is watched of which a part must be left out.
    [partly] = scan_within(local, LocalFiles(), [f"{launch.folder}/multirun"]).trainers
    assert partly.found.output_folder and not partly.found.sweep_folder


def test_only_an_admin_confirms_a_remote_and_only_the_one_named(admin, local, launch, origin):
    operator, pid = make_user("operator"), launch(COMMAND)
    grants.grant(operator, local, str(launch.folder), actor=admin)

    def repo_for(user, remote):
        run, _ = watch(local, user, pid, confirmed_remote=remote)
        location = Repo.objects.get(watches__run=run).location
        editing.delete(run, actor=admin, confirmation=run.name)
        return location

    assert repo_for(operator, origin.url) != origin.url
    assert repo_for(admin, f"{origin.url}-shown-before") != origin.url
    assert repo_for(admin, origin.url) == origin.url
    assert repo_for(operator, "") == origin.url


def test_the_chosen_trainer_has_its_clone_on_a_host_with_too_many_to_search(
    admin, local, launch, origin, tmp_path, monkeypatch
):
    monkeypatch.setattr("configsync.scanning.scan._MAX_CLONE_SEARCHES", 1)
    other = tmp_path / "other"
    origin.git("clone", "--quiet", origin.url, str(other))
    pids = {launch.folder: launch(COMMAND), other: launch(f"cd {other}; {COMMAND}")}

    notes = [note for each in scan(local, actor=admin).trainers for note in each.notes]
    assert any("did not look in" in note for note in notes)
    for folder, pid in pids.items():
        (run,) = watching.watch(folder.name, local, NOTHING, actor=admin, pid=pid).runs

        assert Repo.objects.get(watches__run=run).folder == str(folder)


def test_a_branch_that_the_remote_lacks_is_compared_with_the_clone(admin, local, launch, origin):
    origin.git("-C", str(launch.folder), "checkout", "--quiet", "-b", "experiment")

    run, warnings = watch(local, admin, launch(COMMAND), confirmed_remote=origin.url)

    assert Repo.objects.get(watches__run=run).folder == str(launch.folder)
    assert "named 'experiment'" in warnings


def test_a_repo_alone_is_enough_for_copied_files_and_other_flags_win(
    admin, local, launch, tmp_path
):
    repo = GitRepo(tmp_path / "repo")
    repo.commit({"configs/small.yaml": CONFIG, "ci.yaml": "steps: []"})
    launch.write("live.yaml", CONFIG.replace("0.1", "0.2"))
    other = str(launch.write("other.txt", ""))
    launch("echo $$ > shell.pid; python train.py -c live.yaml > out.log; true")
    shell_pid = int((launch.folder / "shell.pid").read_text())

    spec = WatchSpec(logs=[], repo=str(repo.folder), output=other)
    run, _ = watch(local, admin, shell_pid, spec)

    assert (run.configs.get().layers, run.output_path) == (["configs/small.yaml"], other)


def test_a_command_line_is_masked_as_its_config_is(admin, local, launch, origin):
    pid = launch(
        "python train.py --config configs/small.yaml --hub.login=abc --api-key 'two words' "
        "--copy=config-secret --db postgres://me:hunter22@db/x --eos_token '<s>' --lr 0.1"
    )

    assert listed(local, admin, pid).command == (
        f"python train.py --config configs/small.yaml --hub.login={MASK} --api-key {MASK} "
        f"--copy={MASK} --db postgres://me:{MASK}@db/x --eos_token '<s>' --lr 0.1"
    )


def test_an_operator_sees_only_what_lies_in_their_grants(admin, local, launch, tmp_path):
    operator = make_user("operator")
    (tmp_path / "private.yaml").write_text("lr: 1")
    (launch.folder / "link.yaml").symlink_to(tmp_path / "private.yaml")
    inside = launch("python train.py --config link.yaml > ../private.log")
    outside = launch("cd ..; python project/train.py")
    assert scan(local, actor=operator).trainers == []
    grants.grant(operator, local, str(launch.folder), actor=admin)

    (seen,) = scan(local, actor=operator).trainers

    assert (seen.found.pid, seen.found.config, seen.found.output) == (inside, None, "")
    with pytest.raises(NotFound):
        watch(local, operator, outside)
    with pytest.raises(Forbidden):
        scan(local, actor=make_user("viewer"))


def test_an_operators_run_keeps_no_command_that_the_scan_hid(admin, local, launch):
    operator = make_user("operator")
    pid = launch("LOG=logs/m.jsonl python train.py --note private")
    grants.grant(operator, local, f"{launch.folder}/logs", actor=admin)

    trainer = watch(local, operator, pid)[0].trainers.get()

    assert (trainer.pid, trainer.arguments, trainer.script_arguments) == (pid, [], [])


def test_what_cannot_be_watched_is_refused_with_the_cause(admin, local, launch):
    silent = launch("LOG=/dev/null python train.py")

    with pytest.raises(TailboardError, match=r"no metrics from it yet.*--log"):
        watch(local, admin, silent)
    with pytest.raises(Conflict, match="now another process"):
        watch(local, admin, silent, start_ticks=1)
    launch.stop()
    with pytest.raises(NotFound, match="may have ended"):
        watch(local, admin, silent)
    assert not Run.objects.exists()


def test_new_trainers_are_watched_once_and_only_in_named_folders(admin, local, launch, monkeypatch):
    monkeypatch.setattr(automatic, "MIN_AGE_SECONDS", 0)
    monkeypatch.setattr(
        automatic.current_app,
        "send_task",
        lambda _, sent, retry: automatic.watch_new_trainers(*sent),
    )

    def check():
        watcher = automatic.NewTrainerWatcher(fence=None)
        watcher.load(local)
        watcher.check(LocalFiles())
        return sorted(Run.objects.values_list("name", flat=True))

    (launch.folder / "shared").mkdir()
    automatic.add_folder(local, f"{launch.folder}/shared/", actor=admin, project="p", tags=["t"])
    launch("LOG=private/m.jsonl python train.py")
    launch("LOG=shared/first/m.jsonl python train.py > out.log")
    assert until(check) == ["first"]
    run = Run.objects.get()
    assert (run.output_path, run.owner) == ("", admin)
    assert (run.project.name, run.tags) == ("p", ["t"])
    assert run.granted_folders

    editing.delete(run, actor=admin, confirmation="first")
    launch("LOG=shared/second/m.jsonl python train.py")

    assert check() == ["second"]


def test_only_an_admin_names_a_folder_and_it_must_exist(admin, local, tmp_path):
    with pytest.raises(Forbidden):
        automatic.add_folder(local, str(tmp_path), actor=make_user("operator"))
    with pytest.raises(TailboardError, match="does not exist"):
        automatic.add_folder(local, f"{tmp_path}/typo", actor=admin)


@pytest.mark.parametrize(
    ("remote", "is_same"),
    [
        ("git@example.test:team/project.git", True),
        ("ssh://git@Example.test:22/team/project", True),
        ("https://example.test/team/project-two.git", False),
        ("https://other.test/team/project.git", False),
    ],
)
def test_a_remote_is_recognised_however_it_is_spelled(remote, is_same):
    added = Repo.objects.create(location="https://example.test/team/project").location

    assert remotes.added_repo(remote) == (added if is_same else "")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/pod/b/train.yaml", "b/train.yaml"),
        ("/pod/train.yaml", ""),
        ("/pod/small/config.yaml", "small.yaml"),
        ("/pod/config.yaml", ""),
    ],
)
def test_a_config_is_matched_in_the_repo_only_where_one_file_fits(path, expected):
    repo = dict.fromkeys(["a/train.yaml", "b/train.yaml", "small.yaml"], b"lr: 1")

    found = repo_configs.match(
        path, b"lr: 2", list(repo), lambda names: {n: repo[n] for n in names}
    )

    assert found == expected
