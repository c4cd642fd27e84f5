"""A folder that is watched while its trainer writes to it."""

import json
import shutil
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.access import get_run
from runs import editing
from runs.errors import Forbidden, NotFound, TailboardError
from runs.hosts import grants
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.series.summary import summaries
from runs.tailing import manage_logs, step_keys
from runs.trainers.models import Trainer
from tests.support.factories import make_user
from tests.support.folders import Watching, hf_loss, print_hf, write, write_checkpoint, write_events
from tests.support.repos import GitRepo


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "job").mkdir()
    return tmp_path / "job"


@pytest.fixture
def admin(db):
    return make_user()


@pytest.fixture
def watch(admin, folder):
    return lambda path=folder, actor=admin, **options: Watching(path, actor, **options).settle()


def test_a_restart_continues_the_curves_of_the_event_file_before(folder, watch):
    write_events(folder, range(1, 6))
    watching = watch()

    write_events(folder, range(4, 8), started=100)

    assert watching.settle().steps() == [1, 2, 3, 4, 5, 4, 5, 6, 7]
    assert (watching.metrics(), watching.resumes(), watching.run.logs.count()) == (["loss"], 1, 1)


def test_the_hosts_follower_finds_a_new_file_by_itself(folder, watch, settings):
    settings.HOST_WATCHERS = [name for name in settings.HOST_WATCHERS if "folder" in name]
    watching = watch()
    write_events(folder, [1, 2])

    watching.poller.check_host()
    watching.poller.poll()

    assert watching.steps() == [1, 2]


def test_an_older_event_file_is_still_read_after_a_newer_one_appears(folder, watch):
    write_events(folder, [1, 2])
    write_events(folder, [2], started=1, tag="score")
    watching = watch()

    write_events(folder, [3])

    assert watching.settle().steps() == [1, 2, 3]
    assert watching.steps("score") == [2]


def test_ranks_that_write_the_same_steps_give_each_step_once(folder, watch):
    for rank in (0, 1):
        write_events(folder, range(1, 4), rank=rank)
    watching = watch()

    for rank, steps in ((1, [4]), (0, [4, 5]), (1, [5, 6]), (0, [6])):
        write_events(folder, steps, rank=rank)
        watching.settle(1)

    assert (watching.steps(), watching.resumes()) == ([1, 2, 3, 4, 5, 6], 0)


def test_train_and_validation_are_one_run_whose_step_is_the_latest(folder, watch):
    write_events(folder / "train", range(1, 10))
    watching = watch()

    write_events(folder / "validation", [5])
    write_events(folder / "train", [10])

    assert watching.settle().metrics() == ["train/loss", "validation/loss"]
    assert summaries([watching.run])[watching.run.pk].step == 10
    assert not Group.objects.exists()


def test_a_long_history_in_several_files_is_backfilled_before_a_second_logger_is_read(
    folder, watch
):
    write_events(folder / "tb", range(30_000))
    write_events(folder / "tb", range(30_000, 30_010), started=1)
    write(folder / "wide.csv", "step,loss,own\n0,0,7\n1,0.25,8\n")

    watching = watch().settle(3)

    assert watching.steps() == list(range(30_010))
    assert watching.metrics() == ["loss", "own"]


def test_checkpoints_come_and_go_and_no_row_is_stored_twice(folder, watch):
    first = write_checkpoint(folder, 20)
    watching = watch()

    whole = (second := write_checkpoint(folder, 40)).read_text()
    second.write_text(whole[:100])
    shutil.rmtree(first.parent)
    watching.settle(5)
    second.write_text(whole)

    assert watching.settle().points() == [(step, hf_loss(step)) for step in (10, 20, 30, 40)]
    assert (watching.run.step_budget, watching.resumes()) == (100, 0)


def test_a_new_start_in_the_same_folder_is_read_though_its_checkpoint_is_lower(folder, watch):
    write_checkpoint(folder, 30, written_at=time.time() - 60)
    watching = watch()

    write_checkpoint(folder, 20, scale=2)

    assert watching.settle(5).points()[3:] == [(10, hf_loss(10, 2)), (20, hf_loss(20, 2))]


def test_the_console_gives_the_rows_before_and_between_checkpoints(folder, watch):
    print_hf(folder / "nohup.out", [10, 20])
    watching = watch()
    assert watching.steps() == [10, 20]

    write_checkpoint(folder / "out", 30)
    watching.settle()
    print_hf(folder / "nohup.out", [30, 40, 50])
    assert watching.settle(3).steps() == [10, 20, 30, 40, 50]

    write_checkpoint(folder / "out", 60)
    assert watching.settle().steps() == [10, 20, 30, 40, 50, 60]
    assert (watching.run.logs.count(), watching.resumes()) == (1, 0)


def test_what_other_jobs_printed_to_the_same_file_is_not_this_runs(folder, watch):
    print_hf(folder / "nohup.out", range(10, 90, 10), scale=5)
    print_hf(folder / "nohup.out", [10, 20, 30])
    print_hf(folder / "nohup.out", range(10, 90, 10), scale=7)
    write_checkpoint(folder / "out", 20)

    *saved, printed = watch().settle().points()

    assert saved == [(10, hf_loss(10)), (20, hf_loss(20))]
    assert printed == (30, pytest.approx(hf_loss(30), rel=1e-3))


def test_before_the_first_checkpoint_earlier_experiments_rows_are_left_out(folder, watch):
    print_hf(folder / "nohup.out", range(10, 110, 10), scale=5)
    print_hf(folder / "nohup.out", [10, 20, 30], scale=7)
    print_hf(folder / "nohup.out", [10, 20])
    watching = watch()
    print_hf(folder / "nohup.out", [30])

    assert (watching.settle().steps(), watching.resumes()) == ([10, 20, 30], 0)
    assert watching.points()[0][1] == pytest.approx(hf_loss(10), rel=1e-3)


def test_a_printed_resume_is_no_new_experiment(folder, watch):
    print_hf(folder / "nohup.out", [10, 20, 30, 40, 30, 40])

    assert watch().steps() == [10, 20, 30, 40, 30, 40]


def test_a_live_trainer_that_has_printed_no_row_does_not_get_those_of_one_that_ended(folder, admin):
    print_hf(folder / "nohup.out", [10, 20], scale=5)
    write(folder / "nohup.out", "\n{'train_runtime': 2.5, 'epoch': 0.2}\n", append=True)
    watching = Watching(folder, admin)
    Trainer.objects.create(run=watching.run, pid=1, started_at=timezone.now())
    watching.settle()
    print_hf(folder / "nohup.out", [10])

    assert watching.settle().points() == [(10, pytest.approx(hf_loss(10), rel=1e-3))]


def test_a_trainer_that_lives_on_after_its_summary_keeps_its_rows(folder, admin):
    print_hf(folder / "nohup.out", [10, 20])
    write(folder / "nohup.out", "\n{'train_runtime': 120.5, 'epoch': 0.2}\n", append=True)
    watching = Watching(folder, admin)
    Trainer.objects.create(
        run=watching.run, pid=1, started_at=timezone.now() - timedelta(minutes=3)
    )

    assert watching.settle().steps() == [10, 20]


def test_the_first_checkpoint_removes_the_rows_that_an_earlier_experiment_printed(folder, watch):
    print_hf(folder / "nohup.out", [10, 20, 30], scale=5)
    watching = watch()
    print_hf(folder / "nohup.out", [10, 20])
    watching.settle()

    write_checkpoint(folder / "out", 20)

    assert watching.settle(3).points() == [(10, hf_loss(10)), (20, hf_loss(20))]


def test_a_resume_from_the_last_checkpoint_shows_on_the_console(folder, watch):
    write_checkpoint(folder / "out", 20)
    print_hf(folder / "nohup.out", [10, 20, 30, 40])
    watching = watch().settle()

    print_hf(folder / "nohup.out", [30], scale=2)

    assert (watching.settle().steps(), watching.resumes()) == ([10, 20, 30, 40, 30], 1)


def test_printed_rows_without_a_step_give_way_to_the_first_checkpoint(folder, watch):
    write(folder / "nohup.out", "{'loss': 0.07, 'epoch': 0.1}\n{'loss': 0.04, 'epoch': 0.2}\n")
    watching = watch()
    assert watching.run.logs.get().rows == 2

    write_checkpoint(folder / "out", 20)

    assert watching.settle(3).points() == [(10, hf_loss(10)), (20, hf_loss(20))]


def test_two_loggers_give_each_metric_once_whichever_writes_first(folder, watch):
    table = write(folder / "csv/version_0/metrics.csv", "step,loss,only_csv\n1,0.25,9\n")
    watching = watch()

    write_events(folder / "tb/version_0", [1, 2])
    write_events(folder / "tb/version_0", [2], tag="only_tb")
    write(table, "2,0.5,8\n", append=True)

    assert watching.settle().metrics() == ["loss", "only_csv", "only_tb"]
    assert watching.steps() == [1, 2]


def test_a_metric_of_the_same_name_with_other_values_is_kept(folder, watch):
    write_events(folder, [1, 2])
    write(folder / "eval.csv", "step,loss\n1,7\n")

    assert watch().metrics() == ["loss", "loss (eval.csv)"]


def test_an_empty_folder_is_waited_for_and_its_config_and_output_are_picked_up(folder, watch):
    watching = watch(folder / "later")
    assert "does not exist yet" in watching.attached.warnings[0]

    write(folder / "later/metrics.jsonl", '{"step": 1, "loss": 2}\n')
    write(folder / "later/args.yaml", "lr: 0.1\n")
    output = write(folder / "later/train.log", "Starting\n")

    assert watching.settle().points() == [(1, 2)]
    config = watching.run.configs.get()
    assert (config.path, config.is_dump) == (str(folder / "later/args.yaml"), True)
    assert watching.run.output_path == str(output)


def test_a_users_choices_outlast_new_files(folder, watch, admin):
    write_checkpoint(folder, 20)
    write(folder / "extra.csv", "step,score\n")
    write(folder / "extra.csv", "1,2\n", append=True)
    write(folder / "a.out", "Starting\n")
    watching = watch()
    editing.edit(watching.run, actor=admin, step_budget=7, output_path="")
    manage_logs.stop_following(watching.run.logs.get(path__endswith=".csv"), actor=admin)
    step_keys.set_step_key(watching.run.logs.get(closed=False), "epoch", actor=admin)

    write_checkpoint(folder, 30)
    write(folder / "b.out", "Starting\n")

    log = watching.settle().run.logs.get(closed=False)
    assert (log.rows, log.step_key) == (3, "epoch")
    assert (watching.run.step_budget, watching.run.output_path) == (7, "")


def _trial(folder, name, **settings):
    write(folder / name / "hparams.yaml", json.dumps(settings))
    write_events(folder / name, [1, 2])


def test_a_folder_of_runs_is_a_group_named_by_what_differs(folder, watch, admin):
    _trial(folder, "version_0", lr=0.1, seed=0, layers=2)
    _trial(folder, "version_1", lr=0.1, seed=1, layers=2)
    watching = watch()
    assert watching.names() == ["seed=0", "seed=1"]
    editing.edit(Run.objects.get(name="seed=1"), actor=admin, name="best")

    _trial(folder, "version_2", lr=0.01, seed=0, layers=2)

    assert watching.settle().names() == ["best", "lr=0.01,seed=0", "lr=0.1,seed=0"]
    assert watching.steps(run="lr=0.01,seed=0") == [1, 2]


def test_an_old_name_tells_the_new_one_and_another_experiment_renames_nothing(folder, watch):
    for lr in (1, 2):
        _trial(folder / "a", f"version_{lr}", lr=lr, seed=0)
    write_events(folder / "a/base", [1])
    watching = watch()

    _trial(folder / "b", "version_7", width=1)
    assert watching.settle().names() == ["b", "base", "lr=1", "lr=2"]

    _trial(folder / "a", "version_3", lr=1, seed=1)
    watching.settle()
    with pytest.raises(NotFound, match="renamed it to 'lr=1,seed=0'"):
        get_run("lr=1")


@pytest.mark.parametrize("steps", [[1, 2, 30], [1, 50, *range(31)]], ids=["once", "restarted"])
def test_a_final_result_without_a_step_does_not_set_the_runs_step_back(folder, watch, steps):
    write_events(folder, steps)
    watching = watch()

    write_events(folder / "1790000100.5", [0], started=100, tag="accuracy")

    assert watching.settle().steps("hparams/accuracy") == [0]
    assert summaries([watching.run])[watching.run.pk].step == 30


def test_a_restart_sets_the_runs_step_back_to_zero(folder, watch):
    write_events(folder, [0, 30], tag="score")
    write_events(folder, [0, 30])
    watching = watch()

    write_events(folder, [0], started=100)

    assert summaries([watching.settle().run])[watching.run.pk].step == 0


@pytest.mark.parametrize("runs", [["a"], ["a", "b"]])
def test_a_repo_with_no_config_to_compare_gives_a_warning(folder, watch, runs):
    repo = GitRepo(folder.parent / "repo")
    repo.commit({"config.yaml": "lr: 1\n"})
    for name in runs:
        write_events(folder / name, [1])

    (warning,) = watch(repo=repo.url, repo_configs=["config.yaml"]).attached.warnings

    assert warning.startswith(f"No config file was found for {folder}")
    assert ("and 1 other run," in warning) == (len(runs) == 2)


def test_a_deleted_run_is_not_added_again_when_it_gains_a_logger(folder, watch, admin):
    for name in "ab":
        write_events(folder / name / "tb", [1])
    watching = watch()
    editing.delete(Run.objects.get(name="a"), actor=admin, confirmation="a")

    write(folder / "a/csv/metrics.csv", "step,loss\n1,2\n")

    assert watching.settle().names() == ["b"]


def test_a_folder_that_comes_to_hold_a_second_run_becomes_a_group(folder, watch):
    write_events(folder / "first", [1, 2])
    watching = watch()
    assert watching.attached.group is None

    write_events(folder / "another", [7])
    write_events(folder / "first", [3], started=50)

    assert watching.settle().settle().names() == ["another", "first"]
    assert (watching.steps(run="first"), watching.steps(run="another")) == ([1, 2, 3], [7])


def test_a_run_is_named_by_settings_that_are_written_after_its_first_rows(folder, watch):
    _trial(folder, "a", lr=0.1)
    write_events(folder / "b", [1])
    watching = watch()
    assert watching.names() == ["a", "b"]

    write(folder / "b/hparams.yaml", "lr: 0.2\n")

    assert watching.settle().names() == ["lr=0.1", "lr=0.2"]


def test_a_logger_outside_a_runs_own_folder_stays_part_of_the_run(folder, watch):
    for number in "01":
        write_events(folder / f"tb/version_{number}", [1])
        write(folder / f"csv/version_{number}/metrics.csv", "step,score\n1,2\n")
        write(folder / f"tb/version_{number}/train.log", "Starting\n")
    watching = watch()

    write_events(folder / "tb/version_1", [2], started=50)

    assert watching.settle().steps(run="version_1") == [1, 2]
    assert Run.objects.get(name="version_1").output_path.endswith("tb/version_1/train.log")


def test_a_second_logger_that_is_given_as_a_log_adds_only_its_own_metrics(folder, watch):
    write(folder / "metrics.csv", "step,loss\n1,0.25\n")
    write_events(folder.parent / "tb", [1], tag="score")
    events = write_events(folder.parent / "tb", [1])

    assert watch(logs=[str(events)]).metrics() == ["loss", "score"]


def test_a_file_or_a_pattern_is_refused_as_a_folder(folder, watch):
    with pytest.raises(TailboardError, match=r"is a file\. Give it as --log"):
        watch(write(folder / "metrics.csv"))
    with pytest.raises(TailboardError, match="no path can be a pattern"):
        watch(folder / "*")


@pytest.fixture
def operator(admin, folder):
    user = make_user("operator")
    grants.grant(user, Host.objects.local(), str(folder), actor=admin)
    return user


def test_an_operator_watches_only_a_granted_folder_and_output(folder, watch, operator):
    write_checkpoint(folder, 20)

    with pytest.raises(Forbidden):
        watch(folder.parent, operator)
    with pytest.raises(Forbidden):
        watch(folder, operator, output=str(write(folder.parent / "nohup.out")))


@pytest.mark.parametrize("runs", [["a"], ["a", "b"]])
def test_no_link_leads_an_operators_folder_out_of_the_grant(folder, watch, operator, runs):
    outside = write_events(folder.parent / "private", [1, 2, 9], tag="private")
    own = [write_events(folder / name, [1]) for name in runs]
    (folder / "linked").symlink_to(outside.parent)
    (folder / "a" / f"{outside.name}.link").symlink_to(outside)
    watching = watch(folder, operator)
    later = write_events(folder / "a", [2], started=50)
    watching.settle()

    for path in (own[0], later):
        path.unlink()
        path.symlink_to(outside)
    watching.poller.poll()

    assert Run.objects.count() == len(runs)
    log = Run.objects.order_by("pk").first().logs.get()
    assert (log.rows, "outside" in log.error) == (2, True)


def test_a_withdrawn_grant_adds_no_more_files(folder, watch, operator, admin):
    write_events(folder, [1])
    watching = watch(folder, operator)
    grants.withdraw(operator, operator.grants.get().pk, actor=admin)

    write_events(folder, [2], started=50)

    assert watching.settle().steps() == [1]
    assert "no folder granted to you" in watching.run.folder.error
