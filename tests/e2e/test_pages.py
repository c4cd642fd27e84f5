import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.e2e.browsing import append, traces
from tests.stack.wait import until
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e
ROWS = [{"step": n, "loss": 1 / n, "avg_turns": 55 + n % 3} for n in range(1, 30)]
RULES = """hot = ["max_turns"]
[[evidence]]
name = "games end within the cap"
expect = 'metric["avg_turns"] <= config["max_turns"]'
"""
SITE = """/ /watch/ /pushes/ /incidents/ /hosts/ /hosts/local/ /add-host/ /audit/ /users/
    /users/admin/ /account/ /system/ /alerts/choices/ /alerts/delivery/ /alerts/messages/"""
TABS = """drift/ pushes/ incidents/ history/ rules/ output/ vitals/ logs/ settings/ configs/
    journal/ checkpoints/ push/settings/"""


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1280, "light")])
def test_every_page_is_accessible_and_fits_its_screen(
    instance, watch, browse, tmp_path, width, scheme
):
    name = f"a_long_name_with_no_place_to_break_it_anywhere_at_all_{width}"
    repo, live, output = GitRepo(tmp_path / "repo"), tmp_path / "live.yaml", tmp_path / "out.log"
    repo.commit({"train.yaml": "max_turns: 30\n", "tailboard.toml": RULES})
    live.write_text("max_turns: 70\n")
    output.write_text("a line " * 80 + "\n")
    watch(name, ROWS, config=live, repo=repo.folder, repo_configs=["train.yaml"], output=output)
    until(lambda: instance.api.get(f"/runs/{name}").json()["open_incidents"])
    push = instance.api_as("operator").post(f"/runs/{name}/pushes", json={}).json()
    page = browse("/", viewport={"width": width, "height": 844}, color_scheme=scheme)
    charted = [f"/runs/{name}/", f"/compare/?run={name}"]
    others = [f"/pushes/{push['id']}/", *(f"/runs/{name}/{tab}" for tab in TABS.split())]

    faults = []
    for path in [*charted, *others, *SITE.split()]:
        assert page.goto(path).ok, path
        if path in charted:
            traces(page, "loss")
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append((path, "scrolls sideways"))
        faults += [
            (path, violation["id"], violation["nodes"][0]["html"][:120])
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]

    assert faults == []


def test_the_output_follows_until_it_is_scrolled_up_and_can_be_filtered(watch, browse, tmp_path):
    output = tmp_path / "train.log"
    output.write_text("".join(f"\x1b[32mstep {n}\x1b[0m <b>\n" for n in range(200)))
    watch("printing", ROWS, output=output)
    page = browse("/runs/printing/output/")

    def say(text):
        with output.open("a") as file:
            file.write(text)

    expect(page.get_by_text("step 199 <b>")).to_be_in_viewport()
    say(" 10%\r 70%")
    expect(page.locator("#unfinished")).to_have_text("70%")
    page.locator("#output").evaluate("box => box.scrollTo(0, 0)")
    expect(page.get_by_role("button", name="Follow")).to_have_attribute("aria-pressed", "false")
    say("\rdone\n")
    expect(page.locator("#lines > :last-child")).to_have_text("done")
    expect(page.get_by_text("step 0 <b>")).to_be_in_viewport()
    page.get_by_label("Filter the lines").fill("P 19 ")
    expect(page.locator("#lines > :visible")).to_have_text(["step 19 <b>"])

    crash = ["Traceback (most recent call last):", '  File "a.py"', "    go()", "KeyError: 'lr'"]
    ranks = [[f"[rank{n}]: {line}" for line in crash] for n in (0, 1)]
    ranks[1][-1] = "[rank1]: OSError: disk"
    say("\n".join([*crash, "after", *(line for pair in zip(*ranks, strict=True) for line in pair)]))
    say("\nHF_TOKEN=dummy-one\n")
    page.get_by_label("Filter the lines").fill("keyerror")
    expect(page.locator("#lines > :visible")).to_have_text([*crash, *ranks[0]])
    page.get_by_label("Filter the lines").fill("hf_token")
    expect(page.locator("#lines > :visible")).to_have_text(["HF_TOKEN=••••••"])


def test_the_overview_stays_current_rests_when_hidden_and_tells_of_a_lost_server(watch, browse):
    log = watch("current", ROWS)
    page = browse("/?q=current")
    row, lost = page.get_by_role("row", name="current"), page.locator("#server-lost")
    row.get_by_role("checkbox").check()

    append(log, [{"step": 777, "loss": 0.1}])
    expect(row).to_contain_text("777")
    expect(row.get_by_role("checkbox")).to_be_checked()
    expect(row.get_by_role("checkbox")).to_be_focused()

    page.context.set_offline(True)
    expect(lost).to_be_visible()
    page.context.set_offline(False)
    expect(lost).to_be_hidden()
    page.console_errors.clear()

    page.clock.install()
    page.reload()
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
        const send = fetch;
        window.sent = 0;
        window.fetch = (...given) => (window.sent++, send(...given));
    }""")
    page.clock.run_for(60_000)
    assert page.evaluate("sent") == 0
    page.evaluate("delete document.hidden, document.dispatchEvent(new Event('visibilitychange'))")
    until(lambda: page.evaluate("sent"))


def test_a_run_is_renamed_tagged_archived_and_deleted(instance, watch, browse):
    watch("short-lived", ROWS)
    page = browse("/runs/short-lived/settings/")

    page.get_by_label("Name", exact=True).fill("renamed")
    page.get_by_label("Tags").fill("old, baseline")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="baseline").click()
    expect(page.locator("#runs .name")).to_have_text(["renamed"])

    page.goto("/runs/renamed/settings/")
    page.get_by_role("button", name="Archive this run").click()
    page.get_by_label("to confirm").fill("no")
    page.get_by_role("button", name="Delete this run").click()
    expect(page.get_by_text("Nothing was deleted")).to_be_visible()
    assert instance.api.get("/runs/renamed").json()["archived"]
    page.get_by_label("to confirm").fill("renamed")
    page.get_by_role("button", name="Delete this run").click()
    expect(page.get_by_text("renamed is deleted")).to_be_visible()
    assert instance.api.get("/runs/renamed").status_code == 404
    # The page that is being left may refresh its parts once more, under a name that is gone.
    gone = re.compile(r"404.*/runs/(short-lived|renamed)/(header|drift/banner)/")
    page.console_errors[:] = [error for error in page.console_errors if not gone.search(error)]
