"""Which process trains a run, where only command lines and folders can tell."""

from datetime import UTC, datetime, timedelta

import pytest

from runs.trainers import config_arguments, linking
from runs.trainers.linking import Candidate, RunFiles, Situation

START = datetime(2026, 1, 1, tzinfo=UTC)
GROWING = Situation(has_grown=True)


def process(pid, command, **fields):
    words, fields = ("python", *command.split()), {"folder": "/work", **fields}
    return Candidate(START + timedelta(seconds=pid), pid, script_arguments=words, **fields)


def choices(candidates, logs, situation=GROWING, **files):
    shared = frozenset({"/work", "/work/out"} if len(logs) > 1 else ())
    runs = {n: RunFiles(frozenset({log}), shared=shared, **files) for n, log in enumerate(logs)}
    fits = linking.fits_by_run(candidates, runs)
    elsewhere = {c for c in candidates if sum(c in own for own in fits.values()) > 1}
    found = [linking.choose(runs[n], fits[n], situation, elsewhere=elsewhere) for n in runs]
    return [choice.tied or [each.pid for each in choice.added] for choice in found]


def test_the_runs_of_a_sweep_are_told_apart_by_their_arguments():
    sweep = [process(1, "train.py --lr 1e-2 --seed 1"), process(2, "train.py --lr 1e-3 --seed 1")]
    logs = ["/work/out/lr0.001_seed1/log.csv", "/work/out/lr0.01_seed1/log.csv"]

    assert choices(sweep, logs) == [[2], [1]]
    assert choices(sweep, logs[:1]) == [[2]]


@pytest.mark.parametrize("commands", [("t.py --lr 1", "t.py --lr 2"), ("t.py", "t.py")])
def test_processes_that_fit_equally_are_named_and_are_not_two_trainers(commands):
    sweep = [process(pid, command) for pid, command in enumerate(commands, 1)]
    tie = ["process 1", "process 2"]

    assert choices(sweep, ["/work/out/a/log.csv", "/work/out/b/log.csv"]) == [tie, tie]
    assert choices(sweep, ["/work/out/version_7/log.csv"]) == [tie]


def test_the_same_command_twice_on_a_fixed_log_is_two_trainers():
    assert choices([process(1, "t.py"), process(2, "t.py")], ["/work/out/log.csv"]) == [[1, 2]]


def test_other_commands_are_two_trainers_only_if_the_rows_show_two_writers():
    first, second = process(1, "t.py --out out"), process(2, "t.py --out out --resume")

    for interleaved, added in ((False, []), (True, [2])):
        situation = Situation([first], has_two_writers=lambda answer=interleaved: answer)
        assert choices([first, second], ["/work/out/log.csv"], situation) == [added]


def test_an_evaluation_on_the_same_config_is_no_second_trainer():
    trainer, other = process(1, "train.py --config c.yaml"), process(2, "eval.py --config c.yaml")
    configs = frozenset({"/work/c.yaml"})

    assert choices([trainer, other], ["/work/log.csv"], configs=configs) == [[1]]


def test_a_folder_alone_links_nothing_until_the_log_grows():
    first = Situation(is_first_search=True, written_at=START + timedelta(hours=1))

    assert choices([process(1, "serve.py")], ["/work/log.csv"], first) == [[]]
    assert choices([process(1, "serve.py")], ["/work/log.csv"]) == [[1]]
    assert choices([process(1, "-m ipykernel_launcher")], ["/work/log.csv"]) == [[]]
    assert choices([process(1, "train.py", folder="/")], ["/work/log.csv"]) == [[]]


def test_after_an_ending_only_the_same_trainer_is_linked_before_it_writes():
    ended = Situation(previous=process(1, "train.py --lr 1"))
    commands = ["train.py --lr 1", "train.py --lr 2", "plot.py out/log.csv"]

    found = [choices([process(2, each)], ["/work/out/log.csv"], ended) for each in commands]

    assert found == [[[2]], [[]], [[]]]


def test_a_watchdog_gives_way_to_the_trainer_that_it_started():
    watchdog = process(1, "watchdog.py", output="/work/out.txt")
    trainer = process(2, "main.py", output="/work/out.txt", ancestors=frozenset({1}))
    output = frozenset({"/work/out.txt"})

    assert choices([watchdog, trainer], ["/work/log.csv"], output=output) == [[2]]


def test_a_data_loader_that_was_left_behind_is_no_trainer():
    loader = process(2, "train.py", written=frozenset({"/work/log.csv"}), is_fork=True)

    assert choices([loader], ["/work/log.csv"], Situation(previous=process(1, "train.py"))) == [[]]


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        ("--config a.yaml", ["a.yaml"]),
        ("--config-file=a.YML --seed 1", ["a.YML"]),
        ("a.yaml", ["a.yaml"]),
        ("--lr=1 a.yaml", ["a.yaml"]),
        ("@a.yaml", ["a.yaml"]),
        ("cfg=a.yaml", ["a.yaml"]),
        ("--data coco.yaml other.yaml --model_config m.yaml data=d.yaml", []),
        ("--config a.json", []),
    ],
)
def test_only_a_file_given_as_the_config_counts_as_another_config(arguments, given):
    assert config_arguments.configs_given(arguments.split(), ["/work/c.yaml"]) == given


def test_in_a_home_folder_only_a_program_that_looks_like_a_trainer_is_linked():
    logs = ["/home/me/runs/a/log.csv"]

    assert choices([process(1, "bot.py", folder="/home/me")], logs) == [[]]
    assert choices([process(1, "train.py", folder="/home/me")], logs) == [[1]]
