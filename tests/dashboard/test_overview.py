from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.cli.client.status import exit_status
from dashboard.queries import comparisons, run_status
from runs.alerts import incidents
from runs.hosts.models import Host
from runs.models import Run
from tests.support.factories import make_run, make_user
from tests.support.rows import add_log, run_with

pytestmark = pytest.mark.django_db
ROWS = [{"step": step, "loss": 1 / step} for step in range(1, 11)]


@pytest.fixture
def admin(client):
    Host.objects.local()
    Host.objects.update(
        connection="connected", polled_at=timezone.now(), lease_until=timezone.now()
    )
    client.force_login(make_user("admin"))
    return client


def names(**search):
    return [one.run.name for one in run_status.find(**search)]


def test_what_needs_attention_comes_first(admin):
    alarmed = make_run("alarmed", activity="active")
    incidents.report("rule", run=alarmed, title="Draws are back", lines=[], link="/")
    for name in ("stalled", "active", "finished", "waiting"):
        make_run(name, activity=name)

    assert names() == ["stalled", "alarmed", "active", "waiting", "finished"]
    assert names(sort="newest")[0] == "waiting"
    assert names(sort="name")[0] == "active"


def test_search_takes_every_word_literally_from_names_tags_and_notes(admin):
    make_run("a", tags=["base"], notes="100% of the data")
    make_run("b", tags=["baseline"])
    make_run("c", tags=["base"], archived=True)

    assert names(text="BASE 100%") == ["a"]
    assert names(text="_") == []
    assert names(tag="base") == ["a"]
    assert names(tag="base", archived=True) == ["c"]


def test_a_run_on_a_host_that_is_no_longer_read_is_unknown_not_active(admin):
    make_run(activity="active")
    earlier = timezone.now() - timedelta(minutes=5)
    Host.objects.update(polled_at=earlier, connection_since=earlier)

    told = admin.get("/api/v1/runs/run").json()

    assert (told["activity"], told["connection"]) == ("unknown", "unknown")


@pytest.mark.parametrize(("minutes", "has_speed"), [(1, True), (10, False)])
def test_the_speed_of_a_log_that_has_gone_quiet_is_not_shown(admin, minutes, has_speed):
    written = timezone.now() - timedelta(minutes=minutes)
    run, _ = run_with(
        [row | {"time": written.timestamp() + row["step"]} for row in ROWS], time_key="time"
    )
    Run.objects.update(activity="active")
    run.logs.update(modified_at=written, last_row_at=timezone.now())

    assert bool(admin.get("/api/v1/runs/run").json()["steps_per_second"]) == has_speed


@pytest.mark.parametrize(
    ("minutes", "state", "has_speed"),
    [(1, {}, True), (90, {}, False), (1, {"backfill_path": "/log", "size_bytes": 10**9}, False)],
)
def test_a_fresh_copy_of_old_rows_or_a_half_read_log_has_no_speed(admin, minutes, state, has_speed):
    now = timezone.now()
    rows = [row | {"time": now.timestamp() - minutes * 60 + row["step"]} for row in ROWS]
    run, _ = run_with(rows, time_key="time")
    Run.objects.update(activity="active")
    run.logs.update(modified_at=now, last_row_at=now, **state)

    assert bool(admin.get("/api/v1/runs/run").json()["steps_per_second"]) == has_speed


def test_a_run_whose_log_cannot_be_read_shows_no_activity_or_speed(admin):
    now = timezone.now()
    rows = [row | {"time": now.timestamp() - 10 + row["step"] / 2} for row in ROWS]
    run, _ = run_with(rows, time_key="time")
    Run.objects.update(activity="active")
    claims = ("Active", "steps/s", "</b>, read <time")
    assert tuple(filter(admin.get("/runs/run/header/").text.count, claims)) == claims

    run.logs.update(error="Permission denied.", last_row_at=now - timedelta(minutes=10))
    header = admin.get("/runs/run/header/").text

    assert [claim for claim in claims if claim in header] == []
    assert "Activity unknown" in header and "10 min ago" in header
    assert admin.get("/api/v1/runs/run").json()["activity"] == "unknown"


def test_a_run_whose_log_watcher_fails_is_not_shown_as_active(admin):
    run = make_run(activity="active")
    Host.objects.update(watcher_errors={str(run.pk): "The log is not read."})

    header = admin.get("/runs/run/header/").text

    assert "Activity unknown" in header and "no row read yet" in header


def test_a_run_stays_active_while_another_of_its_logs_is_read(admin):
    run, _ = run_with(ROWS)
    Run.objects.update(activity="active")
    run.logs.create(path="/eval.jsonl", error="Permission denied.")

    assert admin.get("/api/v1/runs/run").json()["activity"] == "active"


@pytest.mark.parametrize("path", ["/", "/runs/run/header/"])
def test_a_badge_names_the_latest_open_incident(admin, path):
    run = make_run()
    incidents.report("rule", run=run, key="a", title="Draws are back", lines=[], link="/")
    assert "Draws are back" in admin.get(path).text and "more" not in admin.get(path).text

    incidents.report("rule", run=run, key="b", title="Games are short", lines=[], link="/")
    incidents.report("rule", run=run, key="c", title="<loss> is NaN", lines=[], link="/")
    page = admin.get(path).text

    assert "&lt;loss&gt; is NaN</span> and 2 more" in page


def test_an_absent_main_metric_falls_back_and_says_so(admin):
    run_with(ROWS)
    Run.objects.update(main_metric="score", step_budget=40)

    page = admin.get("/").text

    assert "loss (no score in the log)" in page
    assert '<progress value="0.250"' in page


@pytest.mark.parametrize("path", ["/", "/overview/?sort=rows", "/api/v1/runs", "/runs/first/"])
def test_query_counts_do_not_grow_with_the_number_of_runs(admin, path):
    def queries():
        admin.get(path)
        with CaptureQueriesContext(connection) as made:
            assert admin.get(path).status_code == 200
        return len(made)

    add_log(make_run("first", owner=make_user("operator")), ROWS)
    few = queries()
    for number in range(20):
        add_log(make_run(f"run-{number}", owner=make_user("operator", f"o{number}")), ROWS)

    assert queries() == few


def test_tags_and_notes_stay_text(admin):
    make_run(tags=["<i>tag</i>"], notes="<script>note</script>")

    for path in ("/", "/runs/run/", "/runs/run/settings/"):
        page = admin.get(path).text
        assert "&lt;script&gt;note" in page
        assert "<i>tag" not in page


def test_the_api_changes_only_the_fields_that_it_is_sent(admin):
    make_run(notes="keep")

    def patch(**changes):
        return admin.patch("/api/v1/runs/run", changes, content_type="application/json")

    told = patch(tags=["x"], finished=True).json()

    assert (told["tags"], told["notes"], told["activity"]) == (["x"], "keep", "finished")
    assert patch(nots="typo").status_code == patch(step_budget=-1).status_code == 422
    assert admin.put("/api/v1/runs/run").json() == {"detail": "This route does not take PUT."}
    assert admin.delete("/api/v1/runs/run").status_code == 422
    assert admin.delete("/api/v1/runs/run?confirm=run").status_code == 204
    assert admin.get("/api/v1/runs/run").status_code == 404


def test_a_run_keeps_its_colour_when_others_join_and_no_two_look_alike():
    ids = range(7, 7 * 22, 7)

    strokes = comparisons.strokes(ids)

    assert strokes[:3] == comparisons.strokes(ids[:3])
    assert len(set(strokes) - {None}) == 21


def test_among_many_runs_only_the_first_few_have_a_colour_and_none_is_grey():
    strokes = comparisons.strokes(range(7, 300))

    assert len({stroke.colour for stroke in strokes[:6]} - {"rgb(140, 140, 140)"}) == 6
    assert set(strokes[6:]) == {None}


def test_a_compared_metric_exports_with_each_runs_name(admin):
    run_with(ROWS[:1], name="a")
    run_with(ROWS[1:2], name="=b")
    make_run("empty")

    reply = admin.get("/api/v1/compare/export", {"run": ["a", "=b", "empty"], "metric": "loss"})

    assert reply.getvalue().decode().splitlines() == [
        "run,row,step,loss,superseded",
        '"a",0,1,1,0',
        '"\'=b",0,2,0.5,0',
    ]


@pytest.mark.parametrize(
    ("state", "problems", "status"),
    [
        ("in_sync", [], 0),
        ("in_sync", ["seed awaits a restart"], 1),
        ("drifted", [], 1),
        ("invalid", [], 1),
        ("missing", [], 1),
        ("unknown", [], 2),
        ("unwatched", [], 2),
    ],
)
def test_status_passes_only_what_is_known_to_be_right(state, problems, status):
    assert exit_status({"drift": {"state": state}, "problems": problems}) == status
