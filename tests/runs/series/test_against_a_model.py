"""Random logs, batched and compacted at random, against a model that keeps plain lists."""

import csv
import io
import json
import math
import random

import numpy as np
import orjson
import pytest

from runs.series import catalog, charts, export, store
from runs.series.rows import Position, latest_rows, rows_after
from runs.series.summary import summaries
from tests.support.rows import add_rows, run_with

pytestmark = pytest.mark.django_db
METRICS = ["loss", "val", "rare"]


def random_rows(rng, count):
    trouble = rng.choice([0, 0.0004, 0.05])
    rows, step = [], 0
    for _ in range(count):
        step += -rng.randrange(step + 1) // 3 if rng.random() < trouble else rng.choice([0, 1, 7])
        row = {} if rng.random() < 0.01 else {"step": step}
        for name, share in zip(METRICS, [0.95, 0.3, 0.002], strict=True):
            if rng.random() < share:
                odd = rng.choice([math.nan, math.inf, -math.inf, -0.0, 1.7e308, 5e-324])
                row[name] = odd if rng.random() < trouble else rng.gauss(0, 1)
        rows.append(row)
    return rows


def model(rows, metric):
    """The metric's main line, its superseded points, and the rows at which it resumed."""
    main, gone, resumes, x = [], [], {}, 0
    for number, row in enumerate(rows):
        x = row.get("step", x)
        if metric in row:
            if main and x < main[-1][0]:
                resumes[number] = x
                while main and main[-1][0] >= x:
                    gone.append(main.pop())
            main.append((x, row[metric]))
    return main, gone, resumes


def as_json(data):
    return orjson.loads(orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY))


def pairs(line):
    return list(zip(line["x"], line["y"], strict=True))


def spelt(rows):
    return [{name: float(value).hex() for name, value in row.items()} for row in rows]


@pytest.fixture(params=range(12))
def stored(request):
    rng = random.Random(request.param)
    rows = random_rows(rng, rng.choice([40, 3000, 20_000]))
    run, log = run_with()
    while log.rows < len(rows):
        add_rows(log, rows[log.rows :][: rng.choice([1, 3, 30, 900, 900, 1500, 6000])])
        if rng.random() < 0.3:
            store.compact(log)
    if rng.random() < 0.3:
        store.rebuild(log)
    return rng, run, log, rows


def test_every_read_agrees_with_the_model(stored):
    rng, run, log, rows = stored
    held = [metric for metric in METRICS if any(metric in row for row in rows)]

    check_exports(run, rows)
    check_rows(rng, run, log, rows)
    check_catalog(run, rows, held)
    assert catalog.resume_count(log) == len({row for m in held for row in model(rows, m)[2]})
    assert summaries([run])[run.pk].rows == len(rows)
    for metric in held:
        last_x = model(rows, metric)[0][-1][0]
        ranges = [(None, None), sorted([rng.uniform(0, last_x), rng.uniform(0, last_x)])]
        for width in (1, 3, 40, 10_000):
            for start, end in ranges:
                check_chart(run, rows, metric, width, start, end)


def check_exports(run, rows):
    lines = b"".join(export.json_lines(run)).splitlines()
    assert spelt(map(json.loads, lines)) == spelt(rows)
    table = csv.DictReader(io.StringIO(b"".join(export.csv_rows(run)).decode()))
    assert spelt({name: cell for name, cell in row.items() if cell} for row in table) == spelt(rows)


def check_rows(rng, run, log, rows):
    start, count = rng.randrange(len(rows)), rng.choice([1, 5, 500])
    after = rows_after(run, Position({log.pk: start}), limit=count)
    assert spelt(row.values for row in after) == spelt(rows[start : start + count])
    for metric in METRICS:
        holding = [number for number, row in enumerate(rows) if metric in row]
        latest = latest_rows(run, names=[metric], count=count)
        assert [row.number for row in latest] == holding[-count:]
        after = rows_after(run, Position({log.pk: start}), names=[metric], limit=count)
        assert [row.number for row in after] == [n for n in holding if n >= start][:count]


def check_catalog(run, rows, held):
    found = {metric.name: metric for metric in catalog.metrics(run)}
    assert set(found) == set(held)
    for name, metric in found.items():
        values = [row[name] for row in rows if name in row]
        finite = [value for value in values if math.isfinite(value)]
        assert (metric.count, metric.non_finite) == (len(finite), len(values) - len(finite))
        if finite:
            assert (metric.first, metric.last) == (finite[0], finite[-1])
            assert (metric.min, metric.max) == (min(finite), max(finite))
        bad = [number for number, row in enumerate(rows) if not math.isfinite(row.get(name, 0))]
        assert metric.last_non_finite_row == (bad[-1] if bad else None)


def check_chart(run, rows, metric, width, start, end):
    def shown(x):
        return start is None or start <= x <= end

    main, gone, resumes = model(rows, metric)
    main = [(x, y if math.isfinite(y) else None) for x, y in main if shown(x)]
    finite = [(x, y) for x, y in main if y is not None]
    gone = [(x, y) for x, y in gone if shown(x) and math.isfinite(y)]
    view = {"width": width, "start": start, "end": end}
    line = pairs(as_json(charts.series(run, metric, **view)))
    [chart] = as_json(charts.charts(run, [metric], **view))

    assert chart["points"] == len(main)
    assert chart["non_finite"]["points"] == len(main) - len(finite)
    assert chart["superseded"]["points"] == len(gone)
    abandoned = [point for point in pairs(chart["superseded"]) if point[1] is not None]
    assert set(abandoned) <= set(gone)
    assert max([y for _, y in abandoned], default=0) == max([y for _, y in gone], default=0)
    marks = sorted({x for x in resumes.values() if shown(x)})
    assert chart["resumes"] == marks if len(marks) <= width else set(chart["resumes"]) <= set(marks)
    if len(main) <= 4 * width:
        assert line == main
        assert pairs(chart) == finite
        return

    drawn = [point for point in line if point[1] is not None]
    values = [y for _, y in finite]
    assert len(line) <= 4 * width
    assert set(line) <= set(main)
    assert [x for x, _ in line] == sorted(x for x, _ in line)
    assert (drawn[0], drawn[-1]) == (finite[0], finite[-1])
    assert {min(values), max(values)} <= {y for _, y in drawn}
    assert (min(chart["low"]), max(chart["high"])) == (min(values), max(values))
    assert np.all((np.array(chart["low"]) <= chart["y"]) & (np.array(chart["y"]) <= chart["high"]))
