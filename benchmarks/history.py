"""How long `client.history` takes on a real instance: python -m benchmarks.history"""

import statistics
import time

import click
import psutil

import tailboard
from benchmarks.speed import workload
from benchmarks.workspace import workspace
from tests.stack.instance import Instance

_TRIES = 3


def _cpu_seconds(instance: Instance) -> float:
    """Of the client, the web server and Postgres together."""
    servers = [instance.child("web"), instance.child("postgres")]
    processes = [psutil.Process(), *servers, *(c for each in servers for c in each.children())]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


@click.command(help=__doc__)
@click.option("--lines", default=1_000_000, show_default=True, help="Rows in the run.")
def main(lines: int) -> None:
    with workspace() as (children, folder):
        instance = Instance(children, folder).start()
        client = tailboard.Client(instance.url, instance.token("viewer"))
        log = workload.write(folder, lines).path
        instance.cli("watch", "long", "--host", "local", "--log", log)
        workload.wait_for(lambda: client.run("long")["rows"] == lines, "the rows", 1)
        walls, cpus = [], []
        for _ in range(_TRIES):
            cpu, started = _cpu_seconds(instance), time.perf_counter()
            frame = client.history("long")
            walls.append(time.perf_counter() - started)
            cpus.append(_cpu_seconds(instance) - cpu)
            assert frame.shape == (lines, 2 + len(workload.METRICS))
            assert frame[workload.METRICS[0]].max() == workload.SPIKE
        instance.stop()
    print(
        f"{lines:,} rows of {len(workload.METRICS)} metrics: {statistics.median(walls):.2f} s, "
        f"and {statistics.median(cpus):.2f} s of CPU time. The first call, which imports pandas: "
        f"{walls[0]:.2f} s, and {cpus[0]:.2f} s of CPU time."
    )


if __name__ == "__main__":
    main()
