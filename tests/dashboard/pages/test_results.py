"""The table of results in the overview and on the Compare page, saved views, and ticked runs."""

import html
import json
import math
import re

import pytest
from django.utils import timezone

from dashboard.models import SavedView
from dashboard.queries.selection import write_ids
from runs.models import Project, Run
from runs.trainers.models import Trainer
from tests.support.factories import make_user
from tests.support.folders import Watching
from tests.support.stored_runs import add_run, add_sweep, losses

pytestmark = pytest.mark.django_db


@pytest.fixture
def admin(client):
    client.force_login(make_user("admin"))
    return client


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def part(page, name, end):
    return words(re.search(rf'(?s)id="{name}".*?>(.*?)</{end}>', page)[1])


def lines(page):
    return [words(row) for row in re.findall(r'(?s)<tr id="line-.*?</tr>', page)]


def headings(page):
    return words(re.search(r"(?s)<thead>.*?</thead>", page)[0])


def setup_of(page):
    return json.loads(re.search(r'id="setup"[^>]*>(.*?)</script>', page)[1])


def test_a_groups_page_names_its_best_setting_and_puts_the_best_run_first(admin):
    add_sweep()

    page = admin.get("/?group=sweep").text

    assert part(page, "best", "section") == (
        "Best by the last val_loss optim.lr=0.01 0.20 ± 0.10 (3 runs) "
        "Next is optim.lr=0.001: 0.50 ± 0.10 (3 runs)."
    )
    assert headings(page) == "Run State Step optim.lr seed last val_loss out_dir"
    assert lines(page)[0] == "lr0.01-s0 Finished 3 0.01 0 0.1 /0.01/0"


def test_the_highest_accuracy_is_best_and_a_metric_with_no_direction_has_no_best(admin):
    for value in (1, 2):
        add_run(f"r{value}", {"lr": value}, [{"step": 1, "val/acc": value, "entropy": value}])

    assert "lr=2 2 (1 run)" in part(admin.get("/?group=sweep").text, "best", "section")
    assert 'id="best"' not in admin.get("/?column=entropy").text


def test_a_setting_with_a_nan_or_a_crash_is_shown_and_is_never_the_best(admin):
    add_sweep()
    add_run("nan", {"optim": {"lr": 0.01}, "seed": 3, "epochs": 3}, losses(1, 1, math.nan))
    crashed = add_run("oom", {"optim": {"lr": 0.001}, "seed": 3, "epochs": 3}, losses(0.1))
    now = timezone.now()
    Trainer.objects.create(run=crashed, state="crashed", started_at=now, ended_at=now)

    page = admin.get("/?group=sweep&by=*").text
    with_crash, _, with_nan = lines(page)

    assert "optim.lr=0.1 0.80" in part(page, "best", "section")
    assert "2 settings with a crashed run or a NaN are not ranked" in page
    assert "4 runs 1 crashed" in with_crash and "ending at steps 1 to 3" in with_crash
    assert "NaN or ±∞ in 1 of 4 the rest: 0.20 ± 0.10" in with_nan
    assert part(page, "about-sets", "p").endswith("the runs differ in seed , out_dir .")


def test_runs_that_differ_only_in_a_path_are_not_taken_for_seeds(admin):
    for name in ("a", "b"):
        add_run(name, {"data_path": f"/data/{name}", "seed": 0}, losses(1))

    assert len(lines(admin.get("/?by=*").text)) == 2


def test_columns_filter_and_order_come_from_the_address(admin):
    add_sweep()
    view = {"column": ["config.epochs", "min.val_loss"], "q": "seed=1", "sort": "-min.val_loss"}

    page = admin.get("/overview/", view).text

    assert headings(page) == "Run State Step epochs lowest val_loss"
    assert [line.split()[-1] for line in lines(page)] == ["0.75", "0.45", "0.15"]
    assert 'aria-sort="descending"><a href="?column=' in page and "sort=min.val_loss" in page


def test_the_status_table_takes_the_same_filter_and_a_bad_one_says_why(admin):
    add_sweep()

    assert "2 runs" in part(admin.get("/", {"q": "lr=0.01 val_loss>0.15"}).text, "totals", "p")
    assert "Did you mean seed?" in part(admin.get("/", {"q": "sead=1"}).text, "problem", "p")


def test_keys_values_and_metrics_stay_text(admin):
    for seed in range(3):
        config = {"<i>key": f"=<i>value{seed // 2}", "seed": seed}
        add_run(f"r{seed}", config, losses(seed, metric="<i>loss"))

    for path in ("/", "/compare/", "/table/columns/", "/table/keys/"):
        for by in ([], "*"):
            page = admin.get(path, {"group": "sweep", "by": by}).text
            assert "&lt;i&gt;key" in page and "<i>" not in page
    assert b",'=<i>value0," in admin.get("/api/v1/table/export").getvalue()


def test_the_export_has_exact_values_for_runs_and_for_sets(admin):
    add_run("a", {"lr": -1, "seed": 0}, losses(1 / 3))
    add_run("b", {"lr": -1, "seed": 1}, losses(1 / 3))
    add_run("c", {"lr": 2, "seed": 0}, losses(math.nan))

    def export(**query):
        return admin.get("/api/v1/table/export", query).getvalue().decode().splitlines()

    assert export(run=["a", "c"]) == [
        "name,activity,step,config.lr,last.val_loss,changed_keys",
        f"a,finished,1,-1,{1 / 3},",
        "c,finished,1,2,nan,",
    ]
    assert export(by="*")[1:] == [f"-1,2,0,{1 / 3},0.0,2,0", "2,1,0,,,1,1"]


def test_a_project_has_its_own_overview_and_saved_views(admin):
    vision = Project.objects.named("Vision")
    add_run("inside", {"lr": 1}, project=vision)
    add_run("outside", {"lr": 1})
    view = {"name": "Rates", "project": "vision", "query": "?sort=lr&page=2&q=lr%3D1&ids=1"}

    saved = admin.post("/views/", view, follow=True)

    assert saved.redirect_chain[0][0] == "/?project=Vision&q=lr%3D1&sort=lr"
    assert "<h1>Vision</h1>" in saved.text and "outside" not in saved.text
    assert "Delete this view" in saved.text and "Rates" not in admin.get("/").text
    Project.objects.filter(pk=vision.pk).update(name="Images")
    [listed] = admin.get("/api/v1/views?project=images").json()
    assert listed["url"].endswith("/?project=Images&q=lr%3D1&sort=lr")


def test_a_view_is_replaced_or_deleted_only_by_its_owner_or_an_admin(client):
    def save(query, name="Best"):
        return client.post("/api/v1/views", {"name": name, "query": query}, "application/json")

    client.force_login(make_user("operator", "first"))
    path = f"/api/v1/views/{save('q=a').json()['id']}"
    assert (save("q=b").status_code, save("q=b", " ").status_code) == (201, 422)

    client.force_login(make_user("operator", "second"))
    assert save("q=c").status_code == client.delete(path).status_code == 403
    assert SavedView.objects.get().query == "q=b"

    client.force_login(make_user("admin"))
    assert (client.delete(path).status_code, SavedView.objects.count()) == (204, 0)


def test_ticked_runs_are_tagged_moved_and_archived_together(admin):
    ids = write_ids([add_run("a", tags=["old"]).pk, add_run("b").pk])
    add_run("c")

    def act(action, text=""):
        form = {"ids": ids, "action": action, "text": text, "query": f"?group=sweep&ids={ids}"}
        assert admin.post("/table/change/", form).url == "/?group=sweep"

    act("tag", "paper, best")
    act("untag", "old")
    act("move", "Paper")
    act("archive")

    assert list(Run.objects.order_by("name").values_list("tags", "project__name", "archived")) == [
        (["paper", "best"], "Paper", True),
        (["paper", "best"], "Paper", True),
        ([], "default", False),
    ]


def test_an_operator_changes_none_of_the_runs_if_one_is_another_users(client):
    client.force_login(operator := make_user("operator"))
    ids = write_ids([add_run("own", owner=operator).pk, add_run("other").pk])

    refused = client.post("/table/change/", {"ids": ids, "action": "archive"})

    assert refused.status_code == 403 and "who owns other" in refused.text
    assert not Run.objects.filter(archived=True).exists()


def test_compare_takes_a_group_of_many_runs_with_final_and_best_values(admin):
    for number in range(30):
        add_run(f"r{number}", {"lr": number}, losses(number, 100 - number))

    page = admin.get("/compare/", {"group": "sweep", "filter": "lr>=5"}).text
    selection = setup_of(page)["selection"]
    charts = admin.get("/api/v1/compare/charts", selection | {"metric": "val_loss"}).json()

    assert headings(page) == "Run State lr last val_loss lowest val_loss"
    assert (len(lines(page)), lines(page)[0]) == (25, "r29 Finished 29 71 29")
    assert {chart["run"]: chart["y"] for chart in charts} == {
        f"r{number}": [number, 100 - number] for number in range(5, 30)
    }


def test_compare_refuses_more_runs_than_its_limit(admin, monkeypatch):
    monkeypatch.setattr("dashboard.queries.comparisons.MAX_RUNS", 8)
    add_sweep()

    for path in ("/compare/", "/api/v1/compare/metrics"):
        assert "at most 8 runs at once, not 9" in admin.get(path, {"group": "sweep"}).text


def test_a_real_hydra_sweep_shows_its_best_rate_as_soon_as_it_is_watched(client, shared_data):
    client.force_login(actor := make_user("admin"))
    Watching(shared_data / "trainers/folders/lightning-hydra", actor, "sweep").settle(
        3
    ).poller.close()

    page = client.get("/?group=sweep").text

    assert "val_loss lr=0.01 0.00101 ± 0.00061 (3 runs)" in part(page, "best", "section")


def test_a_filter_on_a_result_gets_a_column_and_is_said_to_shape_the_means(admin):
    add_sweep()

    by_result = admin.get("/", {"group": "sweep", "q": "min.val_loss<0.55"}).text
    by_key = admin.get("/", {"group": "sweep", "q": "seed<2"}).text

    assert "lowest val_loss" in headings(by_result)
    assert "only of the runs whose results fit" in part(by_result, "best", "section")
    assert "only of the runs" not in part(by_key, "best", "section")
