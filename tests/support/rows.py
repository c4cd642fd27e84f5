"""Stores rows in a log without a file behind it."""

import numpy as np
from django.db import transaction

from runs.logs.batch import Batch, Column
from runs.series import store
from tests.support.factories import make_run


def batch_of(rows):
    """`rows` is a list of flat dicts, or a dict of whole columns."""
    if isinstance(rows, dict):
        columns = {name: np.array(values, float) for name, values in rows.items()}
        count = len(next(iter(columns.values())))
        return Batch(count, {name: Column(np.arange(count), v) for name, v in columns.items()})
    held = {}
    for number, row in enumerate(rows):
        for name, value in row.items():
            held.setdefault(name, {})[number] = value
    columns = {
        name: Column(np.array(list(points)), np.array(list(points.values()), float))
        for name, points in held.items()
    }
    return Batch(len(rows), columns)


@transaction.atomic
def add_rows(log, rows, arrived_at=None):
    batch = batch_of(rows)
    store.append(log, batch, arrived_at=arrived_at)
    log.rows += batch.rows
    log.save(update_fields=["rows"])


def add_log(run, rows=(), path="/logs/metrics.jsonl", step_key="step", **fields):
    log = run.logs.create(path=path, step_key=step_key, **fields)
    add_rows(log, rows)
    return log


def run_with(rows=(), name="run", **fields):
    """Returns the run and its one log; `fields` are the log's."""
    run = make_run(name)
    return run, add_log(run, rows, **fields)
