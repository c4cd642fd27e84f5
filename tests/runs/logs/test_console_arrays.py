"""Reading console output as arrays must give what reading it line by line gives."""

import json
import random
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runs.logs.formats.console import cycles
from runs.logs.formats.console.numbers import Numbers
from runs.logs.formats.console.rows import Rows

NUMBER = re.compile(r"(?<![\w.@])([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")

BAR = "\r{percent:3}%|{drawing:<10}| {n}/900 [00:{second:02}<10:20, 9.8it/s, loss={a}]"
BOX = "| rollout/ |    |\n|    ep_rew_mean | {a:<8} |\n| total_timesteps | {n:<8} |\n------\n"
COMMON = [
    "step={n} loss={a} acc={b}\n",
    "2026-01-01 10:00:{second:02},120 INFO iter {n}: loss {a}, time {b}ms\n",
    "step={n} loss={a}\nstep={n} val_loss={b}\nSaved a checkpoint to out/{n}.pt\n",
    "Iteration {n}\nloss: {a}\nreward: {b}\n",
    "loss: {a}\nreward: {b}\nstep: {n}\n\n",
    "Epoch {n}/900\nloss: {a} - accuracy: {b}\n",
    BAR,
    BAR + BAR.replace("{a}", "{b}"),
    BOX,
]
OTHERS = [
    "step={n} loss={b}\n",
    "step={n} epoch={fraction} loss={a} time={b}s\n",
    "epoch {epoch} step {batch}/30 loss {a}\n",
    "epoch: {n}\n",
    "[rank1] step={n} loss={b}\n",
    "step {n} | wiki | loss {a}\n",
    "Test: step {n} loss {b}\n",
    "Saving checkpoint step={n} val_loss={a}\n",
    "lr: {rare}\n",
    "top {epoch} accuracy: {a}\n",
    "Validation:\n",
    "=== Fold {epoch} ===\n",
    "step  loss  lr\n",
    "{n}  {a}  {b}\n",
    "\r" + " " * 20 + "\r",
    "{{'loss': {a}, 'epoch': {fraction}}}\n",
    BAR.replace(", loss={a}", ""),
    BAR.replace("{a}", "{a}, val_loss={rare}"),
    BAR.replace("{a}", "{rare}") + "\n",
]


def printed(template, rounds, seed, first=1, odd_share=0.0):
    """With `odd_share`, some rounds repeat the step, go back or skip ahead."""
    chance, text, n = random.Random(seed), "", first
    for _ in range(rounds):
        a, b = (round(chance.uniform(-2, 9), chance.randint(1, 4)) for _ in "ab")
        counts = {"epoch": n // 30, "batch": n % 30, "fraction": n / 100, "second": n % 60}
        drawn = {"percent": n // 9, "drawing": "#" * (n // 20 % 10)}
        text += template.format(n=n, a=a, b=b, rare=n // 35 / 10, **counts, **drawn)
        n = abs(n + (chance.choice([0, -1, -20, 7]) if chance.random() < odd_share else 1))
    return text.encode()


def both_ways(read, data):
    """All that reading gives, with arrays and then without."""
    outcomes = []
    for fewest in (cycles.FEWEST_ROUNDS, len(data)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cycles, "FEWEST_ROUNDS", fewest)
            log = read(data, format="text")
        outcomes.append(json.dumps([log.rows, log.cursor.to_json()], sort_keys=True))
    return outcomes


@pytest.mark.parametrize("template", COMMON)
def test_common_shapes_are_read_as_arrays(read, monkeypatch, template):
    taken, add_rounds = [], Rows.add_rounds

    def counting(self, repeated, rounds, length):
        taken.append(rounds)
        add_rounds(self, repeated, rounds, length)

    monkeypatch.setattr(Rows, "add_rounds", counting)

    as_arrays, by_line = both_ways(read, printed(template, 200, seed=1))

    assert as_arrays == by_line
    assert sum(taken) > 170


CYCLES = st.builds(
    printed,
    st.lists(st.sampled_from(COMMON + OTHERS), min_size=1, max_size=3).map("".join),
    rounds=st.integers(30, 90),
    seed=st.integers(0, 1000),
    first=st.sampled_from([0, 1, 50, 850]),
    odd_share=st.sampled_from([0, 0.02]),
)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(CYCLES, min_size=1, max_size=3).map(b"".join))
def test_arrays_give_the_rows_and_the_cursor_that_single_lines_give(read, data):
    as_arrays, by_line = both_ways(read, data)

    assert as_arrays == by_line


@settings(max_examples=500, derandomize=True)
@given(st.text("0019..--+eE a_@,\né█失", max_size=30))
@example("1e-5e-3e-2e-1 1.2.3 -.5. 007 a-5 1.e5 1e.5 1e999 " + "0" * 40)
def test_numbers_are_found_where_their_regex_finds_them(text):
    parts = NUMBER.split(text)

    numbers = Numbers.of(text.encode())
    rest, values = numbers.taken_out()

    assert rest.split("\0") == parts[::2]
    assert [numbers.written(at) for at in range(len(values))] == parts[1::2]
    assert values.tolist() == list(map(float, parts[1::2]))
