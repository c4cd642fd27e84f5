"""The run table and the means over seeds, through the API."""

import math

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from configsync.comparison.secrets import MASK
from runs.models import Project
from runs.series import store
from runs.trainers.models import Trainer
from tests.support.factories import make_user
from tests.support.rows import add_rows
from tests.support.stored_runs import add_run, add_sweep, losses

pytestmark = pytest.mark.django_db


@pytest.fixture
def get(client):
    client.force_login(make_user("viewer"))
    return lambda route, **query: client.get(f"/api/v1/{route}", query).json()


def names(reply):
    return [row["name"] for row in reply["items"]]


def test_a_group_starts_with_the_keys_that_differ_and_its_main_metric(get):
    add_sweep()
    add_run("elsewhere", {"width": 3}, group="")

    table = get("table", group="sweep", sort="val_loss", limit=1)

    assert table["columns"] == ["config.optim.lr", "config.seed", "config.out_dir", "last.val_loss"]
    assert table["count"] == 9
    assert [*table["items"][0]["values"].values()] == [0.01, 0, "/0.01/0", 0.1]


def test_any_key_and_any_statistic_is_a_column(get):
    add_run(
        "a",
        "lr: 1e-2\nlayers: [1, 2]\nclip: .inf\nhf_token: abc123-def456-ghi789\n",
        losses(3, 1, 2),
    )

    assert get("table", column="*")["items"][0]["values"] == {
        "config.lr": 0.01,
        "config.layers": [1, 2],
        "config.clip": "inf",
        "config.hf_token": MASK,
        "last.val_loss": 2,
        "min.val_loss": 1,
        "max.val_loss": 3,
    }
    assert get("table", column=["min.*", "LR"])["columns"] == ["min.val_loss", "config.lr"]


def test_a_secret_cannot_be_found_by_filtering_and_is_masked_in_every_run(get):
    add_run("a", {"hf_token": "abc123-def456-ghi789", "copy": "abc123-def456-ghi789"})
    add_run("b", {"copy": "abc123-def456-ghi789"})

    assert names(get("table", filter="hf_token=abc123-def456-ghi789")) == []
    assert names(get("table", filter="copy~abc")) == []
    assert "abc123-def456-ghi789" not in str(get("table", column="*", by="copy"))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("lr=1e-2 val_loss>0.15", ["lr0.01-s1", "lr0.01-s2"]),
        ("min.val_loss <= 0.06", ["lr0.01-s0"]),
        ("s2 lr!=0.1", ["lr0.001-s2", "lr0.01-s2"]),
        ("lr=0.1|0.001,seed=0", ["lr0.001-s0", "lr0.1-s0"]),
        ("activity=crashed", []),
    ],
)
def test_a_filter_keeps_the_runs_that_fit_every_condition(get, text, found):
    add_sweep()

    assert names(get("table", filter=text)) == found


def test_a_run_whose_value_is_unknown_fits_no_condition(get):
    add_run("unset", {"other": 1})
    add_run("unknown")
    add_run("set", {"lr": 1})

    assert names(get("table", filter="lr!=1")) == ["unset"]


def test_a_metric_does_not_hide_the_runs_whose_key_of_that_name_fits(get):
    add_run("decayed", {"optim": {"lr": 0.1}, "model": {"loss": "l2"}}, [{"lr": 0, "loss": 1}])
    add_run("steady", {"optim": {"lr": 0.5}}, [{"lr": 0.5, "loss": 3}])

    assert "config.optim.lr or last.lr" in get("table", filter="lr=0.1")["detail"]
    assert names(get("table", filter="optim.lr=0.1")) == ["decayed"]
    assert names(get("table", filter="last.lr=0.1")) == []
    assert names(get("table", filter="lr=0.5")) == ["steady"]
    assert names(get("table", filter="loss<2")) == ["decayed"]


def test_the_main_metric_is_one_of_the_runs_that_the_filter_leaves(get):
    add_run("a", {"lr": 1}, losses(1))
    add_run("b", {"lr": 2}, losses(1, metric="reward"))

    assert get("table", filter="lr=1")["columns"] == ["config.lr", "last.val_loss"]
    assert get("table", filter="lr=2")["columns"] == ["config.lr", "last.reward"]


def test_a_name_that_is_misspelled_or_ambiguous_is_refused(get):
    add_run("sweep-lr=0.1", {"actor": {"lr": 1}, "critic": {"lr": 2}}, losses(1))

    assert "Did you mean val_loss?" in get("table", filter="val_los<1")["detail"]
    assert "actor.lr, critic.lr" in get("table", sort="lr")["detail"]
    assert names(get("table", filter="sweep-lr=0.1")) == ["sweep-lr=0.1"]


@pytest.mark.parametrize("sort", ["val_loss", "-val_loss"])
def test_a_last_value_that_is_nan_is_shown_and_never_sorts_first(get, sort):
    add_run("diverged", rows=losses(0.1, math.nan))
    add_run("empty")
    add_run("fine", rows=losses(0.5))

    table = get("table", sort=sort, column=["val_loss", "min.val_loss"])

    assert names(table) == ["fine", "diverged", "empty"]
    assert table["items"][1]["values"] == {"last.val_loss": None, "min.val_loss": 0.1}
    assert table["items"][1]["non_finite"] == {"last.val_loss": "nan"}


def test_results_follow_new_rows_and_leave_out_what_a_resume_superseded(get):
    log = add_run("a", rows=losses(5, 0.1, 9)).logs.get()

    def results():
        return [*get("table", column="*")["items"][0]["values"].values()]

    assert results() == [9, 0.1, 9]
    add_rows(log, [{"step": 2, "val_loss": 4}])
    assert results() == [4, 4, 5]
    store.compact(log)
    assert results() == [4, 4, 5]


def test_runs_are_selected_by_project_by_name_and_by_id(get):
    first = add_run("a", project=Project.objects.named("Vision"))
    add_run("b", archived=True)
    last = add_run("c")

    assert names(get("table", project="vision")) == names(get("runs", project="vision")) == ["a"]
    assert names(get("table", ids=f"{first.pk}-{last.pk}")) == ["a", "b", "c"]
    assert names(get("table", run="b", ids=last.pk)) == ["b", "c"]
    assert "no run named 'd'" in get("table", run="d")["detail"]
    assert "between dots" in get("table", ids="1;2")["detail"]


def test_the_number_of_queries_does_not_grow_with_the_runs(get):
    def queries():
        get("table", column="*")
        with CaptureQueriesContext(connection) as made:
            get("table", column="*")
        return len(made)

    add_run("first", {"lr": 1}, losses(1))
    few = queries()
    add_sweep()

    assert queries() == few


def test_by_default_runs_are_grouped_by_all_but_the_seed_and_their_own_folder(get):
    add_sweep()

    table = get("table", by="*", sort="val_loss")

    assert table["by"] == ["optim.lr"]
    assert table["sets"][0]["label"] == "optim.lr=0.01"
    assert table["sets"][0]["values"]["last.val_loss"]["stdev"] == pytest.approx(0.1)


def test_aggregate_gives_the_mean_and_the_sample_deviation_of_each_set(get):
    add_sweep()

    _, best, _ = get("aggregate", group="sweep", metric="val_loss", by="lr")["sets"]

    assert best["config"] == {"optim.lr": 0.01}
    assert best["runs"] == ["lr0.01-s0", "lr0.01-s1", "lr0.01-s2"]
    assert (best["last"]["mean"], best["last"]["stdev"]) == pytest.approx((0.2, 0.1))
    assert (best["x"], best["count"], best["alignment"]) == ([1, 2, 3], [3, 3, 3], "exact")
    assert best["mean"] == pytest.approx([2, 0.15, 0.2])
    assert (best["low"][-1], best["high"][-1]) == pytest.approx((0.1, 0.3))


def test_a_crashed_run_and_a_nan_are_never_averaged_away(get):
    add_run("fine", {"seed": 0}, losses(1, 1, 1))
    add_run("diverged", {"seed": 1}, losses(2, 2, math.nan))
    add_run("empty", {"seed": 3})
    crashed = add_run("crashed", {"seed": 2}, losses(3), activity="stalled")
    now = timezone.now()
    Trainer.objects.create(run=crashed, state="crashed", started_at=now, ended_at=now)

    [found] = get("aggregate", group="sweep", metric="val_loss")["sets"]

    assert (found["crashed"], found["missing"]) == (["crashed"], ["empty"])
    assert (found["last"]["mean"], found["last"]["non_finite"]) == (None, 1)
    assert (found["last"]["finite_mean"], found["last_steps"]) == (2, [1, 3])
    assert (found["count"], found["non_finite"]) == ([3, 2, 1], [0, 0, 1])


def test_runs_with_no_known_config_are_not_joined(get):
    add_run("a", rows=losses(1))
    add_run("b", rows=losses(2))

    found = get("aggregate", group="sweep", metric="val_loss")["sets"]

    assert [each["label"] for each in found] == ["a (config unknown)", "b (config unknown)"]


def test_a_zoom_does_not_drop_a_run_whose_points_lie_outside_it(get):
    add_run("dense", {"seed": 0}, losses(*[0] * 20))
    add_run("sparse", {"seed": 1}, losses(10, 20, every=10))

    [found] = get("aggregate", metric="val_loss", **{"from": 12, "to": 13})["sets"]

    assert (found["mean"], found["count"]) == ([6, 6.5], [2, 2])
    assert found["alignment"] == "interpolated"


def test_long_runs_are_averaged_over_intervals_and_end_where_they_end(get):
    for seed, length in enumerate([40_000, 20_000]):
        steps = range(length)
        add_run(f"s{seed}", {"seed": seed}, {"step": steps, "loss": [s + seed for s in steps]})

    [found] = get("aggregate", metric="loss", width=40, band="range")["sets"]

    assert (found["alignment"], found["x"][0], found["x"][-1]) == ("averaged", 0, 39_999)
    assert found["count"] == [2] * 20 + [1] * 20
    assert found["mean"][1:19] == pytest.approx([x + 0.5 for x in found["x"][1:19]])
    assert found["high"][10] - found["low"][10] == pytest.approx(1)


def test_aggregate_names_what_it_cannot_find(get):
    add_sweep()

    assert "no group" in get("aggregate", group="other", metric="val_loss")["detail"]
    assert "Did you mean val_loss?" in get("aggregate", metric="valloss")["detail"]
    assert "config key named 'width'" in get("aggregate", metric="val_loss", by="width")["detail"]
