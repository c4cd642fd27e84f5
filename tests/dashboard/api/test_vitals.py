from datetime import timedelta

import pytest
from django.utils import timezone

from runs.hosts.models import Host
from runs.remote.local import LocalFiles
from runs.trainers.models import Trainer
from runs.vitals import history, prices
from runs.vitals.gpu_watcher import GpuWatcher
from runs.vitals.nvidia import GpuReading
from tests.support.factories import make_run, make_user
from tests.support.gpus import H100, MIG, nvidia_smi  # noqa: F401
from tests.support.polling import OpenFence
from tests.support.scenes import CONFIG, scene  # noqa: F401

USE = "GPU use (%)"


@pytest.fixture
def api(db, client):
    client.force_login(make_user("admin", "boss"))
    return client


def used(minutes_ago):
    for minutes in minutes_ago:
        at = timezone.now() - timedelta(minutes=minutes)
        history.add_gpus(Host.objects.local(), at, [GpuReading(0, "", {"utilization_percent": 50})])


def chart(api, **query):
    return api.get("/api/v1/hosts/local/vitals/chart", {"title": USE, **query})


def test_the_latest_reading_has_null_for_what_the_host_does_not_report(api, nvidia_smi):  # noqa: F811
    assert api.get("/api/v1/hosts/local/vitals").json()["gpus"] == []
    nvidia_smi.prints(H100, MIG.replace("A100", "<b>A100"))
    watcher = GpuWatcher(OpenFence())
    watcher.load(Host.objects.local())
    watcher.read(LocalFiles())

    first, second = api.get("/api/v1/hosts/local/vitals").json()["gpus"]

    assert first == {
        **{"index": 0, "name": "NVIDIA H100 80GB HBM3", "utilization_percent": 97},
        **{"memory_used_mib": 61000, "memory_total_mib": 81559},
        **{"temperature_c": 61, "power_w": 512.3},
    }
    assert (second["utilization_percent"], second["memory_used_mib"]) == (None, None)
    page = api.get("/hosts/local/").text
    assert "59.6 GiB of 79.6 GiB" in page
    assert "&lt;b&gt;A100" in page


def test_a_line_is_broken_where_there_were_no_readings(api):
    used([62, 61, 60, 2, 1, 0])

    (line,) = chart(api).json()["lines"]

    assert line["y"] == [50] * 4 + [None] + [50] * 4
    assert len(chart(api, hours=0.5).json()["lines"][0]["y"]) == 3


def test_a_run_s_charts_cover_only_its_own_time(api):
    used(range(10, 0, -1))
    start, end = (timezone.now() - timedelta(minutes=minutes) for minutes in (7.5, 3.5))
    run = make_run(activity="finished", finished_at=end)
    Trainer.objects.create(run=run, started_at=start)

    assert len(chart(api, run="run").json()["lines"][0]["y"]) == 4


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"title": "Fans"}, "no chart of vitals named 'Fans'"),
        ({"width": 0}, "width must be from 1"),
        ({"hours": "nan"}, "hours must be above 0"),
        ({"run": "other"}, "not on the host local"),
    ],
)
def test_a_bad_request_for_a_chart_names_its_cause(api, query, cause):
    make_run("other", host=Host.objects.create(name="pod"))

    assert cause in chart(api, **query).json()["detail"]


def test_a_price_is_set_and_removed_on_the_page_and_in_the_api(api):
    def put(price):
        body = {"dollars_per_hour": price}
        return api.put("/api/v1/hosts/local/price", body, content_type="application/json")

    assert put(2.49).json() == {"dollars_per_hour": 2.49, "text": "local costs $2.49 an hour."}
    assert put(-1).status_code == 422
    assert 'value="2.49"' in api.get("/hosts/local/").text

    assert "has no price" in api.post("/hosts/local/price/", {"dollars": ""}, follow=True).text
    assert api.get("/api/v1/hosts/local/vitals").json()["dollars_per_hour"] is None


def test_a_run_shows_its_cost_and_that_of_its_drifted_steps(api, scene):  # noqa: F811
    scene.start(CONFIG.replace("70", "30"), live=CONFIG)
    scene.train(3)
    now = timezone.now()
    scene.config.snapshots.update(taken_at=now - timedelta(hours=1))
    Trainer.objects.create(run=scene.run, started_at=now - timedelta(hours=3), seen_at=now)
    assert api.get("/api/v1/runs/run/cost").json() == {"cost": None}
    prices.set_price(scene.run.host, 2, actor=scene.admin)

    cost = api.get("/api/v1/runs/run/cost").json()["cost"]

    assert (cost["dollars"], cost["drifted_dollars"]) == pytest.approx((6, 2), abs=0.05)
    assert (cost["at_least"], cost["drifted_at_least"]) == (False, True)
    assert "at least <b>$2.0" in api.get("/runs/run/header/").text
    assert "in which its config differed" in api.get("/runs/run/vitals/").text
