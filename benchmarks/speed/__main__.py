import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from benchmarks.speed import backfill, live, peers, report, workload
from benchmarks.workspace import new_folder, workspace

Measured = TypeVar("Measured")


@click.command()
@click.option(
    "--lines",
    "sizes",
    type=click.IntRange(100),
    multiple=True,
    default=[100_000, 1_000_000],
    show_default=True,
    help="The log's length; repeat it for each size.",
)
@click.option(
    "--mlflow-lines",
    type=click.IntRange(0),
    default=5000,
    show_default=True,
    help="MLflow's shorter log; 0 leaves MLflow out.",
)
@click.option("--peers/--no-peers", "with_peers", default=True, help="Measure the other trackers.")
def main(sizes: list[int], mlflow_lines: int, with_peers: bool) -> None:
    """Measure Tailboard beside TensorBoard and MLflow, and print a Markdown table.

    \b
    Examples:
      python -m benchmarks.speed
      python -m benchmarks.speed --lines 50000 --no-peers
    """
    with workspace() as (children, root):
        if with_peers:
            peers.install()
        logs = [workload.write(root, lines) for lines in sorted(set(sizes))]
        ours, tensorboard, mlflow = [], [], None
        for log in logs:
            ours.append(
                _measure(root, "Tailboard", partial(backfill.tailboard, children, workload=log))
            )
            if with_peers:
                work = partial(peers.tensorboard, children, workload=log)
                tensorboard.append(_measure(root, "TensorBoard", work))
        if with_peers and mlflow_lines:
            short = workload.write(root, mlflow_lines)
            mlflow = _measure(root, "MLflow", partial(peers.mlflow, children, workload=short))
        work = partial(backfill.tailboard, children, workload=logs[-1], round_trip_seconds=0.05)
        distant = _measure(root, "Tailboard at 50 ms", work)
        rate = distant.points_per_second * logs[-1].path.stat().st_size / logs[-1].points
        appends = _measure(root, "Live appends", live.measure)
    click.echo(report.markdown(report.Results(ours, tensorboard, mlflow, appends, rate)))


def _measure(root: Path, title: str, work: Callable[[Path], Measured]) -> Measured:
    click.echo(f"{title}: ", nl=False, err=True)
    folder = new_folder(root)
    # What the last step wrote must not be flushed in this one's time.
    os.sync()
    result = work(folder)
    click.echo(result, err=True)
    return result


if __name__ == "__main__":
    main()
