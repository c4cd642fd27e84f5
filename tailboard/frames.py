"""Turns the API's replies into DataFrames. Only this module needs pandas."""

import io
import json
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailboard.errors import TailboardError

try:
    import pandas as pd
except ImportError:
    raise TailboardError("DataFrames need pandas: pip install 'tailboard[pandas]'.") from None

Floats = NDArray[np.float64]


class _Line(NamedTuple):
    run: str
    metric: str
    axis: str
    x: Floats
    y: Floats


def runs(table: dict[str, Any]) -> pd.DataFrame:
    """From `GET /table`. "changed" lists the keys whose values changed during the run."""
    facts = ["project", "group", "host", "tags", "activity", "step"]
    records = [
        {name: run[name] for name in facts}
        | {"changed": list(run["changed"])}
        | run["values"]
        | {column: float(kind) for column, kind in run["non_finite"].items()}
        for run in table["items"]
    ]
    names = pd.Index([run["name"] for run in table["items"]], dtype=str, name="run")
    return pd.DataFrame(records, names, list(dict.fromkeys([*facts, "changed", *table["columns"]])))


def sets(table: dict[str, Any]) -> pd.DataFrame:
    """From `GET /table` with `by` and the column of one metric."""
    keys, figures = [f"config.{key}" for key in table["by"]], ["mean", "stdev"]
    records = [
        {f"config.{key}": value for key, value in each["config"].items()}
        | next(iter(each["values"].values()))
        | {"crashed": len(each["crashed"]), "runs": each["runs"]}
        for each in table["sets"]
    ]
    records = [each for each in records if each["count"] or each["crashed"]]
    columns = [*keys, *figures, "count", "non_finite", "crashed", "runs"]
    return pd.DataFrame(records, columns=columns).astype(dict.fromkeys(figures, float))


def metrics(items: list[dict[str, Any]]) -> pd.DataFrame:
    columns = ["name", "count", "non_finite", "first", "last", "min", "max"]
    records = [each | {"last": np.nan} if each["turned_non_finite"] else each for each in items]
    return pd.DataFrame(records, columns=columns).set_index("name")


def history(reply: bytes, metrics: Sequence[str]) -> pd.DataFrame:
    """From the binary form of `POST /history`."""
    by_run = _on_one_axis(_read_lines(reply))
    steps = [_all_steps(lines) for lines in by_run.values()]
    found = dict.fromkeys(line.metric for lines in by_run.values() for line in lines)
    places = {name: place for place, name in enumerate(dict.fromkeys([*metrics, *found]))}
    values = np.full((len(places), sum(map(len, steps))), np.nan)
    start = 0
    for lines, own in zip(by_run.values(), steps, strict=True):
        block = values[:, start : start + len(own)]
        for line in lines:
            rows = slice(None) if len(line.x) == len(own) else own.searchsorted(line.x)
            block[places[line.metric], rows] = line.y
        start += len(own)
    columns = [f"metric.{name}" if name in ("run", "step") else name for name in places]
    frame = pd.DataFrame(values.T, columns=columns, copy=False)
    step = np.concatenate([np.empty(0), *steps])
    are_whole = ((step == step.round()) & (np.abs(step) < 2**63)).all()
    frame.insert(0, "step", step.astype(np.int64) if are_whole else step)
    frame.insert(0, "run", pd.Index(list(by_run), dtype=str).repeat([len(own) for own in steps]))
    return frame


def _read_lines(reply: bytes) -> Iterator[_Line]:
    stream, x = io.BytesIO(reply), np.empty(0)

    def array(points: int) -> Floats:
        # This is a view, so the reply is not copied.
        start = stream.tell()
        stream.seek(8 * points, io.SEEK_CUR)
        return np.frombuffer(reply, "<f8", points, start)

    try:
        while (text := stream.readline()) != b"\n":
            head = json.loads(text)
            x = x if head["repeats_x"] else array(head["points"])
            yield _Line(head["run"], head["metric"], head["axis"], x, array(head["points"]))
    except ValueError:
        raise TailboardError("The reply with the history was cut short. Ask again.") from None


def _on_one_axis(lines: Iterator[_Line]) -> dict[str, list[_Line]]:
    """By run. An epoch of one log must not share a row with the step of that number in another."""
    by_run: dict[str, list[_Line]] = {}
    left_out: list[_Line] = []
    for line in lines:
        own = by_run.setdefault(line.run, [])
        (own if not own or own[0].axis == line.axis else left_out).append(line)
    if left_out:
        first, names = left_out[0], sorted({line.metric for line in left_out})
        warnings.warn(
            f"Some metrics are left out, because their log counts in another way: {first.run} has "
            f"{first.metric!r} by {first.axis}, and the rest by {by_run[first.run][0].axis}. "
            f"Ask for them alone, with metrics={names!r}.",
            stacklevel=4,
        )
    if len(units := {own[0].axis.split()[0] for own in by_run.values()}) > 1:
        warnings.warn(
            f"The step is not the same in all these runs: it is the {' or '.join(sorted(units))}.",
            stacklevel=4,
        )
    return by_run


def _all_steps(lines: Sequence[_Line]) -> Floats:
    distinct = list({id(line.x): line.x for line in lines}.values())
    return distinct[0] if len(distinct) == 1 else np.unique(np.concatenate(distinct))
