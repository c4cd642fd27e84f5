"""What is drawn before Plotly has started, and going between pages without starting it again."""

import math
import random
import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browsing import append, card, plot, traces
from tests.stack.wait import until

pytestmark = pytest.mark.e2e

# By metric, the text and the box of each label and line, whoever drew them.
_DRAWN = """(parts) => Object.fromEntries([...document.querySelectorAll(".chart")].map((chart) => [
  chart.dataset.metric,
  [...chart.querySelectorAll(parts)].map((part) => {
    const { left, top, right, bottom } = part.getBoundingClientRect();
    return [part.textContent, left, top, right, bottom];
  }).sort((a, b) => a[0].localeCompare(b[0])),
]))"""


def test_a_chart_is_drawn_before_plotly_starts_and_then_nothing_in_it_moves(watch, browse):
    chance = random.Random(0)
    scales = {f"m{n}": (10 ** chance.uniform(-9, 11), chance.uniform(-3, 3)) for n in range(10)}
    rows = [
        {"step": 7 * n}
        | {name: size * (level + chance.random()) for name, (size, level) in scales.items()}
        for n in range(3000)
    ]
    for row in rows[::300]:
        row |= {"sparse": chance.random(), "flat": 12345.5 + chance.random()}
    watch("stood-in", rows)
    page = browse("/", viewport={"width": 1280, "height": 1500})
    marker = {"id": "1", "kind": "edit", "title": "Edit", "x": 9000, "changes": ["lr <b> → 2"]}
    bound = {"metric": "sparse", "key": "cap", "repo": 2, "live": 2}
    notes = {"axis": "step", "markers": [marker], "spans": [], "bounds": [bound]}
    page.route("**/annotations?*", lambda route: route.fulfill(json=notes))
    held = []
    page.route("**/plotly-*.js", lambda route: held.append(route))
    page.goto("/runs/stood-in/", wait_until="commit")

    expect(page.locator(".stand-in")).to_have_count(12)
    before = page.evaluate(_DRAWN, ".stand-in :is(text, path)")
    until(lambda: page.evaluate("true") and held)[0].continue_()
    expect(page.locator(".chart[data-drawn]")).to_have_count(12)
    after = page.evaluate(_DRAWN, ".plot :is(text, .js-line)")

    assert page.locator(".stand-in").count() == 0
    for metric, parts in after.items():
        assert [text for text, *_ in before[metric]] == [text for text, *_ in parts]
        for (_, *early), (text, *late) in zip(before[metric], parts, strict=True):
            assert math.dist(early, late) < 2, (metric, text, early, late)


def test_plotly_starts_once_on_the_way_from_run_to_run_and_a_page_that_is_left_stops(watch, browse):
    logs = {
        name: watch(name, [{"step": n, "loss": n * rate} for n in range(3)])
        for name, rate in (("hop-a", 1), ("hop-b", 2))
    }
    page = browse("/runs/hop-a/")
    traces(page, "loss")
    page.evaluate("window.firstPlotly = Plotly")
    page.evaluate("() => { window.firstPlot = document.querySelector('.plot'); }")
    page.get_by_label("Ignore outliers").check()

    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_label("Search runs").fill("hop-")
    page.wait_for_url(re.compile("hop-$"))
    page.get_by_role("link", name="hop-b", exact=True).click()
    expect(page).to_have_title("hop-b · Tailboard")
    expect(page.get_by_label("Ignore outliers")).not_to_be_checked()
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    append(logs["hop-b"], [{"step": 3, "loss": 9}])
    until(lambda: traces(page, "loss")["loss"]["y"] == [0, 2, 4, 9])
    expect(page.locator("#rows")).to_have_text("4")
    assert not [url for url in asked if "hop-a" in url or "/overview/" in url]

    page.go_back()
    expect(page.get_by_label("Search runs")).to_have_value("hop-")
    page.go_back()
    expect(page.get_by_label("Ignore outliers")).to_be_checked()
    assert plot(page, "loss", "plot.data[0].y") == [0, 1, 2]
    page.keyboard.press("/")
    expect(page.get_by_label("Search metrics")).to_be_focused()
    assert page.evaluate("window.firstPlotly === Plotly")
    # Plotly keeps a plot in memory until it is purged of its data.
    assert page.evaluate("firstPlot.data") is None


def test_going_back_to_a_deleted_run_says_so_and_forward_leaves_it(watch, browse, instance):
    watch("short-lived", [{"step": 1, "loss": 1}])
    page = browse("/runs/short-lived/")
    expect(card(page, "loss")).to_be_visible()
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.get_by_label("Search runs")).to_be_visible()

    instance.api.delete("/runs/short-lived", params={"confirm": "short-lived"}).raise_for_status()
    page.evaluate("history.back()")
    expect(page.get_by_role("heading", name="That did not work")).to_be_visible()
    page.evaluate("history.forward()")

    expect(page.get_by_label("Search runs")).to_be_visible()
    assert all("404" in error for error in page.console_errors)
    page.console_errors.clear()
