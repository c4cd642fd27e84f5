"""What `tailboard up --logdir` watches."""

import pytest
from click.testing import CliRunner

from dashboard.cli.server.server import up
from dashboard.local import logdir
from runs.groups import service
from runs.models import Group, Run
from tests.support.factories import make_run
from tests.support.folders import write, write_events

pytestmark = pytest.mark.django_db


def names():
    return sorted(Run.objects.values_list("name", flat=True))


def test_runs_in_subfolders_keep_their_names_and_are_not_added_twice(tmp_path):
    folder = tmp_path / "mnist" / "runs"
    write_events(folder / "small", [1])

    assert logdir.watch(folder) == ("/?group=runs", [])
    write_events(folder / "large", [1], started=100)
    service.scan(Group.objects.get().pk)

    assert logdir.watch(folder) == ("/?group=runs", [])
    assert names() == ["large", "small"]


def test_a_second_folder_of_the_same_name_is_named_after_its_project(tmp_path):
    for project in ("mnist", "cifar"):
        write_events(tmp_path / project / "out" / f"{project}-small", [1])

    pages = [logdir.watch(tmp_path / project / "out")[0] for project in ("mnist", "cifar")]

    assert pages == ["/?group=out", "/?group=cifar"]


def test_a_folder_that_is_one_run_gets_a_free_name_once(tmp_path):
    make_run("bert")
    for split in ("train", "validation"):
        write_events(tmp_path / "bert" / "logs" / split, [1])

    pages = [logdir.watch(tmp_path / "bert")[0] for _ in range(2)]

    assert (pages, names()) == (["/runs/bert-2/"] * 2, ["bert", "bert-2"])


def test_a_folder_that_does_not_exist_yet_is_waited_for(tmp_path):
    _, (warning,) = logdir.watch(tmp_path / "later")
    write_events(tmp_path / "later", [1])
    service.scan(Group.objects.get().pk)

    assert "waits for it" in warning
    assert names() == ["later"]


def test_a_file_is_refused_before_anything_starts(tmp_path):
    done = CliRunner().invoke(up, ["--logdir", str(write(tmp_path / "metrics.csv"))])

    assert (done.exit_code, "is a file" in done.output) == (2, True)
