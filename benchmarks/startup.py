"""How long `tailboard up` takes to start again, and how much memory it uses while idle.

python -m benchmarks.startup
"""

import statistics
import time
from collections import Counter

import click

from benchmarks.workspace import workspace
from tests.stack.instance import Instance

_STARTS = 3
_PAGE_LOADS = 20


@click.command()
@click.option("--idle-seconds", type=click.IntRange(0), default=60, show_default=True)
def main(idle_seconds: int) -> None:
    with workspace() as (children, root):
        instance, times = Instance(children, root).start(), []
        for _ in range(_STARTS):
            instance.stop()
            started = time.monotonic()
            instance.start()
            times.append(time.monotonic() - started)
        click.echo(f"A second start, until healthy: {statistics.median(times):.1f} s")
        for _ in range(_PAGE_LOADS):
            instance.api.get("/runs").raise_for_status()
        time.sleep(idle_seconds)
        memory = Counter({"up": instance.process.memory_full_info().pss})
        for child in instance.process.children():
            for process in (child, *child.children(recursive=True)):
                memory[child.name()] += process.memory_full_info().pss
        parts = ", ".join(f"{name} {size / 1e6:.0f}" for name, size in memory.most_common())
        click.echo(f"Idle memory: {memory.total() / 1e6:.0f} MB ({parts})")


if __name__ == "__main__":
    main()
