import pytest

from runs import output, terminal
from runs.models import Output
from tests.factories import make_run
from tests.polling import Poller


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
