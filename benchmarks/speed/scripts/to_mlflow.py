"""LOG SERVER_URL RUN_ID: log every point in the largest batches. Runs in the peers' environment."""

import sys
from pathlib import Path

import orjson
from mlflow import MlflowClient
from mlflow.entities import Metric

MAX_BATCH = 1000

log, url, run_id = sys.argv[1:]
client = MlflowClient(url)
print("ready", flush=True)
points = []
for line in Path(log).read_bytes().splitlines():
    row = orjson.loads(line)
    step, milliseconds = row.pop("step"), int(row.pop("timestamp") * 1000)
    points += [Metric(name, value, milliseconds, step) for name, value in row.items()]
for start in range(0, len(points), MAX_BATCH):
    client.log_batch(run_id, points[start : start + MAX_BATCH])
