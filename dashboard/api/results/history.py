"""Every point of many runs' metrics in one reply, as JSON or as binary arrays."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import orjson
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Router, Schema

from dashboard.access import get_run
from runs.series import history

router = Router(tags=["series"])

MAX_RUNS = 2000


class HistoryRequest(Schema, extra="forbid"):
    runs: list[str] = Field(max_length=MAX_RUNS)
    metrics: list[str] = Field([], description="All of them, if this is empty")
    format: Literal["json", "binary"] = "json"


class HistoryLine(Schema):
    run: str
    metric: str
    axis: str = Field(description="What `x` counts: step, epoch, episode, or `row of PATH`")
    x: list[float]
    y: list[float | None]


class History(Schema):
    items: list[HistoryLine]


@router.post("/history", response=History)
def get_history(request: HttpRequest, body: HistoryRequest) -> StreamingHttpResponse:
    """Each metric's last value at each step, without superseded points. It changes nothing.

    With `"format": "binary"`, each item is one line of JSON with `run`, `metric`, `axis`, `points`
    and `repeats_x`. Then come `x` and `y`, each as `points` little-endian 64-bit floats, which keep
    NaN and infinities. `x` is left out if it repeats that of the item before. An empty line ends
    the reply.
    """
    lines = history.lines([get_run(name) for name in dict.fromkeys(body.runs)], body.metrics)
    if body.format == "json":
        return StreamingHttpResponse(_as_json(lines), "application/json")
    return StreamingHttpResponse(_as_arrays(lines), "application/octet-stream")


def _as_json(lines: Iterator[history.Line]) -> Iterator[bytes]:
    yield b'{"items":['
    for place, line in enumerate(lines):
        yield b"," * bool(place) + orjson.dumps(line._asdict(), option=orjson.OPT_SERIALIZE_NUMPY)
    yield b"]}"


def _as_arrays(lines: Iterator[history.Line]) -> Iterator[bytes]:
    x = None
    for line in lines:
        repeats_x = x is not None and np.array_equal(x, line.x)
        head = {"run": line.run, "metric": line.metric, "axis": line.axis, "points": len(line.x)}
        yield orjson.dumps(head | {"repeats_x": repeats_x}) + b"\n"
        for array in (line.y,) if repeats_x else (line.x, line.y):
            yield array.astype("<f8", copy=False).tobytes()
        x = line.x
    yield b"\n"
