"""Writes rows, and reads what the charts then hold."""

import json


def append(log, rows):
    with log.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def card(page, metric):
    return page.locator(f"#board .chart[data-metric={json.dumps(metric, ensure_ascii=False)}]")


def plot(page, metric, expression):
    """Evaluates an expression over `plot`, the metric's Plotly element, once it is drawn."""
    card(page, metric).scroll_into_view_if_needed()
    drawn = card(page, metric).and_(page.locator("[data-drawn]"))
    return drawn.locator(".plot").evaluate(f"plot => {expression}")


def traces(page, metric):
    """The named traces, by name."""
    return {t["name"]: t for t in plot(page, metric, "plot.data") if "name" in t}
