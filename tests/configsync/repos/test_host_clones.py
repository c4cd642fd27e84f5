"""A run with no repo but the clone on its host."""

from contextlib import closing

import pytest

from configsync import repo_sync, run_rules, sources
from configsync.models import Repo
from configsync.pushes import approvals
from configsync.pushes.proposals import Intent
from configsync.reporting import drift_status
from runs.errors import Forbidden, TailboardError
from runs.hosts import grants
from runs.models import Run
from runs.spec import WatchSpec
from tests.support.entry_points import attach
from tests.support.factories import make_run
from tests.support.polling import Poller
from tests.support.pushing import ssh_host, user, written
from tests.support.repos import GitRepo

pytestmark = pytest.mark.django_db

CONFIG = "lr: 0.1\nwidth: 64\n"


@pytest.fixture
def clone(tmp_path, settings):
    settings.DATA_DIR = tmp_path / "data"
    made = GitRepo(tmp_path / "granted" / "project")
    made.commit({"configs/a.yaml": CONFIG, "tailboard.toml": 'hot = ["lr"]\n'}, "Add the config")
    return made


def watch(clone, *, host=None, actor=None, **options):
    run = make_run("run", host=host)
    spec = WatchSpec(
        [],
        config=f"{clone.folder}/configs/a.yaml",
        host_repo=f"{clone.folder}/configs",
        repo_configs=["configs/a.yaml"],
        **options,
    )
    attach(run, spec, actor or user("admin"))
    return run


def drift():
    run = Run.objects.get()
    with closing(Poller(run.host)) as poller:
        poller.poll()
        poller.check_host()
    return drift_status.drift_json(run)


def test_an_edit_on_the_host_drifts_from_the_clones_head_and_a_push_undoes_it(clone, sshd):
    run = watch(clone, host=ssh_host(sshd))
    before = drift()
    assert before["state"] == "in_sync"
    assert "commits made elsewhere are not seen" in before["notes"][0]

    clone.write({"configs/a.yaml": CONFIG.replace("0.1", "0.2")})
    [change] = drift()["changes"]
    assert (change["repo"], change["live"], change["reload"]) == ("0.1", "0.2", "hot")
    assert change["cause"] == "The file on the host changed."

    written(approvals.request(run.configs.get(), Intent(), actor=user("admin")))
    assert drift()["state"] == "in_sync"
    assert clone.git("status", "--short") == ""


def test_a_commit_in_the_clone_brings_its_config_and_its_rules(clone):
    watch(clone)
    clone.write({"configs/a.yaml": CONFIG.replace("64", "128")})
    assert drift()["state"] == "drifted"

    clone.commit({"tailboard.toml": 'restart = ["width"]\n'})

    assert drift()["state"] == "in_sync"
    assert run_rules.stated_rules(Run.objects.get().watch).reload_of("width") == "restart"


def test_a_clone_that_is_deleted_makes_the_drift_unknown(clone, tmp_path):
    watch(clone)
    assert drift()["state"] == "in_sync"
    # The clone around it must not take its place.
    clone.folder.joinpath(".git").rename(tmp_path / "granted" / ".git")

    after = drift()

    assert after["state"] == "unknown"
    assert "is not in a git clone" in " ".join(after["notes"])


def test_a_confirmed_repo_wins_over_the_clone_and_can_replace_it(clone, tmp_path, client):
    run = watch(clone)
    client.force_login(user("admin"))
    drift()
    assert "commits made elsewhere are not seen" in client.get("/runs/run/drift/").text
    clone.git("clone", "--quiet", "--bare", ".", str(tmp_path / "origin.git"))

    sources.follow(run, repo=str(tmp_path / "origin.git"), actor=user("admin"))

    assert (drift()["state"], drift()["notes"]) == ("in_sync", [])
    run.delete()
    assert watch(clone, repo=str(tmp_path / "origin.git")).watch.repo.host is None


def test_an_operator_needs_a_grant_that_holds_the_whole_clone(clone, tmp_path):
    operator, host = user("operator"), make_run("other").host

    def attempt():
        Run.objects.all().delete()
        return watch(clone, actor=operator)

    with pytest.raises(Forbidden):
        attempt()
    narrow = grants.grant(operator, host, f"{clone.folder}/configs", actor=user("admin"))
    with pytest.raises(TailboardError, match="outside the granted folder"):
        attempt()
    narrow.delete()
    grants.grant(operator, host, str(tmp_path / "granted"), actor=user("admin"))
    run = attempt()
    assert drift()["state"] == "in_sync"

    clone.folder.joinpath(".git").rename(tmp_path / "elsewhere.git")
    clone.write({".git": f"gitdir: {tmp_path}/elsewhere.git\n"})
    repo_sync.sync_repo(Repo.objects.get(), also=run)

    assert "outside the granted folder" in Run.objects.get().watch.repo_error
