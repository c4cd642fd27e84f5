import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from runs.series import catalog, store
from runs.series.summary import Summary, summaries
from tests.support.factories import make_run
from tests.support.rows import add_log, add_rows, run_with

pytestmark = pytest.mark.django_db
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def summary_of(run):
    return summaries([run])[run.pk]


def test_any_number_of_runs_takes_one_query(django_assert_num_queries):
    runs = [run_with([{"step": index, "loss": 1}], name=f"r{index}")[0] for index in range(5)]
    empty = make_run("empty")

    with django_assert_num_queries(1):
        found = summaries([*runs, empty])

    assert [found[run.pk].step for run in runs] == [0, 1, 2, 3, 4]
    assert found[empty.pk] == Summary()


@pytest.mark.parametrize(
    ("names", "main"),
    [
        (["lr", "val_loss", "train/loss"], "train/loss"),
        (["policy_loss", "rollout/ep_rew_mean"], "rollout/ep_rew_mean"),
        (["train/loss", "rollout/ep_len_mean", "rollout/ep_rew_mean"], "rollout/ep_rew_mean"),
        (["loss", "rewards/format_reward/mean", "reward_std", "reward"], "reward"),
        (["losses/value_loss", "charts/episodic_return"], "charts/episodic_return"),
        (["episode_reward_max", "eval/mean_reward", "episode_reward_mean"], "episode_reward_mean"),
        (["train/loss", "eval/mean_reward"], "eval/mean_reward"),
        (["critic/returns/mean", "critic/rewards/mean"], "critic/rewards/mean"),
        (["rewards/chosen", "rewards/margins", "score", "loss"], "loss"),
        (["loss_scale", "aux_loss", "val_loss"], "val_loss"),
        (["validation/epoch_loss", "train/epoch_loss"], "train/epoch_loss"),
        (["pid", "config/loss_scale", "epoch", "wins"], "wins"),
    ],
)
def test_the_main_metric_is_guessed_from_the_names(names, main):
    run, _ = run_with([dict.fromkeys(["step", *names], 1)])

    assert (summary_of(run).main_metric, summary_of(run).is_fallback) == (main, False)


def test_a_chosen_metric_is_shown_with_its_history_once_it_exists():
    run, log = run_with({"step": [1, 2], "loss": [4, 3], "acc": [0.1, 0.2]})

    run.main_metric = "acc"
    assert summary_of(run).sparkline == [0.1, 0.2]
    run.main_metric = "val"
    assert (summary_of(run).main_metric, summary_of(run).is_fallback) == ("loss", True)
    add_log(run, [{"step": 2, "val": 9}], path="/eval")
    assert (summary_of(run).last_value, summary_of(run).is_fallback) == (9, False)
    assert summary_of(run).rows == log.rows + 1


@pytest.mark.parametrize("size", [5, 1000])
def test_the_sparkline_spans_the_whole_run_in_few_points(size):
    run, log = run_with()
    for start in range(0, 1000, size):
        add_rows(log, {"step": range(start, start + size), "loss": range(start, start + size)})

    sparkline = summary_of(run).sparkline

    assert sparkline[:-1] == pytest.approx(np.arange(15.5, 992, 32))
    assert summary_of(run).last_value == 999


def test_the_sparkline_leaves_out_superseded_and_non_finite_points():
    run, log = run_with({"step": [1, 2, 3], "loss": [5, 9, 12]})

    add_rows(log, {"step": [2, 3], "loss": [4, math.nan]})

    assert (summary_of(run).sparkline, summary_of(run).last_value) == ([5, 4], None)


def test_huge_values_stay_floats():
    run, log = run_with({"step": [1, 1e308], "loss": [1e300, 1.7e308]})
    add_rows(log, [{"step": 3, "loss": -1.7e308}])

    assert [repr(value) for value in summary_of(run).sparkline] == [
        "1e+300",
        "1.7e+308",
        "-1.7e+308",
    ]


def test_the_pace_comes_from_the_logs_own_times():
    rows = {"step": np.arange(2000) * 10, "ts": 1.8e12 + np.arange(2000) * 500}
    run, _ = run_with(rows, time_key="ts", time_scale=0.001)

    assert summary_of(run).steps_per_second == pytest.approx(20)


def test_without_times_the_pace_comes_from_live_rows_and_restarts_at_a_resume():
    run, log = run_with({"step": range(100), "loss": range(100)})
    assert summary_of(run).steps_per_second is None

    for seconds, step in [(0, 100), (10, 101), (900, 50), (902, 51), (904, 52)]:
        add_rows(log, [{"step": step, "loss": 1}], NOON + timedelta(seconds=seconds))

    assert summary_of(run).steps_per_second == 0.5


@pytest.mark.parametrize(("totals", "budget"), [([900, 900], 900), ([2048, 4096], None)])
def test_a_total_is_a_budget_only_if_it_stands_still(totals, budget):
    run, _ = run_with({"step": [1, 2], "total_steps": totals})

    assert summary_of(run).step_budget == budget


def test_a_metric_turns_non_finite_only_after_it_was_finite(django_assert_num_queries):
    run, log = run_with([{"step": 1, "loss": 0.8, "reward": math.nan}])
    assert catalog.turns([run]) == {}

    add_rows(log, [{"step": 2, "loss": -math.inf, "reward": 1}])
    store.compact(log)
    with django_assert_num_queries(1):
        assert catalog.turns([run]) == {
            run.pk: [catalog.NonFiniteStart("loss", log.pk, 1, 2, "-inf", True)]
        }
    assert [metric.name for metric in catalog.metrics(run) if metric.turned_non_finite] == ["loss"]

    add_rows(log, [{"step": 3, "loss": 0.6}])
    assert [turn.is_latest for turn in catalog.turns([run])[run.pk]] == [False]
