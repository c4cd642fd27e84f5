"""From a sweep's table to its mean over seeds, its plots and a figure for print, in a browser."""

import re
from xml.etree import ElementTree

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.e2e.browsing import append, card, plot, traces
from tests.stack.wait import until

pytestmark = pytest.mark.e2e
GROUP = "seeded"


@pytest.fixture
def sweep(instance, tmp_path):
    """Two rates with two seeds. The last loss is the rate plus the seed, and one run is short."""
    if instance.api.get(f"/groups/{GROUP}").is_success:
        return
    for rate in (1, 5):
        for seed in (0, 2):
            (folder := tmp_path / f"{GROUP}-{rate}-{seed}").mkdir()
            (folder / "config.yaml").write_text(f"rate: {rate}\nseed: {seed}\n")
            steps = range(2 if (rate, seed) == (5, 2) else 4)
            append(folder / "log.jsonl", [{"step": n, "loss": rate + seed} for n in steps])
    logs = [str(tmp_path / "*" / "log.jsonl")]
    new = {"name": GROUP, "host": "local", "logs": logs, "config": "config.yaml"}
    instance.api.post("/runs", json=new).raise_for_status()

    def values():
        table = instance.api.get("/table", params={"group": GROUP}).json()
        return [len(row["values"]) for row in table["items"]]

    until(lambda: values() == [3] * 4)


def test_the_table_is_filtered_given_columns_saved_and_tagged(sweep, browse):
    page = browse(f"/?group={GROUP}")
    expect(page.locator("#best")).to_contain_text("rate=1 2.0 ± 1.4 (2 runs)")

    page.get_by_label("Search runs").fill("seed=2 loss>1")
    expect(page.locator("#runs .name")).to_have_text([f"{GROUP}-1-2", f"{GROUP}-5-2"])
    expect(page.get_by_label("Search runs")).to_be_focused()
    page.get_by_role("button", name="Columns").click()
    page.get_by_role("checkbox", name="highest loss").check()
    page.get_by_role("button", name="Apply").click()
    page.get_by_role("link", name="highest loss").click()
    page.wait_for_url(re.compile("sort=max.loss"))
    page.get_by_role("button", name="Save this view").click()
    page.get_by_label("Name of the view").fill("Second seed")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("link", name="Second seed")).to_have_attribute("aria-current", "true")

    page.get_by_label("Select all 2 runs").check()
    page.get_by_role("button", name="Tag", exact=True).click()
    page.get_by_label("Tags").fill("second")
    page.get_by_role("button", name="Add to the runs").click()
    expect(page.locator("#results").get_by_role("link", name="second")).to_have_count(2)
    expect(page.locator("#results [aria-sort]")).to_have_text("highest loss")


def test_seeds_become_a_band_that_is_saved_for_print_from_a_dark_page(sweep, browse):
    page = browse(f"/?group={GROUP}", color_scheme="dark")
    page.get_by_role("link", name="Mean over seeds").click()
    page.wait_for_url(re.compile("by="))
    page.get_by_role("link", name="Compare all").click()

    short = traces(page, "loss")["rate=5"]
    assert (short["y"], short["customdata"]) == ([6, 6, 5, 5], [2, 2, 1, 1])
    expect(card(page, "loss")).to_contain_text("Dotted: fewer runs")
    page.get_by_label("Single runs").check()
    until(lambda: plot(page, "loss", f"plot.data.some((t) => t.text?.includes('{GROUP}-5-2'))"))

    card(page, "loss").hover()
    with page.expect_download() as saving:
        card(page, "loss").get_by_label("Save as SVG").click()
    svg = ElementTree.parse(saving.value.path())
    texts = {"".join(text.itertext()) for text in svg.iterfind(".//{*}text")}
    assert {"Step", "loss", "rate=1 (n=2)", "n=1", "Mean ± standard deviation"} <= texts
    assert "fill: rgb(255, 255, 255); fill-opacity: 1" in svg.find("{*}rect").get("style")
    assert svg.find(".//{*}image") is None


def test_the_plots_show_each_run_and_a_drag_along_an_axis_picks_some_out(sweep, browse):
    page = browse(f"/compare/?group={GROUP}", viewport={"width": 1280, "height": 1200})
    points = page.locator("#scatter[data-drawn] .plot").evaluate("plot => plot.data[0]")
    assert sorted(zip(points["x"], points["y"], strict=True)) == [(0, 1), (0, 3), (1, 5), (1, 7)]

    area = page.locator("#parallel[data-drawn] .nsewdrag").bounding_box()
    x, y = area["x"] + area["width"] * 0.14, area["y"]
    page.mouse.move(x - 10, y + area["height"] / 2)
    page.mouse.down()
    page.mouse.move(x + 10, y + 2, steps=5)
    page.mouse.up()
    expect(page.locator("#parallel .caption")).to_contain_text("2 of 4 runs")

    page.get_by_label("against").select_option("config.seed")
    expect(page.locator("#scatter .caption")).to_contain_text("The last loss against seed")


def test_the_pages_are_accessible_and_fit_a_phone(sweep, browse):
    page = browse("/", viewport={"width": 390, "height": 844}, color_scheme="dark")

    for path in (f"/?group={GROUP}&run={GROUP}-1-0", f"/compare/?group={GROUP}&by=*"):
        page.goto(path)
        found = Axe().run(page).response["violations"]
        faults = [
            (f["id"], f["nodes"][0]["html"])
            for f in found
            if f["impact"] in ("serious", "critical")
        ]
        assert faults == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
