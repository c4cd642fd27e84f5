"""The form for rules, the checkpoints over SSH and the journal's notes, in a real browser."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.e2e.browsing import append
from tests.stack.wait import until

pytestmark = pytest.mark.e2e

ROWS = [
    {"step": step, "score": 0.9 if 30 <= step < 40 or step == 10 else 0.2} for step in range(60)
]


def test_a_gate_is_built_tried_on_the_chart_saved_edited_and_deleted(
    instance, watch, browse, tmp_path
):
    (config := tmp_path / "config.yaml").write_text("level: 1\n")
    watch("formed", ROWS, config=config)
    until(lambda: instance.api.get("/runs/formed/config").json().get("values"))
    page = browse("/runs/formed/rules/", viewport={"width": 390, "height": 844})
    page.get_by_role("link", name="Add a gate").click()

    page.get_by_label("Name", exact=True).fill("learned")
    page.locator("[name=when-name]").fill("scroe")
    page.locator("[name=when-operand]").fill("0.5")
    page.locator("[name=rows]").fill("5")
    page.locator("[name=change-key]").fill("level")
    page.locator("[name=change-how]").select_option("add")
    page.locator("[name=change-operand]").fill("1")
    page.locator("[name=change-limit]").fill("5")
    page.get_by_role("button", name="Add a condition to fail").click()
    page.locator("[name=abort-name]").fill("score")
    page.locator("[name=abort-operator]").select_option("<")
    page.locator("[name=abort-against]").select_option("before")
    page.locator("[name=abort-operand]").fill("0.5")
    expect(page.locator("#preview")).to_contain_text("Did you mean score?")

    page.locator("[name=when-name]").fill("score")
    expect(page.locator("#preview")).to_contain_text("would have requested its change at step 34")
    shaded = (
        "plot => plot.data.filter(trace => trace.fill).map(t => [t.x[0], t.x[2]].map(Math.round))"
    )
    assert page.locator("#figures .js-plotly-plot").evaluate(shaded) == [[10, 10], [30, 39]]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    violations = Axe().run(page).response["violations"]
    assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []

    page.get_by_role("button", name="Save the gate").click()
    page.get_by_role("link", name="Edit learned").click()
    expect(page.locator("[name=abort-against]")).to_have_value("before")
    page.locator("[name=rows]").fill("8")
    page.get_by_role("button", name="Save the gate").click()
    expect(page.get_by_role("status")).to_contain_text("is saved")
    assert instance.api.get("/runs/formed/rules").json()["text"] == (
        """[[gate]]
name = "learned"
when = 'metric["score"] > 0.5'
rows = 8
compute = {level = 'min(config["level"] + 1, 5)'}

[gate.trial]
rows = 50
abort = [{when = 'metric["score"] < 0.5 * before(mean(metric["score"], 20))'}]
revert = false
"""
    )

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete learned").click()
    expect(page.get_by_role("status")).to_contain_text("is deleted")
    assert instance.api.get("/runs/formed/rules").json()["text"] == ""


def test_checkpoints_are_listed_over_ssh_and_a_note_is_written(instance, sshd, browse, tmp_path):
    append(log := tmp_path / "metrics.jsonl", ROWS)
    for step in (20, 35, 50):
        (folder := tmp_path / "checkpoints" / f"step_{step}").mkdir(parents=True)
        (folder / "model.safetensors").write_bytes(b"w" * 2048 * (step < 50))
    instance.cli("host", "add", "journal-pod", sshd.line, "--trust", sshd.fingerprint)
    run = {"name": "journalled", "host": "journal-pod", "logs": [str(log)]}
    instance.api.post("/runs", json=run).raise_for_status()
    until(lambda: instance.api.get("/runs/journalled").json()["rows"] == len(ROWS))

    page = browse("/runs/journalled/checkpoints/")
    expect(page.locator("tr", has_text="Best")).to_contain_text("step_35")
    expect(page.locator("tr", has_text="Empty")).to_contain_text("step_50")

    page.get_by_role("link", name="Journal").click()
    page.get_by_label("Add a note").fill("<b>Keep</b> step 35")
    page.get_by_role("button", name="Add the note").click()
    page.get_by_text("Edit or delete").click()
    page.get_by_label("The text of the note").fill("<b>Keep</b> step 20")
    page.get_by_role("button", name="Save the note").click()
    expect(page.locator("blockquote")).to_have_text("<b>Keep</b> step 20")
    instance.cli("host", "pause", "journal-pod")
