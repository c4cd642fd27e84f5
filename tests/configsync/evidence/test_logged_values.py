"""Simulated trainers with every usual schedule and rounding, which obey or ignore a change."""

import math
import random

import numpy as np

from configsync.evidence.logged_values import AroundChange, Precision, judge_change, judge_unchanged

ROWS = 400
# By name: how a value is logged, and the fixed decimals that the log gives reason to suspect.
PRINTERS = {
    "exact": (float, None),
    "float32": (lambda value: float(np.float32(value)), None),
    "%.6g": (lambda value: float(f"{value:.6g}"), None),
    "%.2e": (lambda value: float(f"{value:.2e}"), 4),
    "%.1e": (lambda value: float(f"{value:.1e}"), 4),
    "%.6f": (lambda value: float(f"{value:.6f}"), 4),
    "%.4f": (lambda value: float(f"{value:.4f}"), 4),
}
FINE = ("exact", "float32", "%.6g")


def schedules(rng):
    warm, turn, period = rng.randint(5, 120), rng.randint(20, 300), rng.randint(15, 150)
    drops = sorted(rng.sample(range(ROWS), 3))
    gamma, total = rng.choice([0.1, 0.5, 0.9]), rng.choice([ROWS + 1, 10**4, 10**6])
    return {
        "constant": lambda t: 1,
        "warm-up": lambda t: min((t + 1) / warm, 1),
        "linear": lambda t: 1 - t / total,
        "cosine": lambda t: min((t + 1) / warm, 1) * (1 + math.cos(math.pi * t / total)) / 2,
        "exponential": lambda t: 0.995**t,
        "inverse root": lambda t: min((t + 1) / warm, (warm / (t + 1)) ** 0.5),
        "stable, then decay": lambda t: min((ROWS + 1 - t) / (ROWS + 1 - turn), 1),
        "steps": lambda t: gamma ** (t // period),
        "plateau": lambda t: gamma ** sum(t >= drop for drop in drops),
        "restarts": lambda t: (1 + math.cos(math.pi * (t % period) / period)) / 2,
    }


def cases(count):
    rng = random.Random(13)
    for _ in range(count):
        name, schedule = rng.choice(list(schedules(rng).items()))
        old = rng.choice([0.1, 0.01, 1e-3, 3e-4, 1e-4, 2.5e-5, 10 ** rng.uniform(-5, -1)])
        new = old * rng.choice([0.1, 0.3, 0.5, 0.8, 0.99, 1.02, 1.3, 2, 10])
        yield name, schedule, rng.choice(list(PRINTERS)), old, new, rng.randint(12, 300)


def judged(schedule, printer, old, new, at, *, obeys, rows_after):
    """The trainer reacts a step or two after the change, if it does."""
    write, decimals = PRINTERS[printer]
    base = [new if obeys and t > at + at % 2 else old for t in range(at + rows_after)]
    values = [write(value * schedule(t)) for t, value in enumerate(base)]
    before, after = values[:at], values[at:]
    near = range(at - 3, at + min(rows_after, 24))
    change = AroundChange(old, new, before, after, near, after, max(rows_after - 2, 0))
    return judge_change(change, Precision.of(values, decimals)).status, values


def test_a_trainer_that_obeys_is_never_contradicted():
    for name, schedule, printer, old, new, at in cases(2500):
        for rows_after in (1, 5, 40):
            status, _ = judged(schedule, printer, old, new, at, obeys=True, rows_after=rows_after)
            assert status != "contradicted", (name, printer, old, new, at, rows_after)


def test_a_schedule_alone_is_never_contradicted():
    for _, schedule, printer, old, _, at in cases(500):
        write, decimals = PRINTERS[printer]
        values = [write(old * schedule(t)) for t in range(at)][-24:]
        assert judge_unchanged(values, old, Precision.of(values, decimals)).status != "contradicted"


def test_a_smooth_schedule_never_confirms_a_change_that_was_ignored():
    for name, schedule, printer, old, new, at in cases(2500):
        status, values = judged(schedule, printer, old, new, at, obeys=False, rows_after=40)
        # A schedule that steps may do by chance just what the change asked for.
        if name not in ("steps", "plateau", "restarts") and status == "confirmed":
            assert PRINTERS[printer][0](new) in values, (name, printer, old, new, at)


def test_a_metric_that_equalled_its_key_decides_every_clear_change():
    decided = 0
    for name, schedule, printer, old, new, at in cases(2500):
        rests = all(schedule(t) == 1 for t in range(at - 10, at + 8))
        if rests and printer in FINE and abs(new / old - 1) > 0.1:
            outcomes = [
                judged(schedule, printer, old, new, at, obeys=obeys, rows_after=8)[0]
                for obeys in (True, False)
            ]
            assert outcomes == ["confirmed", "contradicted"], (name, printer, old, new, at)
            decided += 1
    assert decided > 150


def test_a_matching_jump_confirms_a_key_that_follows_a_schedule_and_no_jump_leaves_it_unknown():
    decided = 0
    for name, schedule, printer, old, new, at in cases(2500):
        is_decay = name in ("exponential", "inverse root") and at > 130
        if is_decay and printer in FINE and abs(new / old - 1) > 0.1:
            outcomes = [
                judged(schedule, printer, old, new, at, obeys=obeys, rows_after=8)[0]
                for obeys in (True, False)
            ]
            assert outcomes == ["confirmed", "unknown"], (name, printer, old, new, at)
            decided += 1
    assert decided > 50


def test_a_noisy_metric_that_only_shares_a_keys_name_proves_nothing():
    rng = random.Random(7)
    for _ in range(500):
        values = [rng.lognormvariate(0, rng.choice([0.05, 0.5])) for _ in range(60)]
        change = AroundChange(1.0, 0.5, values[:30], values[30:], range(27, 54), values[30:], 28)
        assert judge_change(change, Precision.of(values, None)).status == "unknown"
