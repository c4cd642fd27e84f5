import pytest

from configsync.actions import launch as launches
from configsync.actions.confirmation import beginning
from configsync.actions.launch import Launch, LaunchText
from runs.errors import TailboardError
from runs.secrets import MASK, mask_secrets

WORDS = ["python", "train.py", "--name", "it's a; $test", "--api-key", "abc def 123", "pass=9x8y7z"]
LAUNCH = Launch(WORDS, "/work", {"PATH": "/venv/bin"}, "/work/out.log", "/work/err.log")


def edited(**typed):
    launch = launches.edited(LAUNCH, LaunchText(**typed), mask_secrets)
    launches.check(launch)
    return launch


def test_a_form_that_comes_back_as_it_was_shown_changes_nothing():
    shown = launches.as_text(LAUNCH, mask_secrets)

    assert "abc" not in shown.command and "123" not in shown.command and MASK in shown.command
    assert launches.edited(LAUNCH, shown, mask_secrets) == LAUNCH


def test_an_edit_keeps_the_secrets_whose_masks_it_leaves_in_place():
    command = launches.as_text(LAUNCH, mask_secrets).command

    assert edited(command=f"{command} \\\r\n  --resume").arguments == [*WORDS, "--resume"]


def test_variables_are_read_as_people_paste_them():
    typed = 'export CUDA_VISIBLE_DEVICES="0,1"\r\n\r\n PATH=/bin \r\n'

    assert edited(variables=typed).variables == {"CUDA_VISIBLE_DEVICES": "0,1", "PATH": "/bin"}
    assert edited(more_variables="PYTHONPATH=src").variables.keys() == {"PATH", "PYTHONPATH"}


def test_an_edited_output_takes_both_streams_and_may_be_relative():
    launch = edited(folder="/other", output="new.log")

    assert (launch.output, launch.error_output) == ("/other/new.log", "/other/new.log")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"command": "nohup python train.py > log &"}, "No shell runs the command"),
        ({"command": "python train.py --data ~/data"}, "`~` would not work"),
        ({"command": "python 'train.py"}, "no closing quotation"),
        ({"command": "CUDA_VISIBLE_DEVICES=1 python train.py"}, "must start with a program"),
        ({"command": f"python train.py --other {MASK}"}, "which secret"),
        ({"command": "python \0"}, "plain text"),
        ({"command": " "}, "command is not known"),
        ({"command": "x" * 30_000}, "20,000 characters"),
        ({"folder": "work"}, "absolute path"),
        ({"variables": "HF_TOKEN=abc"}, "Tailboard sets only those of Python"),
        ({"variables": "PATH=/venv/bin:$PATH"}, "no shell expands it"),
    ],
)
def test_an_edit_that_would_not_do_what_it_seems_to_is_refused(typed, cause):
    with pytest.raises(TailboardError, match=cause):
        edited(**typed)


@pytest.mark.parametrize(
    ("first", "last", "now", "resumed"),
    [
        (1, 500, 501, True),
        (0, 1900, 1000, True),
        (10, 500, 10, False),
        (5000, 9000, 0, False),
        # A fresh start that now logs every 100 steps, and no longer every step.
        (1, 5000, 100, None),
        (2048, 2048, 2100, None),
        (None, 500, 501, None),
    ],
)
def test_only_a_first_row_well_past_the_runs_beginning_shows_a_resume(first, last, now, resumed):
    assert beginning(first, last, now).resumed is resumed
