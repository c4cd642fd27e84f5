import math
import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browsing import append, card, plot, traces
from tests.stack.wait import until
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e
MARKUP = "rate of <unk> & <b>pad</b>"


def test_values_that_are_not_finite_are_marked_and_break_nothing(watch, browse):
    losses, ppl = [4, 3, math.nan, 2, 1], [math.inf, 41.5, -math.inf, 40, 39]
    rows = [{"step": n + 1, "loss": losses[n], "ppl": ppl[n]} for n in range(5)]
    watch("non-finite", [*rows[:4], rows[4] | {"val": 0.5}])

    page = browse("/runs/non-finite/?smooth=0.7")

    smoothed = until(lambda: traces(page, "loss").get("smoothed"))
    assert smoothed["x"] == [1, 2, 4, 5] and all(1 < y <= 4 for y in smoothed["y"])
    assert traces(page, "loss")["NaN"]["x"] == [3]
    assert [traces(page, "ppl")[sign]["x"] for sign in ("+∞", "−∞")] == [[1], [3]]
    low, high = plot(page, "ppl", "plot.layout.yaxis.range")
    assert 38 < low < 39 and 41.5 < high < 42
    expect(card(page, "val").locator(".point").first).to_be_visible()


def test_markup_in_a_name_stays_text_and_a_constant_is_folded_yet_flat(watch, browse):
    watch("markup", [{"step": n, MARKUP: n % 7, "lr": 0.00025, "pid": n} for n in range(300)])
    page = browse("/runs/markup/?smooth=0.999")

    expect(page.locator("#board h3")).to_have_text([MARKUP])
    traces(page, MARKUP)
    card(page, MARKUP).locator(".frame").hover()
    expect(card(page, MARKUP).locator(".hoverlayer")).to_contain_text(MARKUP)

    page.get_by_text("Constants and bookkeeping").click()
    smoothed = until(lambda: traces(page, "lr").get("smoothed"))
    assert smoothed["y"] == pytest.approx([0.00025] * len(smoothed["y"]), rel=1e-12)
    assert plot(page, "lr", "plot.layout.yaxis.range") == pytest.approx([0.000225, 0.000275])


def test_zoom_and_hover_are_shared_and_the_view_is_a_link(watch, browse):
    rows = [
        {"step": n, "loss": 75 if n == 12_345 else 1 + n % 3, "tokens": n * 10}
        for n in range(20_000)
    ]
    watch("zoomed", rows)
    page = browse("/runs/zoomed/")
    assert len(traces(page, "loss")["loss"]["x"]) < 2000
    assert plot(page, "loss", "plot.layout.yaxis.range")[1] > 75
    traces(page, "tokens")

    box = card(page, "loss").locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    expect(card(page, "tokens").locator(".hoverlayer")).to_contain_text("tokens: ")
    page.mouse.down()
    page.mouse.move(box["x"] + 130, box["y"] + 52, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile("from=.*to="))
    until(lambda: 4000 < traces(page, "tokens")["tokens"]["x"][0] < 8000)
    page.mouse.dblclick(box["x"] + 200, box["y"] + 50)
    until(lambda: traces(page, "tokens")["tokens"]["x"][0] == 0)

    page.get_by_label("Zoom from").fill("12300")
    page.get_by_label("Zoom to").fill("12400")
    page.keyboard.press("Enter")
    page.get_by_label("Ignore outliers").check()
    shared = browse(page.url)
    loss = traces(shared, "loss")["loss"]
    assert loss["y"][loss["x"].index(12_345)] == 75 and len(loss["x"]) in range(101, 104)
    assert plot(shared, "loss", "plot.layout.yaxis.range")[1] < 4

    shared.get_by_label("X axis").select_option("metric:tokens")
    until(lambda: traces(shared, "loss")["loss"]["x"][-1] > 190_000)


def test_a_charts_tools_work_by_keyboard(watch, browse, instance):
    steps = [(10, 5), (20, 4), (30, 9), (40, 12), (30, 3.5), (40, 3.1)]
    watch("tools", [{"step": step, "loss": 1 / step, "eval/score": y} for step, y in steps])
    page = browse("/runs/tools/")
    score = traces(page, "eval/score")
    assert (score["eval/score"]["y"], score["superseded"]["y"][:2]) == ([5, 4, 3.5, 3.1], [9, 12])
    expect(card(page, "eval/score")).to_contain_text("resumed")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("/", *"sco")
    expect(page.locator("#board h3")).to_have_text(["eval/score"])
    card(page, "eval/score").get_by_label("Pin").focus()
    press("Enter")
    expect(page.locator("#board h2")).to_have_text(["Pinned"])
    press("Tab", "Enter")
    until(lambda: plot(page, "eval/score", "plot.layout.yaxis.type") == "log")
    for start in (b"<svg", b"\x89PNG", b"row,step,eval/score"):
        with page.expect_download() as saving:
            press("Tab", "Enter")
        assert saving.value.path().read_bytes().startswith(start)
    press("Tab", "Enter")
    expect(page.locator("#full-screen .chart[data-drawn]")).to_be_visible()
    press("Escape")
    expect(page.locator("#full-screen")).to_be_hidden()
    assert instance.api.get("/runs/tools").json()["pinned_metrics"] == ["eval/score"]


def test_unpinning_what_a_link_pinned_saves_nothing(watch, browse, instance):
    watch("linked", [{"step": n, "loss": n, "acc": -n} for n in range(3)])
    page = browse("/runs/linked/?pin=loss")
    expect(page.locator("#board h2")).to_have_text(["Pinned", "Metrics"])

    card(page, "loss").get_by_label("Pin").click()
    expect(page.locator("#board h2")).to_have_text(["Metrics"])
    with page.expect_response("**/api/v1/runs/linked"):
        card(page, "acc").get_by_label("Pin").click()

    assert "pin=" not in page.url
    assert instance.api.get("/runs/linked").json()["pinned_metrics"] == ["acc"]


def test_a_zoom_on_wall_time_is_shown_and_typed_as_local_time(watch, browse):
    noon = 1_750_000_000 - 1_750_000_000 % 86_400 + 12 * 3600
    watch("timed", [{"step": n, "timestamp": noon + 60 * n, "loss": n} for n in range(100)])
    page = browse(
        f"/runs/timed/?x=time&from={noon + 600}&to={noon + 1830}", timezone_id="Asia/Tokyo"
    )
    start, end = page.get_by_label("Zoom from"), page.get_by_label("Zoom to")

    expect(start).to_have_value("2025-06-15T21:10")
    expect(end).to_have_value("2025-06-15T21:30:30")
    end.fill("2025-06-15T22:00")
    page.wait_for_url(re.compile(f"from={noon + 600}&to={noon + 3600}"))
    until(lambda: 60 in traces(page, "loss")["loss"]["y"])

    page.get_by_label("X axis").select_option("step")
    expect(start).to_have_attribute("type", "number")
    expect(start).to_have_value("")


def test_dragging_on_wall_time_zooms_to_the_time_under_the_pointer(watch, browse):
    first, last = 1_798_000_060, 1_798_003_000
    watch("dragged", [{"step": n, "timestamp": first + 60 * n, "loss": n} for n in range(50)])
    page = browse("/runs/dragged/?x=time", timezone_id="America/New_York")
    traces(page, "loss")

    box = card(page, "loss").locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.25, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 52, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile("from=.*to="))

    zoom = [float(re.search(rf"{end}=([\d.]+)", page.url)[1]) for end in ("from", "to")]
    assert zoom == pytest.approx([first + (last - first) / 4, last - (last - first) / 4], abs=60)
    until(lambda: 10 < traces(page, "loss")["loss"]["y"][0] < 14)
    axis_start = plot(page, "loss", "plot.layout.xaxis.range[0]").replace(" ", "T")
    assert axis_start.startswith("2026-12-22T23:3")
    assert page.get_by_label("Zoom from").input_value()[:16] == axis_start[:16]


@pytest.mark.parametrize("last_step", [769, 440], ids=["room after it", "at the edge"])
def test_the_latest_changes_label_cannot_be_taken_for_an_earlier_markers(watch, browse, last_step):
    name = f"labelled-{last_step}"
    watch(name, [{"step": step, "loss": step} for step in (1, last_step)])
    markers = [
        {"id": f"edit-{x}", "kind": "edit", "title": "Edit", "x": x, "step": x, "changes": [change]}
        for x, change in {304: "turns 30 → 70", 355: "turns 70 → 30", 431: "turns 30 → 40"}.items()
    ]
    page = browse("/")
    notes = {"axis": "step", "markers": markers, "spans": []}
    page.route("**/annotations?*", lambda route: route.fulfill(json=notes))
    page.goto(f"/runs/{name}/")
    label = card(page, "loss").locator(".annotation", has_text="turns 30 → 40")
    expect(label).to_be_visible()

    if last_step == 769:
        earlier = card(page, "loss").locator(".annotation", has_text="▼").nth(1).bounding_box()
        assert label.bounding_box()["x"] > earlier["x"] + earlier["width"]
    else:
        expect(label).to_contain_text("step 431: turns 30 → 40")


def test_a_runs_page_offers_all_its_rows_as_csv(watch, browse):
    watch("whole", [{"step": 1, "loss": 0.5}, {"step": 2, "acc": 0.25}])
    page = browse("/runs/whole/")

    with page.expect_download() as saving:
        page.get_by_role("link", name="CSV").click()

    assert saving.value.suggested_filename == "whole.csv"
    assert saving.value.path().read_text().splitlines() == ["step,loss,acc", "1,0.5,", "2,,0.25"]


def test_ticked_runs_stay_ticked_through_searches_links_and_reloads(instance, watch, browse):
    for name in ("tick-a", "tick-b", "attention"):
        watch(name, [{"step": 1, "loss": 1}])
    instance.api.patch("/runs/tick-b", json={"tags": ["ticking"]}).raise_for_status()
    page = browse("/")

    def search(text, *names):
        page.get_by_label("Search runs").fill(text)
        expect(page.locator("#runs .name")).to_have_text(list(names))

    search("tick-a", "tick-a")
    page.get_by_label("Select tick-a").check()
    search("attention", "attention")
    page.get_by_label("Select attention").check()
    page.get_by_label("Select attention").uncheck()
    search("no such run")
    search("tick-a", "tick-a")
    expect(page.get_by_label("Select tick-a")).to_be_checked()
    search("tick-b", "tick-b")
    page.get_by_label("Select tick-b").check()
    page.get_by_role("link", name="ticking").click()
    page.wait_for_url(re.compile("tag=ticking"))
    page.reload()
    expect(page.locator("#ticked")).to_contain_text("tick-a")
    page.get_by_role("link", name="Compare selected").click()
    expect(page.locator("#differing tbody th")).to_have_text(["tick-a", "tick-b"])

    page.go_back()
    page.get_by_role("button", name="Clear the selection").click()
    expect(page.locator("#ticked")).to_have_count(0)
    expect(page.get_by_label("Select tick-b")).not_to_be_checked()


def test_thousands_of_metrics_are_drawn_only_in_view_and_the_cap_is_shown(watch, browse):
    tasks = [f"task_{n:04}" for n in range(3000)]
    watch("wide", [{"step": n, **dict.fromkeys(tasks, n), "loss": -n} for n in range(20)])
    page = browse("/runs/wide/")
    traces(page, "loss")

    assert page.locator("#board h3").first.inner_text() == "loss"
    expect(page.get_by_role("button", name="2,976 charts not shown")).to_be_attached()
    assert page.locator(".chart[data-drawn]").count() < 12
    page.get_by_label("Search metrics").fill("2999")
    assert traces(page, "task_2999")["task_2999"]["y"][-1] == 19


def test_edits_drift_and_streaks_are_on_the_charts_and_in_the_report(
    watch, browse, instance, make_page, tmp_path
):
    repo, live = GitRepo(tmp_path / "repo"), tmp_path / "live.yaml"
    rules = """[[alert]]\nname = "high"\nwhen = 'metric["loss"] > 5'\nrows = 20\n"""
    repo.commit({"train.yaml": "lr: 0.1\n", "tailboard.toml": rules})
    live.write_text("lr: 0.1\n")
    files = {"config": live, "repo": repo.folder, "repo_configs": ["train.yaml"]}
    log = watch("edited", [{"step": n, "loss": 1} for n in range(10)], **files)
    until(lambda: instance.api.get("/runs/edited").json()["drift_state"] == "in_sync")
    page = browse("/runs/edited/")

    live.write_text("lr: '</script>'\n")
    expect(page.get_by_role("button", name="lr 0.1 → '</script>'")).to_be_visible()
    append(log, [{"step": n, "loss": 9} for n in range(10, 24)])
    expect(card(page, "loss")).to_contain_text("high: 14 of 20 rows")
    shaded = "plot.layout.shapes.filter(s => s.type == 'rect').map(s => [s.x0, s.x1])"
    until(lambda: plot(page, "loss", shaded) == [[9, 23]])

    with page.expect_download() as saving:
        page.get_by_role("link", name="Report").click()
    saving.value.save_as(tmp_path / "report.html")
    report = make_page(offline=True)
    report.goto((tmp_path / "report.html").as_uri())
    expect(report.locator(".chart .annotation").last).to_contain_text("lr 0.1 → '</script>'")


def test_runs_are_chosen_in_the_overview_and_overlaid_with_the_keys_that_differ(
    watch, browse, tmp_path
):
    for name, rate in (("pair-a", 1), ("pair-b", 2)):
        (tmp_path / f"{name}.yaml").write_text(f"rate: {rate}\nseed: 1\n")
        watch(
            name,
            [{"step": n, "loss": n * rate} for n in range(5)],
            config=tmp_path / f"{name}.yaml",
        )
    page = browse("/")

    page.get_by_label("Search runs").fill("pair-")
    expect(page.locator("#runs tbody tr")).to_have_count(2)
    for name in ("pair-a", "pair-b"):
        page.get_by_label(f"Select {name}").check()
    page.get_by_role("link", name="Compare selected").click()

    lines = traces(page, "loss")
    assert (lines["pair-a"]["y"][-1], lines["pair-b"]["y"][-1]) == (4, 8)
    assert lines["pair-a"]["line"]["color"] != lines["pair-b"]["line"]["color"]
    until(
        lambda: (
            page.reload() and page.locator("#differing thead code").all_inner_texts() == ["rate"]
        )
    )
