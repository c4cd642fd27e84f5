import csv
import io
import math
from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import pytest

from runs.series import store
from runs.series.rows import position
from tests.support.factories import make_run, make_user
from tests.support.rows import add_log, add_rows, run_with

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
RESUMED = {"step": [10, 20, 30, 40, 30, 40], "loss": [5, 4, 9, 12, 3.5, 3.1]}


@pytest.fixture
def fetch(client, db):
    client.force_login(make_user("viewer"))
    return lambda route, run="run", **params: client.get(f"/api/v1/runs/{run}/{route}", params)


@pytest.fixture
def get(fetch):
    def strict_json(route, **params):
        response = fetch(route, **params)
        assert response.status_code == 200, response.content
        return orjson.loads(response.content)

    return strict_json


@pytest.fixture
def chart(get):
    return lambda metric="loss", **params: get("charts", metric=metric, **params)[0]


@pytest.fixture
def download(fetch):
    return lambda **params: fetch("export", **params).getvalue().decode()


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def test_non_finite_values_are_null_in_the_line_and_marked_by_kind(get, chart):
    run_with({"step": [1, 2, 3, 4, 5], "loss": [math.inf, 41.5, -math.inf, math.nan, 0.6]})

    assert get("series", metric="loss") == {
        "x": [1, 2, 3, 4, 5],
        "y": [None, 41.5, None, None, 0.6],
    }
    assert (chart()["x"], chart()["y"]) == ([2, 5], [41.5, 0.6])
    assert chart()["non_finite"] == {"points": 3, "x": [1, 3, 4], "kind": ["inf", "-inf", "nan"]}
    [loss] = get("metrics")["items"]
    assert (loss["min"], loss["max"], loss["non_finite"]) == (0.6, 41.5, 3)


def test_a_long_metric_that_was_never_finite_can_be_charted(get, chart):
    run_with({"step": range(5000), "loss": [math.nan] * 5000})

    assert get("series", metric="loss", width=10)["y"] == [None] * 10
    assert (chart(width=10)["y"], chart(width=10)["non_finite"]["kind"]) == ([], ["nan"] * 10)
    assert get("smoothed", metric="loss") == [{"metric": "loss", "x": [], "y": []}]


def test_smoothing_steps_over_a_nan_and_keeps_a_single_point(get):
    losses = [4, 3, math.nan, 2]
    rows = [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)]
    run_with([*rows, {"step": 5, "loss": 1, "val": 0.5}])

    loss, val = get("smoothed", metric=["loss", "val"], weight=0.7)

    assert loss["x"] == [1, 2, 4, 5]
    assert loss["y"][2] == pytest.approx((4 * 0.49 + 3 * 0.7 + 2) / (0.49 + 0.7 + 1))
    assert (val["x"], val["y"]) == ([5], [0.5])


def test_smoothed_values_agree_at_shared_steps_whatever_the_length_or_zoom(get):
    noise = np.random.default_rng(0).normal(size=100_000)
    run_with({"step": range(5000), "loss": noise[:5000]})
    run_with({"step": range(100_000), "loss": noise}, name="long")

    def smoothed(run, **view):
        [line] = get("smoothed", run=run, metric="loss", weight=0.99, **view)
        return dict(zip(line["x"], line["y"], strict=True))

    short, long, zoomed = (
        smoothed("run"),
        smoothed("long"),
        smoothed("long", **{"from": 4000, "to": 4999}),
    )
    for other in (long, zoomed):
        shared = short.keys() & other.keys()
        assert len(shared) > 50
        assert all(short[step] == other[step] for step in shared)


def test_whole_steps_are_exact_integers_however_large(fetch, download):
    run_with({"step": [0.5, 2147483600, 5_000_000_000, 2**53], "r": [0, 1, 2, 3]})

    assert (
        b'"x":[0.5,2147483600,5000000000,9007199254740992]' in fetch("series", metric="r").content
    )
    assert [row[0] for row in cells(download())[2:]] == ["2147483600", "5000000000", str(2**53)]


@pytest.mark.parametrize(
    "name",
    ["policy/head/kl", "pass@8", "err[q=0.9]", "win %", "損失", "a,b", '<b>"&</b>', "a\nb", " a"],
)
def test_a_name_works_as_written(get, chart, download, name):
    run_with([{"step": 1, name: 0.02, "a.b": 1, "a/b": 2}])

    assert get("series", metric=name)["y"] == chart(name)["y"] == [0.02]
    assert {item["name"] for item in get("metrics")["items"]} == {name, "a.b", "a/b"}
    assert cells(download())[0] == ["step", name, "a.b", "a/b"]
    assert cells(download(metric=name))[1] == ["0", "1", "0.02", "0"]
    assert orjson.loads(download(format="jsonl"))[name] == 0.02


def test_a_resume_leaves_the_abandoned_points_visible_and_exported(get, chart, download):
    run_with(RESUMED)

    assert get("series", metric="loss") == {"x": [10, 20, 30, 40], "y": [5, 4, 3.5, 3.1]}
    assert chart()["resumes"] == [30]
    assert chart()["superseded"] == {"points": 2, "x": [30, 40], "y": [9, 12]}
    assert [row[1] for row in cells(download())[1:]] == ["5", "4", "9", "12", "3.5", "3.1"]
    assert [row[3] for row in cells(download(metric="loss"))[1:]] == list("001100")


def test_abandoned_stretches_are_not_joined_to_each_other(chart):
    run_with({"step": [1, 2, 3, 2, 3, 4, 5, 4], "loss": range(8)})

    assert chart()["superseded"]["y"] == [1, 2, None, 5, 6]


def test_many_abandoned_points_are_drawn_evenly_along_their_stretch(chart):
    steps = np.append(np.arange(40_000), np.arange(15_000, 120_000))
    run_with({"step": steps, "loss": np.random.default_rng(0).random(len(steps))})

    dots, _ = np.histogram(chart(width=200)["superseded"]["x"], bins=5, range=(15_000, 40_000))

    assert dots.max() <= 2 * dots.min()


def test_many_rows_on_one_step_are_all_kept(get):
    rows = []
    for epoch in (1, 2):
        rows += [{"epoch": epoch, "loss": 5 - n} for n in range(5)] + [{"epoch": epoch, "val": 0.5}]
    run_with(rows, step_key="epoch")

    assert get("series", metric="loss") == {"x": [1] * 5 + [2] * 5, "y": [5, 4, 3, 2, 1] * 2}
    assert get("series", metric="val")["x"] == [1, 2]


@pytest.mark.parametrize("width", [50, 1000])
def test_one_row_extremes_are_never_sampled_away(get, chart, width):
    loss = np.ones(200_000)
    loss[[123_457, 150_001]] = 75, 0.001
    _, log = run_with({"step": range(200_000), "loss": loss})

    for more in ({"step": [], "loss": []}, {"step": range(200_000, 201_000), "loss": [1] * 1000}):
        add_rows(log, more)
        line, band = get("series", metric="loss", width=width), chart(width=width)
        assert {(123_457, 75), (150_001, 0.001)} < set(zip(line["x"], line["y"], strict=True))
        assert (line["x"][0], line["x"][-1]) == (band["x"][0], band["x"][-1]) == (0, log.rows - 1)
        assert (min(band["low"]), max(band["high"]), len(band["x"])) == (0.001, 75, width)
        assert abs(band["x"][band["high"].index(75)] - 123_457) < log.rows / width

    zoomed = get("series", metric="loss", **{"from": 123_456, "to": 123_458})
    assert zoomed == {"x": [123_456, 123_457, 123_458], "y": [1, 75, 1]}


def test_widely_spaced_steps_are_all_drawn(get):
    _, log = run_with({"step": range(0, 120 * 4096, 4096), "loss": range(120)})
    store.compact(log)

    assert get("series", metric="loss", width=30)["y"] == list(range(120))


def test_an_export_holds_every_row_at_full_precision(download):
    values = np.random.default_rng(0).normal(size=25_000) * 10.0 ** np.resize(
        range(-30, 30), 25_000
    )
    run_with({"step": range(25_000), "loss": values})

    assert [float(row[1]) for row in cells(download())[1:]] == values.tolist()


def test_json_lines_are_flat_and_strict(download):
    run_with([{"step": 1, "loss": 0.8}, {}, {"step": 2, "loss": -math.inf}])

    assert download(format="jsonl").splitlines() == [
        '{"step": 1, "loss": 0.8}',
        "{}",
        '{"step": 2, "loss": "-Infinity"}',
    ]


def test_a_spreadsheet_runs_no_header_and_no_two_headers_merge(download):
    names = ["=1+1", "'=1+1", "+a", "-a", "@a", "\t=a", " =a"]
    run_with([dict.fromkeys(names, -1)], step_key="")

    assert cells(download()) == [[f"'{name}" for name in names], ["-1"] * len(names)]


def test_thousands_of_metrics_are_paged_and_searched_with_loss_first(get):
    tasks = {f"task_{index:04}": [index] * 20 for index in range(3000)}
    run_with({"step": range(20), **tasks, "loss": range(20)})

    first = get("metrics")

    assert (first["count"], len(first["items"]), first["items"][0]["name"]) == (3001, 100, "loss")
    assert [item["name"] for item in get("metrics", search="K_299", offset=8)["items"]] == [
        "task_2998",
        "task_2999",
    ]


def test_the_catalog_tells_constant_rising_and_bookkeeping_metrics(get):
    _, log = run_with(RESUMED | {"tokens": [1, 2, 3, 4, 3, 4], "lr": [1] * 6, "pid": range(6)})
    store.compact(log)
    add_rows(log, [{"step": 50, "pid": 0, "tokens": 5}])

    def having(flag):
        return [item["name"] for item in get("metrics")["items"] if item[flag]]

    assert having("rising") == ["tokens"]
    assert (having("constant"), having("bookkeeping")) == (["lr"], ["pid"])


def test_the_same_name_in_two_logs_is_two_metrics(get, chart, download):
    run, _ = run_with({"step": [10, 20], "loss": [5, 4]}, path="/train/metrics.jsonl")
    add_log(run, {"step": [10], "loss": [7], "log": [1]}, path="/eval/metrics.jsonl")

    assert (chart()["y"], chart()["resumes"]) == ([5, 4], [])
    assert get("series", metric="loss (eval/metrics.jsonl)") == {"x": [10], "y": [7]}
    assert cells(download()) == [
        ["_log", "step", "loss", "log"],
        ["/train/metrics.jsonl", "10", "5", ""],
        ["/train/metrics.jsonl", "20", "4", ""],
        ["/eval/metrics.jsonl", "10", "7", "1"],
    ]


@pytest.mark.parametrize(
    ("axis", "x", "abandoned"),
    [
        ("row", [0, 1, 4, 5], [2, 3]),
        ("time", [1767225600, 1767225601, 1767225604, 1767225605], [1767225602, 1767225603]),
        ("elapsed", [0, 1, 4, 5], [2, 3]),
        ("metric:tokens", [100, 200, 300, 400], [300, 400]),
    ],
)
def test_other_axes_draw_the_same_main_line(get, chart, axis, x, abandoned):
    more = {"ts": 1767225600000 + np.arange(6) * 1000, "tokens": np.array(RESUMED["step"]) * 10}
    run_with(RESUMED | more, time_key="ts", time_scale=0.001)

    drawn = chart(axis=axis)

    assert (drawn["x"], drawn["y"]) == (x, [5, 4, 3.5, 3.1])
    assert (drawn["superseded"]["x"], drawn["resumes"]) == (abandoned, [x[2]])
    assert get("smoothed", metric="loss", axis=axis)[0]["x"] == x


def test_a_backfilled_row_without_a_timestamp_has_no_time(chart):
    _, log = run_with({"step": [1, 2], "loss": [5, 4]})
    add_rows(log, [{"step": 3, "loss": 3}], NEW_YEAR)

    assert (chart(axis="time")["x"], chart(axis="time")["unplaced"]) == ([NEW_YEAR.timestamp()], 2)


def test_a_metric_of_another_log_serves_as_an_axis_by_step(chart):
    run, _ = run_with({"step": [10, 20, 30], "tokens": [1, 2, 3]})
    add_log(run, {"step": [5, 20, 35], "val": [9, 8, 7]}, path="/eval")

    assert (chart("val", axis="tokens")["x"], chart("val", axis="tokens")["y"]) == ([2, 3], [8, 7])


def test_positions_and_segments_are_located_on_any_axis(client, get):
    run, log = run_with({"step": range(0, 50_000, 10), "loss": range(5000)})
    backfilled = position(run)
    log.segments.create(first_row=log.rows, cause="rotated")
    add_rows(log, [{"step": 50_000, "loss": 0}], NEW_YEAR)
    positions = [backfilled.to_json(), position(run).to_json()]

    def locate(axis):
        body = {"positions": positions, "axis": axis}
        return client.post("/api/v1/runs/run/locate", body, "application/json").json()

    assert (locate("step"), locate("row")) == ([49_990, 50_000], [4999, 5000])
    assert locate("time") == [None, NEW_YEAR.timestamp()]
    assert get("segments") == [{"log": log.path, "cause": "rotated", "x": 50_000}]


def test_before_and_after_puts_the_largest_move_first_and_counters_last(get):
    noise = np.random.default_rng(0).normal(size=(2, 120))
    after = np.arange(120) >= 60
    seconds = np.cumsum(np.where(after, 1, 2))
    columns = {
        "step": range(120),
        "ts": (NEW_YEAR + timedelta(days=1)).timestamp() + seconds,
        "tokens": np.arange(120) * 1000,
        "noise": noise[0],
        "lr": np.where(after, 1.1, 1),
        "turns": np.where(after, 27, 54) + noise[1],
    }
    run_with(columns, time_key="ts")

    shift = get("shift", step=59)

    assert [move["metric"] for move in shift["moves"]] == ["turns", "lr", "noise", "tokens"]
    turns = shift["moves"][0]
    assert [turns[side] for side in ("before", "after", "change")] == pytest.approx(
        [54, 27, -0.5], rel=0.05
    )
    assert (shift["steps_per_second_before"], shift["steps_per_second_after"]) == (0.5, 1)
    assert {move["after"] for move in get("shift", step=119)["moves"]} == {None}


def test_a_run_without_rows_is_empty_everywhere(get, chart, download):
    make_run()

    assert get("series", metric="loss") == {"x": [], "y": []}
    assert (chart()["missing"], chart()["x"], get("metrics")["count"]) == (True, [], 0)
    assert (get("shift", step=1)["moves"], get("segments"), download()) == ([], [], "")


@pytest.mark.parametrize(
    ("route", "params", "status", "words"),
    [
        ("series", {"metric": "los"}, 404, "the nearest is 'loss'"),
        ("series", {"metric": "a\0b"}, 404, "no metric named"),
        ("series", {"width": 0}, 422, "The width must be from 1"),
        ("series", {"from": 5, "to": 1}, 422, "holds no number"),
        ("series", {"from": "nan"}, 422, "holds no number"),
        ("charts", {"axis": "tokens"}, 422, "no axis or metric named 'tokens'"),
        ("charts", {"metric": ["loss"] * 65}, 422, "at most 64"),
        ("smoothed", {"weight": 1}, 422, "from 0 to 0.999"),
        ("metrics", {"offset": -1}, 422, "`offset` at 0"),
        ("export", {"format": "jsonl"}, 422, "only as CSV"),
        ("export", {"metric": "acc"}, 404, "no metric named 'acc'"),
    ],
)
def test_a_bad_request_is_told_its_cause(fetch, route, params, status, words):
    run_with(RESUMED)

    response = fetch(route, **{"metric": "loss"} | params)

    assert (response.status_code, words in response.json()["detail"]) == (status, True)
