"""The memory that a worker's own code takes to read and store one JSON line of 15 MiB.

python -m benchmarks.long_line
"""

import os
from pathlib import Path

import click

from benchmarks.workspace import workspace
from dashboard.local.bootstrap import database

_LINE_BYTES = 15 << 20
# What opens the long value, what it repeats, and what closes it.
_VALUES = {
    "A list of numbers": (b"[", b"0.5,", b"1]"),
    "A list of lists": (b"[", b"[],", b"[]]"),
    "A list of objects": (b"[", b'{"a":1},', b"{}]"),
    "A text": (b'"', b"word ", b'"'),
}


def _peak_bytes(path: Path) -> int:
    from tests.support.polling import Followed

    # This resets the peak of the resident size.
    Path("/proc/self/clear_refs").write_text("5")
    followed = Followed(path).settle()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    if followed.steps() != [1, 2]:
        raise click.ClickException("The long line was not stored.")
    followed.follower.close()
    followed.run.delete()
    return int(status["VmHWM"].split()[0]) * 1024


@click.command()
def main() -> None:
    with workspace() as (_, root):
        os.environ["TAILBOARD_DATA"] = str(root / "data")
        with database():
            click.echo("| The line holds | Peak resident size |\n| --- | --- |")
            for title, (start, item, end) in _VALUES.items():
                with (path := root / "long.jsonl").open("wb") as log:
                    log.write(b'{"step":1,"loss":1}\n{"step":2,"loss":2,"long":' + start)
                    log.writelines([item * (_LINE_BYTES // len(item)), end, b"}\n"])
                click.echo(f"| {title} | {_peak_bytes(path) / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
