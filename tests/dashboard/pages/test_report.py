"""The saved report, and other places that show a metric's latest value."""

import math
import re

import pytest

from runs.alerts import incidents
from tests.support.factories import make_run, make_user
from tests.support.rows import run_with

pytestmark = pytest.mark.django_db


@pytest.fixture
def admin(client):
    client.force_login(make_user("admin"))
    return client


def report(admin):
    return admin.get("/runs/run/report/").text.partition("<main>")[2].partition("</main>")[0]


def test_a_chart_is_headed_by_its_latest_value_even_where_that_is_not_finite(admin):
    columns = {
        "step": [1, 2, 3],
        "loss": [0.8, 0.5, math.nan],
        "norm": [1, 2, math.inf],
        "never": [math.nan] * 3,
        "recovered": [1, math.nan, 0.25],
    }
    run_with(columns)

    headings = re.findall(r'>(\w+)</h3><span class="latest">(.*?)</span>', report(admin))

    assert dict(headings) == {
        "loss": "NaN or ±∞",
        "norm": "NaN or ±∞",
        "never": "NaN or ±∞",
        "recovered": "0.25",
    }


def test_the_report_lists_the_open_incidents_of_the_run_and_its_host(admin):
    run, _ = run_with([{"step": 1, "loss": 1}])
    incidents.report("non_finite", run=run, title="<b> is NaN", lines=["At step 120."], link="/")
    incidents.report("unreachable", host=run.host, title="No answer", lines=[], link="/")
    incidents.report("rule", run=make_run("other"), title="Of another run", lines=[], link="/")
    incidents.report("stalled", run=run, title="Long over", lines=[], link="/")
    incidents.sync("stalled", run, [])

    page = report(admin)

    assert "&lt;b&gt; is NaN" in page and "At step 120." in page and "No answer" in page
    assert "Of another run" not in page and "Long over" not in page


def test_the_pickers_preview_ends_on_the_last_value_even_where_that_is_not_finite(admin, tmp_path):
    log = tmp_path / "metrics.jsonl"
    log.write_text(
        '{"step":1,"loss":0.8,"acc":0.1,"norm":1}\n{"step":2,"loss":0.5,"acc":NaN,"norm":2}\n'
        '{"step":3,"loss":NaN,"acc":0.3,"norm":Infinity}\n'
    )

    preview = admin.get("/api/v1/hosts/local/files", {"path": log}).json()["preview"]

    assert dict(preview["values"]) == {"loss": "0.8 → NaN", "acc": "0.1 → 0.3", "norm": "1 → inf"}
