"""How quick the pages are in Chromium, on a real instance: python -m benchmarks.pages"""

import json
import statistics
import time
from pathlib import Path

import click
import psycopg
from playwright.sync_api import Page, sync_playwright

from benchmarks.speed import workload
from benchmarks.workspace import workspace
from dashboard.data_folder import DataFolder
from dashboard.environment import embedded_database_url
from tests.stack import browser
from tests.stack.instance import Instance

_TRIES = 5
# Notes when each chart is first drawn, by the page's own clock, which starts at navigation.
_NOTE_DRAWINGS = """
window.drawnAt = [];
new MutationObserver((changes) => {
  for (const { oldValue } of changes) if (oldValue === null) drawnAt.push(performance.now());
}).observe(document, { subtree: true, attributeFilter: ["data-drawn"], attributeOldValue: true });
"""
_ON_SCREEN = """[...document.querySelectorAll(".chart")]
  .filter((chart) => chart.getBoundingClientRect().top < innerHeight)"""


def _append(log: Path, row: dict[str, float]) -> None:
    with log.open("a") as file:
        file.write(json.dumps(row) + "\n")


def _watch(instance: Instance, name: str, log: Path, rows: int) -> None:
    instance.cli("watch", name, "--host", "local", "--log", log)
    workload.wait_for(lambda: instance.api.get(f"/runs/{name}").json()["rows"] == rows, name, 1)


def _open_charts(page: Page, run: str) -> tuple[float, float]:
    """Seconds until the first chart is drawn, and until all on the screen are."""
    page.goto(f"/runs/{run}/", wait_until="commit")
    done = f"() => drawnAt.length && {_ON_SCREEN}.every((chart) => 'drawn' in chart.dataset)"
    page.wait_for_function(done, polling=100)
    first, last = page.evaluate(f"[drawnAt[0], drawnAt[{_ON_SCREEN}.length - 1]]")
    return first / 1000, last / 1000


def _loads(page: Page, run: str) -> str:
    _open_charts(page, run)
    firsts, lasts = zip(*(_open_charts(page, run) for _ in range(_TRIES)), strict=True)
    return (
        f"first {statistics.median(firsts):.2f} s, all on screen {statistics.median(lasts):.2f} s"
    )


def _row_to_screen(page: Page, log: Path, step: int) -> float:
    started = time.monotonic()
    _append(log, {"step": step, **dict.fromkeys(workload.METRICS, step % 7 / 7)})
    last_x = "document.querySelector('.plot').data.find((trace) => trace.name).x.at(-1)"
    page.wait_for_function(f"() => {last_x} >= {step}", polling=20)
    return time.monotonic() - started


def _heap(page: Page) -> str:
    devtools = page.context.new_cdp_session(page)
    devtools.send("HeapProfiler.collectGarbage")
    megabytes = devtools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
    return f"{megabytes:.1f} MB and {devtools.send('Memory.getDOMCounters')['nodes']:,} nodes"


def _live(instance: Instance, page: Page, folder: Path, minutes: float) -> dict[str, str]:
    log = workload.write(folder, 5000).path
    _watch(instance, "live", log, 5000)
    _open_charts(page, "live")
    delays, heaps = [], []
    for seconds in (30, minutes * 60):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            # Uneven pauses, so that the rows fall anywhere within the polls.
            time.sleep(len(delays) % 10 / 10)
            delays.append(_row_to_screen(page, log, 6000 + 100 * len(delays)))
        heaps.append(_heap(page))
    usual, slowest = statistics.median(delays), max(delays)
    return {
        f"An appended row on screen, of {len(delays)}": f"{usual:.2f} s; slowest {slowest:.2f} s",
        f"A live tab's memory, {minutes:g} minutes apart": ", then ".join(heaps),
    }


def _overview(instance: Instance, page: Page, folder: Path, runs: int) -> str:
    for number in range(runs):
        (folder / "sweep" / str(number)).mkdir(parents=True)
        for step in range(20):
            _append(folder / "sweep" / str(number) / "log.jsonl", {"step": step, "loss": -step})
    instance.cli("watch", "sweep", "--host", "local", "--log", folder / "sweep/*/log.jsonl")
    with psycopg.connect(embedded_database_url(DataFolder(instance.data)), autocommit=True) as db:
        unread = "SELECT FROM tailing_log WHERE rows = 0"
        workload.wait_for(lambda: not db.execute(unread).rowcount, "the sweep", 1)
    seconds = []
    for _ in range(_TRIES):
        page.goto("/")
        seconds.append(
            page.evaluate("performance.getEntriesByType('navigation')[0].duration") / 1000
        )
    return f"{statistics.median(seconds):.2f} s"


def _measure(instance: Instance, page: Page, folder: Path, lines: int, minutes: float) -> None:
    def report(measure: str, figure: str) -> None:
        print(f"| {measure} | {figure} |", flush=True)

    print("| Measure | Figure |\n| --- | --- |")
    _watch(instance, "long", workload.write(folder, lines).path, lines)
    report(f"Charts of {lines:,} rows and 20 metrics", _loads(page, "long"))
    for step in range(20):
        tasks = {f"task_{number:04}": number * step % 11 for number in range(3000)}
        _append(folder / "wide.jsonl", {"step": step, "loss": -step, **tasks})
    _watch(instance, "wide", folder / "wide.jsonl", 20)
    report("Charts of 3,000 metrics", _loads(page, "wide"))
    for measure, figure in _live(instance, page, folder, minutes).items():
        report(measure, figure)
    page.goto("about:blank")
    report("The overview of 1,000 followed runs", _overview(instance, page, folder, 1000))


@click.command(help=__doc__)
@click.option("--lines", default=1_000_000, show_default=True, help="Rows in the long run.")
@click.option("--minutes", default=3.0, show_default=True, help="How long the live tab stays open.")
def main(lines: int, minutes: float) -> None:
    with workspace() as (children, folder), sync_playwright() as playwright:
        instance = Instance(children, folder).start()
        page = browser.open_page(browser.launch(playwright), base_url=instance.url)
        page.add_init_script(_NOTE_DRAWINGS)
        page.goto(instance.sign_in_link("viewer"))
        _measure(instance, page, folder, lines, minutes)
        instance.stop()


if __name__ == "__main__":
    main()
