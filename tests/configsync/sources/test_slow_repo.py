"""While git fetches, no row is held, and what others change meanwhile is not overwritten."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction

from configsync import repo_sync, sources
from configsync.models import Repo, Watch
from configsync.repos import cache
from runs import attaching, editing
from runs.errors import NotFound, TailboardError
from runs.groups import service
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.spec import WatchSpec
from tests.support.scenes import (
    CONFIG,
    scene,  # noqa: F401
)

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def remote(scene):  # noqa: F811
    scene.start(repo=scene.repo.url)
    return scene


@pytest.fixture
def during_fetch(monkeypatch):
    """Calls a function on another database connection, as each fetch ends. Returns its results."""

    def arrange(function):
        fetch, results = cache.open_repo, []

        def elsewhere():
            with closing(connection):
                return function()

        def slow_fetch(*arguments, **options):
            reader = fetch(*arguments, **options)
            with ThreadPoolExecutor() as pool:
                results.append(pool.submit(elsewhere).result())
            return reader

        monkeypatch.setattr(cache, "open_repo", slow_fetch)
        return results

    return arrange


@transaction.atomic
def held_tables():
    return [
        model.__name__
        for model in (Host, Run, Group, Watch, Repo)
        if len(model.objects.select_for_update(skip_locked=True)) < model.objects.count()
    ]


def watch(remote, log):
    spec = WatchSpec([log], repo=remote.repo.url, repo_configs=["train.yaml"])
    return attaching.attach("other", Host.objects.local(), spec, actor=remote.admin)


@pytest.mark.parametrize(
    "change",
    [
        lambda remote: watch(remote, str(remote.log)),
        lambda remote: watch(remote, f"{remote.folder}/*.jsonl"),
        lambda remote: sources.follow(remote.run, repo=remote.repo.url, actor=remote.admin),
        lambda remote: sources.pin(remote.run, actor=remote.admin),
        lambda remote: sources.add_config(
            remote.run, path="", layers=["train.yaml"], actor=remote.admin
        ),
    ],
    ids=["watch", "pattern", "follow", "pin", "add_config"],
)
def test_no_row_is_held_while_git_fetches(remote, during_fetch, change):
    held = during_fetch(held_tables)

    change(remote)

    assert held and not any(held)


def test_a_newer_commit_that_was_stored_during_the_fetch_is_kept(remote, during_fetch):
    commits = []

    def commit_once():
        if not commits:
            commits.append(remote.repo.commit({"train.yaml": CONFIG.replace("70", "30")}))
            repo_sync.refresh(remote.run)

    during_fetch(commit_once)

    sources.add_config(remote.run, path="", layers=["train.yaml"], actor=remote.admin)

    assert remote.run.watch.commit == commits[0]
    assert list(remote.changes) == ["max_turns"]


def test_a_run_that_finished_during_the_fetch_keeps_its_verdict(remote, during_fetch):
    during_fetch(lambda: Run.objects.update(activity="finished"))

    with pytest.raises(TailboardError, match="has finished"):
        sources.pin(remote.run, actor=remote.admin)

    assert remote.run.watch.pinned == ""


def test_a_run_that_was_deleted_during_the_fetch_is_named(remote, during_fetch):
    during_fetch(lambda: editing.delete(remote.run, actor=remote.admin, confirmation="run"))

    with pytest.raises(NotFound, match="has been deleted"):
        sources.pin(remote.run, actor=remote.admin)


def test_a_pattern_that_was_stopped_during_the_fetch_makes_no_run(remote, during_fetch):
    group = watch(remote, f"{remote.folder}/*.csv").group
    (remote.folder / "late.csv").touch()
    during_fetch(lambda: service.stop(group, actor=remote.admin))

    service.scan(group.pk)

    assert not group.runs.exists()
