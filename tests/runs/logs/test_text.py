import pytest

from runs.errors import TailboardError
from runs.logs import limits
from runs.logs.limits import Unreadable


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("step=3 loss=0.5 lr=3e-4", {"step": 3, "loss": 0.5, "lr": 0.0003}),
        ("s:0 trl:10.96", {"s": 0, "trl": 10.96}),
        ("step=3,loss=0.5", {"step": 3, "loss": 0.5}),
        (
            "step: 3 | train/loss: -0.5 | acc@1: 93.2%",
            {"step": 3, "train/loss": -0.5, "acc@1": 93.2},
        ),
        ("step:12/5100 train_time:123ms", {"step": 12, "train_time": 123}),
        ("Episode 12 completed: Reward=3.5", {"Episode": 12, "Reward": 3.5}),
        (
            "Epoch 3/10 - Train Loss: 0.5, Val Loss: 0.7.",
            {"Epoch": 3, "Train Loss": 0.5, "Val Loss": 0.7},
        ),
        ("{'loss': 1.25, 'lr': '5e-05', 'epoch': 0.1}", {"loss": 1.25, "lr": 5e-05, "epoch": 0.1}),
        ("\x1b[32mINFO\x1b[0m:root:loss=\x1b[1m0.5\x1b[0m", {"loss": 0.5}),
        ("\x1b]0;title\x07\x1b[38:5:2mloss\x1b(B\x1b[m=0.5", {"loss": 0.5}),
        ("loss: tensor(0.5, device='cuda')", {"loss": 0.5}),
        ("loss = 0.5 loss = 0.7", {"loss": 0.5, "loss (2)": 0.7}),
        ("step: 12,288, loss: 0.5", {"step": 12288, "loss": 0.5}),
        ("2026-01-01 00:00:00,500 INFO loss=1", {"timestamp": 1767225600.5, "loss": 1}),
        ("[train.py:12] loss=1 eta: 0:05:03 v=1.2.3 id=12ab on=2026-01-01", {"loss": 1}),
        ("loss=1 device=cuda:0 url=http://localhost:6006 betas=[0.9, 0.99]", {"loss": 1}),
        ("loss=1 mode=inference name: nanogpt", {"loss": 1}),
    ],
)
def test_printed_pairs_are_read_and_nothing_else(read, line, row):
    log = read(f"Starting up\n{line}\nSaved a checkpoint\n{line}\n".encode())

    assert (log.rows, log.problems, log.cursor.layout.format) == ([row, row], [], "text")


def test_each_refresh_of_a_progress_bar_is_a_line(read):
    log = read(b"\r 1%| [00:01<01:00, loss=0.9]\r 2%| [00:02<01:00, loss=0.8]\n")

    assert log.rows == [{"loss": 0.9}, {"loss": 0.8}]


def test_a_config_printed_as_json_does_not_decide_the_format(read):
    data = b'{\n  "model": {\n    "name": "small"\n  }\n}\nstep=1 loss=2\n'

    assert read(data, cuts=range(len(data))).rows == [{"step": 1, "loss": 2}]


@pytest.mark.parametrize(("first", "cell"), [(b"a=1 b=2\n", b"a=1 "), (b"a,b\n1,2\n", b"1,")])
def test_a_line_with_too_many_values_is_refused_alone(read, monkeypatch, first, cell):
    monkeypatch.setattr(limits, "COLUMNS", 50)

    log = read(first + cell * 60 + b"\n" + first)

    assert (log.rows, len(log.problems)) == ([{"a": 1, "b": 2}] * 2, 1)


def test_a_patterns_named_groups_are_the_metrics(read):
    pattern = r"iter (?P<step>\d+): loss (?P<loss>[^,]+)(?:, mfu (?P<mfu>[\d.]+))?"

    log = read(b"lr=1\niter 1: loss 4.5\niter 2: loss 4, mfu 9.5%\n", line_pattern=pattern)

    assert log.rows == [{"step": 1, "loss": 4.5}, {"step": 2, "loss": 4, "mfu": 9.5}]


def test_the_groups_key_and_value_name_their_own_metrics(read):
    log = read(b"| loss 2.5 | ppl 12.2\n", line_pattern=r"(?P<key>\w+) (?P<value>[\d.]+)")

    assert log.rows == [{"loss": 2.5, "ppl": 12.2}]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(?P<a>", "not a regular expression"),
        (r"loss (\d+)", "needs a named group"),
        ("(?P<a>(x{9999}){9999})", "repeats too much"),
        ("(?P<a>\0)", "control characters"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(read, pattern, cause):
    with pytest.raises(TailboardError, match=cause):
        read(b"", line_pattern=pattern)


def test_a_slow_pattern_costs_a_line_and_then_stops_the_log(read, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.02)
    pattern, slow = r"^(a|aa)+(?P<n>\d)$", b"a" * 80 + b"1!\n"

    assert read(slow + b"a1\n", line_pattern=pattern).skipped == [(1, 0)]
    with pytest.raises(Unreadable, match="takes too long"):
        read(slow * 1000, line_pattern=pattern)
