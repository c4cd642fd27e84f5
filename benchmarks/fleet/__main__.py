import time

import click
import numpy as np

from benchmarks.fleet import scenarios
from benchmarks.fleet.stack import Fleet, Usage
from benchmarks.fleet.trainers import training
from benchmarks.speed.workload import wait_for
from benchmarks.workspace import workspace
from runs.hosts.backoff import IDLE_AFTER_SECONDS
from tests.stack.smtp import Smtp

_SCENARIOS = ["idle", "steady", "troubled", "distant", "workers", "failover", "silent"]
_SETTLE_SECONDS = 5
_HEADER = (
    "| Situation | Row queryable, p95 | Edit shown as drift, p95 | Followers, cores "
    "| Everything, cores | Memory |\n| --- | --- | --- | --- | --- | --- |"
)


@click.command()
@click.option("--hosts", type=click.IntRange(1), default=50, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seconds", type=click.IntRange(1), default=60, show_default=True)
@click.option("--backfill-lines", type=click.IntRange(100), default=1_000_000, show_default=True)
@click.option("--only", type=click.Choice(_SCENARIOS), multiple=True, help="Repeatable.")
@click.option("--evidence", is_flag=True, help="Give every run a rule that each row is held to.")
@click.option("--external", is_flag=True, help="Run Postgres and Redis apart from the instance.")
def main(
    hosts: int,
    runs: int,
    seconds: int,
    backfill_lines: int,
    only: list[str],
    evidence: bool,
    external: bool,
) -> None:
    """Measure one instance that follows a fleet of real sshd processes, and print a table.

    \b
    Examples:
      python -m benchmarks.fleet
      python -m benchmarks.fleet --hosts 10 --runs 40 --seconds 20 --only steady
    """
    wanted = only or _SCENARIOS
    with workspace() as (children, root):
        fleet = Fleet(children, root, Smtp("", root / "authority.pem"), external=external)
        click.echo(_HEADER)
        if "idle" in wanted:
            time.sleep(_SETTLE_SECONDS)
            _print("No runs", scenarios.idle(fleet, seconds))
        fleet.populate(hosts, runs, evidence=evidence, separate=True)
        with training(fleet.trainers):
            time.sleep(_SETTLE_SECONDS)
            _measure_training(fleet, wanted, seconds, backfill_lines)
            takeover = scenarios.failover(fleet) if "failover" in wanted else None
        if "silent" in wanted:
            time.sleep(IDLE_AFTER_SECONDS + _SETTLE_SECONDS)
            _print_measured("Every run silent for 5 minutes", scenarios.steady(fleet, seconds))
        if takeover:
            click.echo(
                f"\nA second worker had {takeover.hosts} hosts {takeover.join_seconds:.1f} s after "
                f"its start. Killed, it lost them in {takeover.seconds:.1f} s."
            )
        _verify(fleet)


def _measure_training(fleet: Fleet, wanted: list[str], seconds: int, lines: int) -> None:
    hosts = len(fleet.servers)
    if "steady" in wanted:
        title = f"{len(fleet.trainers)} runs on {hosts} hosts"
        _print_measured(title, scenarios.steady(fleet, seconds))
    if "troubled" in wanted:
        title = f"With {hosts // 5} hosts frozen and {lines:,} lines backfilling"
        _print_measured(title, scenarios.troubled(fleet, seconds, lines))
    if "distant" in wanted:
        _print_measured("At a 50 ms round trip", scenarios.distant(fleet, seconds, 0.05))
    if "workers" in wanted:
        measured, cores = scenarios.two_workers(fleet, seconds)
        shares = (f"`{queue}` {one:.2f} and {other:.2f}" for queue, (one, other) in cores.items())
        _print_measured(f"Two workers on each queue, with cores of {', '.join(shares)}", measured)


def _verify(fleet: Fleet) -> None:
    written = {trainer.name: len(trainer.written_at) for trainer in fleet.trainers}

    def caught_up() -> bool:
        stored = fleet.rows()
        return all(stored[name] >= count for name, count in written.items())

    wait_for(caught_up, "the last rows", 0.5)
    if wrong := [trainer.name for trainer in fleet.trainers if not fleet.is_exact(trainer)]:
        raise SystemExit(f"The exports of {', '.join(wrong)} differ from their logs.")
    click.echo(f"\nThe exports equal the logs: {sum(written.values()):,} rows, each once.")


def _print_measured(title: str, measured: scenarios.Measured) -> None:
    _print(title, measured.usage, _p95(measured.row_seconds), _p95(measured.drift_seconds))


def _p95(seconds: list[float]) -> str:
    return f"{np.percentile(seconds, 95):.2f} s" if seconds else ""


def _print(title: str, usage: Usage, rows: str = "", drift: str = "") -> None:
    cores = f"{usage.follower_cores:.3f} | {usage.all_cores:.3f}"
    click.echo(f"| {title} | {rows} | {drift} | {cores} | {usage.memory_bytes / 1e6:,.0f} MB |")


if __name__ == "__main__":
    main()
