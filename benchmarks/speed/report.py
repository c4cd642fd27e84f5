"""The results as a Markdown table, each beside its target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.speed.live import METRICS, Appends
from benchmarks.speed.peers import VERSIONS
from benchmarks.speed.workload import Result

_NONE = "–"


@dataclass(frozen=True, slots=True)
class Results:
    """`tensorboard` has a result for each of Tailboard's, or none at all."""

    tailboard: list[Result]
    tensorboard: list[Result]
    mlflow: Result | None
    appends: Appends
    distant_bytes_per_second: float


def markdown(results: Results) -> str:
    mlflow = f"MLflow {VERSIONS['mlflow']}"
    mlflow += f", {results.mlflow.lines:,} lines" if results.mlflow else ""
    header = ["Measure", "Tailboard", f"TensorBoard {VERSIONS['tensorboard']}", mlflow]
    rows = [[*header, "Target", "Met"], ["---"] * 6, *_beside_peers(results), *_alone(results)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _beside_peers(results: Results) -> Iterator[list[str]]:
    mlflow = results.mlflow
    rivals = results.tensorboard or [None] * len(results.tailboard)
    sizes = list(zip(results.tailboard, rivals, strict=True))

    def row(what: str, pair: tuple[Result, Result | None], show: Callable[[Result], str]) -> list:
        cells = (show(result) if result else _NONE for result in (*pair, mlflow))
        return [f"{what}, {pair[0].lines:,} lines", *cells]

    for ours, rival in sizes:
        cells = row("Backfill", (ours, rival), lambda r: f"{r.points_per_second:,.0f} points/s")
        ratios = [
            (ours.points_per_second / peer.points_per_second, least)
            for peer, least in ((rival, 2), (mlflow, 100))
            if peer
        ]
        figures = ", ".join(f"{ratio:,.1f}×" for ratio, _ in ratios)
        met = _met(all(ratio >= least for ratio, least in ratios), figures) if ratios else _NONE
        yield [*cells, "2× TensorBoard, 100× MLflow", met]
    for ours, rival in sizes:
        met = _NONE
        if rival:
            share = ours.chart_seconds / rival.chart_seconds
            met = _met(share <= 1 / 3 and ours.keeps_spike, f"{share:.2f}")
        cells = row("Whole-run chart", (ours, rival), _chart)
        yield [*cells, "1/3 of TensorBoard's time, spike kept", met]
    for ours, rival in sizes:
        cells = row("Disk", (ours, rival), lambda r: f"{r.bytes_per_point:.1f} bytes/point")
        yield [*cells, "9 bytes/point", _met(ours.bytes_per_point <= 9)]


def _alone(results: Results) -> Iterator[list[str]]:
    def row(measure: str, figure: str, target: str, met: bool) -> list[str]:
        return [measure, figure, _NONE, _NONE, target, _met(met)]

    small, large = results.tailboard[0], results.tailboard[-1]
    if large is not small:
        measure = f"at {large.lines / small.lines:g}× the lines"
        cost = large.chart_seconds / small.chart_seconds
        yield row(f"Chart time {measure}", f"{cost:.2f}×", "2×", cost <= 2)
    memory = [(result.memory_bytes or 0) / 1e6 for result in results.tailboard]
    yield row(
        "Worker memory in a backfill, at each size",
        ", ".join(f"{megabytes:.0f} MB" for megabytes in memory),
        "300 MB, within 15% at each size",
        max(memory) <= min(300, 1.15 * min(memory)),
    )
    milliseconds, kilobytes = results.appends.seconds * 1e3, results.appends.wal_bytes / 1e3
    yield row(
        f"Live append of {METRICS} metrics, compaction included",
        f"{milliseconds:.1f} ms, {kilobytes:.1f} kB of WAL",
        "5 ms, 12 kB",
        milliseconds <= 5 and kilobytes <= 12,
    )
    rate = results.distant_bytes_per_second / 2**20
    measure = f"Backfill at 50 ms round trip, {large.lines:,} lines"
    yield row(measure, f"{rate:.1f} MiB/s", "15 MiB/s", rate >= 15)


def _chart(result: Result) -> str:
    return f"{result.chart_seconds * 1e3:.1f} ms, spike {'kept' if result.keeps_spike else 'lost'}"


def _met(met: bool, figures: str = "") -> str:
    return ("yes" if met else "**no**") + (f" ({figures})" if figures else "")
