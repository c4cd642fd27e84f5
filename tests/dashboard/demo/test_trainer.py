import json
import math
from statistics import fmean

import pytest

from dashboard.demo.host import DemoHost


@pytest.fixture
def host(tmp_path):
    made = DemoHost(tmp_path)
    made.make_repo()
    return made


def column(run, name):
    return [json.loads(line)[name] for line in run.log.read_text().splitlines()]


def test_the_agent_learns_to_win_sooner(host):
    turns = column(host.train_earlier_run("sweep-lr-30"), "avg_turns")

    assert fmean(turns[-10:]) < fmean(turns[:10]) - 15


def test_games_exceed_the_new_cap_until_the_trainer_reloads_it(host):
    run = host.begin_incident()
    trainer = run.trainer()
    assert min(column(run, "avg_turns")) > 30

    run.config.write_text("max_turns: [")
    trainer.train(until=trainer.iteration + 1)
    assert column(run, "avg_turns")[-1] > 30

    run.config.write_bytes((run.repo / run.repo_config).read_bytes())
    trainer.train(until=trainer.iteration + 1)
    assert column(run, "avg_turns")[-1] <= 30
    reloaded = "Config reload: province_supply 3 → 1, max_turns 70 → 30"
    assert reloaded in (run.folder / "train.log").read_text(encoding="utf-8")


def test_the_earlier_runs_hold_a_resume_a_spike_and_a_nan(host):
    steps = column(host.train_earlier_run("resumed"), "iteration")
    losses = sorted(column(host.train_earlier_run("spike"), "total"))
    diverged = column(host.train_earlier_run("diverged"), "total")

    assert steps == [*range(1, 36), *range(21, 61)]
    assert losses[-1] > 3 * losses[-2]
    assert math.isfinite(diverged[0])
    assert math.isnan(diverged[-1])
