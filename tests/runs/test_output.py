import re

import pytest

from runs import crypto
from runs.models import Output
from runs.secrets import MASK
from runs.tailing import output, terminal
from tests.support.factories import make_run
from tests.support.polling import Poller


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"\x1b[1;31merror\x1b[0m: no", "error: no"),
        (b" 10%|#  |\r 50%|## |\r100%|###|\r", "100%|###|"),
        (b"1/2 [..]\x08\x08\x08\x08\x08\x08\x08\x082/2 [==]", "2/2 [==]"),
        (b"\x1b]0;title\x07\x1b[2K\x1b[Aplain\0", "plain"),
        (b"caf\xe9 \xe2\x86\x92", "caf\ufffd →"),
    ],
)
def test_a_line_reads_as_a_terminal_would_leave_it(printed, shown):
    assert terminal.shown(printed) == shown


class Printer:
    def __init__(self, path):
        self.path = path
        self.run = make_run(output_path=str(path))
        self.follower = Poller(self.run.host)

    def print(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        self.follower.poll()

    @property
    def lines(self):
        return [line.text for line in output.lines_after(self.run, 0)]


@pytest.fixture
def trainer(transactional_db, tmp_path):
    printer = Printer(tmp_path / "train.log")
    yield printer
    printer.follower.close()


def test_lines_arrive_once_and_only_later_ones_count_as_live(trainer):
    trainer.print(b"old\nhal")
    trainer.print(b"f\n")
    trainer.follower = Poller(trainer.run.host)
    trainer.print(b"")

    stored = output.lines_after(trainer.run, 0)
    assert [(line.text, line.live) for line in stored] == [("old", False), ("half", True)]
    assert b"half" not in bytes(stored[1].sealed)


def test_a_progress_bar_is_one_line_that_changes(trainer):
    trainer.print(b"\r 10%")
    trainer.print(b"\r 60%")
    assert (trainer.lines, output.unfinished_line(Output.objects.get())) == ([], " 60%")

    trainer.print(b"\r100%\r")
    trainer.print(b"\n")
    assert (trainer.lines, output.unfinished_line(Output.objects.get())) == (["100%"], "")


def test_a_replaced_file_is_read_from_its_start(trainer):
    trainer.print(b"first\n")
    trainer.path.write_bytes(b"another and longer\n")
    trainer.print(b"")
    trainer.print(b"")

    assert trainer.lines == ["first", "── the file was replaced ──", "another and longer"]


def test_a_renamed_file_is_read_to_its_end_before_the_new_one(trainer):
    trainer.print(b"first\n")
    with trainer.path.open("ab") as file:
        file.write(b"Traceback\nKilled")
    trainer.path.rename(trainer.path.with_suffix(".old"))
    trainer.print(b"again\n")

    assert trainer.lines == ["first", "Traceback", "Killed", "── the file was replaced ──", "again"]


def test_zero_bytes_that_become_text_are_waited_for(trainer):
    trainer.print(b"first\n" + b"\0" * 7 + b"third\n")
    trainer.path.write_bytes(b"first\nsecond\nthird\n")
    trainer.print(b"")

    assert trainer.lines == ["first", "second", "third"]


@pytest.mark.parametrize(
    ("now", "lines"),
    [
        (b"first\nnew\n", ["new"]),
        (b"other\nnew\n", ["── the file was replaced ──", "other", "new"]),
    ],
)
def test_reading_goes_on_from_the_offset_that_the_first_release_stored(trainer, now, lines):
    Output.objects.create(run=trainer.run, offset=6, before=crypto.digest(b"first\n"))
    trainer.print(now)
    trainer.print(b"")

    assert trainer.lines == lines


def test_only_the_end_of_a_long_file_is_kept(trainer):
    trainer.print(b"".join(b"line %d of many\n" % n for n in range(200_000)))
    trainer.print(b"last\n" * 600)

    assert len(trainer.lines) == output.KEPT_LINES
    assert trainer.lines[-602:-599] == ["line 199998 of many", "line 199999 of many", "last"]


def test_a_missing_file_is_named_and_waited_for(trainer):
    trainer.follower.poll()
    assert str(trainer.path) in Output.objects.get().error

    trainer.print(b"here\n")
    assert (trainer.lines, Output.objects.get().error) == (["here"], "")


# What tqdm 4.70 writes for two nested bars, with `leave=False` and one `tqdm.write` an epoch.
NESTED_BARS = (
    b"\repoch 0/2\n\rbatch 0/2\x1b[A\r         \r\n\r         \r\x1b[Asaved 0\n\repoch 0/2\n"
    b"\rbatch 0/2\x1b[A\n\rbatch 1/2\x1b[A\n\rbatch 2/2\x1b[A\n\r         \x1b[A\repoch 1/2\n"
    b"\rbatch 0/2\x1b[A\r         \r\n\r         \r\x1b[Asaved 1\n\repoch 1/2\n\rbatch 0/2\x1b[A\n"
    b"\rbatch 1/2\x1b[A\n\rbatch 2/2\x1b[A\n\r         \x1b[A\repoch 2/2\repoch 2/2\ndone\n"
)
# The same with `leave=True`, and nothing written in between.
NESTED_BARS_THAT_STAY = (
    b"\repoch 0/2\n\rbatch 0/2\x1b[A\n\rbatch 1/2\x1b[A\n\rbatch 2/2\x1b[A\rbatch 2/2\n"
    b"\repoch 1/2\n\rbatch 0/2\x1b[A\n\rbatch 1/2\x1b[A\n\rbatch 2/2\x1b[A\rbatch 2/2\n"
    b"\repoch 2/2\repoch 2/2\ndone\n"
)


@pytest.mark.parametrize(
    ("printed", "lines"),
    [
        (NESTED_BARS, ["saved 0", "saved 1", "epoch 2/2", "done"]),
        (NESTED_BARS_THAT_STAY, ["batch 2/2", "batch 2/2", "epoch 2/2", "done"]),
    ],
)
@pytest.mark.parametrize("poll_after", [rb"done", rb"\x1b\[A"])
def test_nested_progress_bars_add_no_line_at_an_update(trainer, printed, lines, poll_after):
    for part in re.split(rb"(?<=%s)" % poll_after, printed):
        trainer.print(part)

    assert trainer.lines == lines


def test_nested_progress_bars_are_shown_together_while_they_run(trainer):
    trainer.print(b"\repoch 0/2\n\rbatch 0/2\x1b[A")
    trainer.follower = Poller(trainer.run.host)
    # A poll can fall between any two of tqdm's writes.
    for written in (b"\n", b"\rbatch 1/2", b"\x1b[A"):
        trainer.print(written)

    assert trainer.lines == []
    assert output.unfinished_line(Output.objects.get()) == "epoch 0/2\nbatch 1/2"


def test_secrets_that_no_config_holds_are_masked(trainer):
    trainer.print(b"HF_TOKEN=abc max_tokens=512\npassword: two words\n--api-key unfinish")

    assert trainer.lines == [f"HF_TOKEN={MASK} max_tokens=512", f"password: {MASK}"]
    assert output.unfinished_line(Output.objects.get()) == f"--api-key {MASK}"


def test_a_private_key_is_masked_for_a_reader_who_already_has_its_first_lines(trainer):
    body = b"Zq7" * 20
    trainer.print(b"-----BEGIN OPENSSH PRIVATE KEY-----\n" + body + b"\n")
    seen = output.lines_after(trainer.run, 0)[-1].pk
    trainer.print(body + b"\n" + body[:30])

    assert [line.text for line in output.lines_after(trainer.run, seen)] == [MASK]
    assert output.unfinished_line(Output.objects.get()) == MASK
