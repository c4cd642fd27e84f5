"""TensorBoard and MLflow, from a virtual environment of their own, and on loopback only."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import platformdirs
import psycopg

from benchmarks.speed.workload import METRICS, SPIKE, Result, Workload, time_charts, wait_for
from dashboard.data_folder import DataFolder, ensure_secret
from dashboard.environment import embedded_database_url
from dashboard.local import ports, postgres
from dashboard.local.supervisor import Children, Program

VERSIONS = {"tensorboard": "2.22.0", "mlflow": "3.18.2"}

_REQUIREMENTS = [f"{name}=={version}" for name, version in VERSIONS.items()]
_REQUIREMENTS += ["crc32c", "orjson", "psycopg2-binary"]
_VENV = Path(platformdirs.user_cache_dir("tailboard")) / "benchmark-peers"
_ENVIRONMENT = os.environ | {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # Its job runners serve nothing here, and would take a core.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def install() -> None:
    record = _VENV / "requirements.txt"
    wanted = "\n".join(_REQUIREMENTS)
    if record.exists() and record.read_text() == wanted:
        return
    subprocess.run([sys.executable, "-m", "venv", "--clear", _VENV], check=True)
    python = _VENV / "bin/python"
    uv = shutil.which("uv")
    pip = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    subprocess.run([*pip, "--quiet", *_REQUIREMENTS], check=True)
    record.write_text(wanted)


def tensorboard(children: Children, folder: Path, workload: Workload) -> Result:
    """The server is up first, so it loads the events while they are still being written."""
    events = folder / "logs/run/events.out.tfevents.0.benchmark"
    events.parent.mkdir(parents=True)
    command = ["tensorboard", f"--logdir={folder}/logs", "--load_fast=true", "--reload_interval=1"]
    with _server(children, folder, command) as client:

        def chart(metric: str) -> httpx.Response:
            return client.get("/data/plugin/scalars/scalars", params={"run": "run", "tag": metric})

        def is_loaded() -> bool:
            response = chart(METRICS[-1])
            return response.is_success and response.json()[-1][1] == workload.lines - 1

        started = _convert("to_tensorboard.py", workload.path, events)
        wait_for(is_loaded, "TensorBoard to load the events")
        seconds = time.perf_counter() - started
        return Result(
            workload.lines,
            workload.points / seconds,
            events.stat().st_size / workload.points,
            time_charts(chart),
            SPIKE in (value for _, _, value in chart(METRICS[0]).json()),
        )


@contextmanager
def tensorboard_showing(children: Children, folder: Path, workload: Workload) -> Iterator[str]:
    """The address of a TensorBoard that has loaded the workload."""
    events = folder / "logs/run/events.out.tfevents.0.benchmark"
    events.parent.mkdir(parents=True)
    _convert("to_tensorboard.py", workload.path, events)
    with _server(children, folder, ["tensorboard", f"--logdir={folder}/logs"]) as client:
        wait_for(lambda: client.get("/data/plugin/scalars/tags").json(), "TensorBoard")
        yield str(client.base_url)


def mlflow(children: Children, folder: Path, workload: Workload) -> Result:
    """Its tracking server, on the same Postgres and settings as Tailboard's."""
    data = DataFolder(folder / "data")
    data.create()
    ensure_secret(data.postgres_password)
    database = children.start(postgres.program(data))
    database.wait_until_ready()
    url = embedded_database_url(data)
    store = url.replace("postgres://", "postgresql+psycopg2://")
    command = ["mlflow", "server", f"--backend-store-uri={store}", "--workers=1"]
    with _server(children, folder, command) as client:
        run = client.post("/api/2.0/mlflow/runs/create", json={"experiment_id": "0"})
        run_id = run.raise_for_status().json()["run"]["info"]["run_id"]

        def chart(metric: str) -> httpx.Response:
            # What its own run page asks for.
            params = {"run_ids": run_id, "metric_key": metric, "max_results": 320}
            return client.get(
                "/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval", params=params
            )

        started = _convert("to_mlflow.py", workload.path, str(client.base_url), run_id)
        seconds = time.perf_counter() - started
        with psycopg.connect(url) as connection:
            # Autovacuum would do this within a minute, and its queries depend on it.
            connection.execute("ANALYZE")
            [(size,)] = connection.execute("SELECT pg_total_relation_size('metrics')")
        result = Result(
            workload.lines,
            workload.points / seconds,
            size / workload.points,
            time_charts(chart),
            SPIKE in (point["value"] for point in chart(METRICS[0]).json()["metrics"]),
        )
    database.stop()
    return result


@contextmanager
def _server(children: Children, folder: Path, command: list[str]) -> Iterator[httpx.Client]:
    port = ports.free_port()
    program = Program(
        command[0],
        [_VENV / "bin" / command[0], *command[1:], "--host=127.0.0.1", f"--port={port}"],
        log=folder / "server.log",
        is_ready=lambda: ports.answers(port),
        popen_options={"env": _ENVIRONMENT | {"TMPDIR": str(folder)}, "cwd": folder},
    )
    server = children.start(program)
    server.wait_until_ready()
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client:
        yield client
    server.stop()


def _convert(script: str, *arguments: str | Path) -> float:
    """Run a script to its end, and return when it began its work, its imports done."""
    command = [_VENV / "bin/python", Path(__file__).with_name("scripts") / script, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=_ENVIRONMENT) as process:
        assert process.stdout is not None
        process.stdout.readline()
        started = time.perf_counter()
        process.stdout.read()
    if process.returncode:
        raise SystemExit(f"{script} failed: see its output above.")
    return started
