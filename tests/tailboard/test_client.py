import io
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tailboard
from runs.models import Run
from runs.secrets import MASK
from runs.series import history, store
from tailboard import frames
from tests.support.factories import make_run
from tests.support.in_process import api  # noqa: F401
from tests.support.rows import add_log, add_rows, run_with
from tests.support.scenes import scene  # noqa: F401
from tests.support.sweeps import LAST_LOSSES, sweep, watch_sweep  # noqa: F401

# ruff: noqa: F811


def test_the_client_loads_nothing_of_the_server_nor_pandas_beside_a_runs_package(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "__init__.py").write_text("raise SystemExit('the user has this package')")
    code = "import sys, tailboard; tailboard.Client('http://127.0.0.1', 't'); print(*sys.modules)"

    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )

    loaded = set(done.stdout.split())
    assert "httpx" in loaded
    assert loaded & {"runs", "dashboard", "configsync", "django", "pandas", "numpy"} == set()


def test_runs_have_typed_config_values_and_each_metrics_results(api, sweep):
    make_run("other")

    runs = api.runs(group="sweep")

    columns = ["config.optim.lr", "config.seed", "last.val_loss", "max.val_loss"]
    assert sorted(runs[columns].itertuples(index=False, name=None)) == sorted(
        (rate, seed, loss, 2.0) for (rate, seed), loss in LAST_LOSSES.items()
    )
    assert sorted(runs.index) == sorted(
        Run.objects.exclude(group=None).values_list("name", flat=True)
    )
    assert list(api.runs(filter="lr=0.1 val_loss>0.6")["last.val_loss"]) == [0.7]
    assert api.runs(tag="unused").empty
    assert set(api.history(runs)["run"]) == set(runs.index)
    with pytest.raises(tailboard.NotFound, match="swep"):
        api.runs(group="swep")


def test_one_line_gives_the_best_rate_and_a_nan_is_not_averaged_away(api, tmp_path):
    watch_sweep(tmp_path, LAST_LOSSES | {(1.0, 1): 0.0, (1.0, 2): math.nan, (2.0, 1): math.inf})

    sets = api.aggregate("val_loss", group="sweep")

    best = sets.iloc[0]
    assert list(best[["config.optim.lr", "mean", "stdev", "count"]]) == pytest.approx(
        [0.01, 0.2, np.std([0.1, 0.3], ddof=1), 2]
    )
    assert list(sets["mean"].isna()) == [False, False, True, True]
    assert list(sets["non_finite"]) == [0, 0, 1, 1]
    assert api.runs(filter="lr=2")["last.val_loss"].item() == math.inf
    with pytest.raises(tailboard.NotFound, match="one metric"):
        api.aggregate("seed")


def test_history_has_one_row_a_step_after_a_resume_and_keeps_infinities(api):
    rows = [(1, "loss", 5), (2, "loss", 4), (2, "acc", 0.5), (3, "loss", 9), (2, "loss", math.inf)]
    run_with([{"step": step, name: value} for step, name, value in rows], "a")
    run_with([{"iteration": 7, "loss": 1, "step": 3}], "b", step_key="iteration")
    make_run("empty")

    found = api.history(["a", "empty", "b"])

    expected = {
        "run": ["a", "a", "b"],
        "step": [1, 2, 7],
        "loss": [5, math.inf, 1],
        "acc": [math.nan, 0.5, math.nan],
        "metric.step": [math.nan, math.nan, 3],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected))
    assert list(api.history("a", "acc").columns) == ["run", "step", "acc"]
    assert api.history("empty").empty and api.history([]).empty
    assert api.post("/history", {"runs": ["a"], "metrics": ["loss"]})["items"] == [
        {"run": "a", "metric": "loss", "axis": "step", "x": [1, 2], "y": [5, None]}
    ]
    with pytest.raises(tailboard.NotFound, match=r"Did you mean.*loss"):
        api.history("a", ["los"])


@settings(max_examples=8, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from(["a", "b", "ab"])), min_size=1))
def test_history_agrees_with_the_export_that_is_joined_by_step(api, rows):
    Run.objects.all().delete()
    run_with([{"step": x, **dict.fromkeys(names, n + 0.5)} for n, (x, names) in enumerate(rows)])

    exported = pd.read_csv(io.BytesIO(b"".join(api.stream("/runs/run/export", join_steps=True))))

    pd.testing.assert_frame_equal(api.history("run").drop(columns="run"), exported)


def test_epochs_and_steps_never_share_a_row(api):
    run, _ = run_with([{"step": 1, "loss": 1.0}])
    add_log(run, [{"epoch": 1, "acc": 0.5}], "/logs/epochs.csv", step_key="epoch")
    run_with([{"epoch": 1, "loss": 2.0}], "other", step_key="epoch")

    with pytest.warns(UserWarning, match="'acc' by epoch"):
        assert list(api.history("run").columns) == ["run", "step", "loss"]
    with pytest.warns(UserWarning, match="epoch or step"):
        api.history(["run", "other"], "loss")
    assert list(api.history("run", "acc")["acc"]) == [0.5]


@pytest.mark.django_db
def test_all_metrics_end_together_although_rows_arrive_and_are_compacted_meanwhile():
    run, log = run_with([{"step": 1, "a": 1, "b": 1}])
    lines = history.lines([run])

    first = next(lines)
    add_rows(log, {"step": range(2, 6000), "a": range(2, 6000), "b": range(2, 6000)})
    store.compact_idle()

    assert [list(line.x) for line in (first, *lines)] == [[1], [1]]


@pytest.mark.parametrize("kept_bytes", [0, 30, -9, -1])
def test_a_history_that_is_cut_short_is_an_error(api, kept_bytes):
    run_with([{"step": 1, "loss": 1.0}])
    with api._request("POST", "/history", json={"runs": ["run"], "format": "binary"}) as reply:
        whole = reply.read()

    with pytest.raises(tailboard.TailboardError, match="cut short"):
        frames.history(whole[:kept_bytes], [])


def test_config_is_the_live_file_nested_and_typed_without_its_secrets(api, scene):
    live = (
        "optim: {lr: 1.0e-3, betas: [0.9, .inf]}\nsize: '4'\nword: NaN\nnothing: null\nempty: {}\n"
        "seed: 99999999999999999999999\nhf_token: hf_planted-live\n'a.b': true\n"
        "envs:\n- {name: one, n: 1}\n- {name: two, password: planted}\n"
    )
    scene.start("lr: 1\n", live=live, rules="[defaults]\nimplied = 1\n")

    assert api.config("run") == {
        "optim": {"lr": 0.001, "betas": [0.9, math.inf]},
        "size": "4",
        "word": "NaN",
        "nothing": None,
        "empty": {},
        "seed": 99999999999999999999999,
        "hf_token": MASK,
        "a.b": True,
        "envs": [{"name": "one", "n": 1}, {"name": "two", "password": MASK}],
    }


def test_a_config_that_is_invalid_or_not_watched_is_an_error_with_its_cause(api, scene):
    scene.start()
    scene.edit("lr: 0.001", "lr: [")
    make_run("bare")

    with pytest.raises(tailboard.TailboardError, match="yaml is invalid"):
        api.config("run")
    with pytest.raises(tailboard.NotFound, match="watches no config"):
        api.config("bare")


def test_a_metric_that_turned_nan_has_no_last_value(api):
    run_with({"step": [1, 2, 3], "loss": [2, 1, math.nan], "acc": [0, math.nan, 1]})

    last = api.metrics("run")["last"]

    assert math.isnan(last["loss"]) and last["acc"] == 1


def test_no_runs_have_an_empty_history_and_only_settings_with_the_metric_have_a_mean(api, sweep):
    run_with({"step": [1], "reward": [5]}, "unrelated")

    empty = api.history(api.runs(filter="lr>5"), "val_loss")

    assert empty.empty and list(empty.columns) == ["run", "step", "val_loss"]
    assert list(api.aggregate("val_loss")["count"]) == [2, 2]
