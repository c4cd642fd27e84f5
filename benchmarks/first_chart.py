"""How soon a small run's first chart is on the screen: python -m benchmarks.first_chart

To measure another release, run this from the checkout with that release's Python.
"""

import statistics
from collections.abc import Callable

import click
from playwright.sync_api import BrowserContext, Page, sync_playwright

from benchmarks.speed import peers, workload
from benchmarks.workspace import workspace
from tests.stack import browser
from tests.stack.instance import Instance

_ROWS = 1000
_LINE = ".chart :is(.stand-in path, .js-line)"
_PLOTLY_LINE = ".chart .js-line"
# TensorBoard draws its lines on a canvas, and no sooner than it puts its axes into the page.
_TENSORBOARD_TICK = "scalar-card line-chart .y-axis text"
# Notes when each selector first matches and the next frame is painted, by the page's own clock.
_NOTE_PAINTS = f"""
window.paintedAt = {{}};
const seen = new Set();
new MutationObserver(() => {{
  for (const selector of {[_LINE, _PLOTLY_LINE, _TENSORBOARD_TICK]}) {{
    if (!document.querySelector(selector)) seen.delete(selector);
    else if (!seen.has(selector)) {{
      seen.add(selector);
      requestAnimationFrame(() => setTimeout(() => (paintedAt[selector] = performance.now())));
    }}
  }}
}}).observe(document, {{ subtree: true, childList: true }});
"""


def _painted(page: Page, selector: str) -> float:
    moment = page.wait_for_function("(each) => paintedAt[each]", arg=selector, polling=250)
    return float(moment.json_value()) / 1000


def _load(page: Page, url: str, selectors: list[str]) -> list[float]:
    page.goto(url, wait_until="commit")
    return [_painted(page, selector) for selector in selectors]


def _load_in_new_tab(context: BrowserContext, url: str, selectors: list[str]) -> list[float]:
    with context.new_page() as page:
        return _load(page, url, selectors)


def _click_from_overview(page: Page, run: str) -> list[float]:
    page.get_by_role("link", name="Runs", exact=True).click()
    link = page.locator("#runs").get_by_role("link", name=run, exact=True)
    click = """(link) => {
      paintedAt = {};
      link.click();
      return performance.timeOrigin + performance.now();
    }"""
    clicked_at = link.evaluate(click) / 1000
    page.wait_for_url(f"**/runs/{run}/", wait_until="commit")
    painted = [_painted(page, selector) for selector in (_LINE, _PLOTLY_LINE)]
    origin = page.evaluate("performance.timeOrigin") / 1000
    return [origin + moment - clicked_at for moment in painted]


@click.command(help=__doc__)
@click.option("--tries", default=5, show_default=True, help="How many loads each median is of.")
@click.option("--peers/--no-peers", "with_peers", default=True, help="Also time TensorBoard.")
def main(tries: int, with_peers: bool) -> None:
    def report(measure: str, load: Callable[[], list[float]]) -> None:
        load()
        columns = zip(*(load() for _ in range(tries)), strict=True)
        figures = " | ".join(f"{statistics.median(column):.2f} s" for column in columns)
        print(f"| {measure} | {figures} |", flush=True)

    with workspace() as (children, folder), sync_playwright() as playwright:
        log = workload.write(folder, _ROWS)
        instance = Instance(children, folder).start()
        instance.cli("watch", "small", "--host", "local", "--log", log.path)
        workload.wait_for(lambda: instance.api.get("/runs/small").json()["rows"] == _ROWS, "rows")
        page = browser.open_page(browser.launch(playwright), base_url=instance.url)
        page.context.add_init_script(_NOTE_PAINTS)
        page.goto(instance.sign_in_link("viewer"))
        page.goto("about:blank")
        print("| Opened | First chart | Drawn by Plotly |\n| --- | --- | --- |")
        path, lines = "/runs/small/", [_LINE, _PLOTLY_LINE]
        report("In a new tab", lambda: _load_in_new_tab(page.context, path, lines))
        report("In the same tab again", lambda: _load(page, path, lines))
        report("By a click in the overview", lambda: _click_from_overview(page, "small"))
        page.goto("about:blank")
        instance.stop()
        if not with_peers:
            return
        peers.install()
        with peers.tensorboard_showing(children, folder, log) as url:
            ticks = [_TENSORBOARD_TICK]
            report("TensorBoard, in a new tab", lambda: _load_in_new_tab(page.context, url, ticks))
            report("TensorBoard, in the same tab again", lambda: _load(page, url, ticks))


if __name__ == "__main__":
    main()
