"""What the compare page says of the runs' configs."""

import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.hosts.models import Host
from runs.text import shortened_beside
from tests.support.factories import make_run
from tests.support.scenes import scene  # noqa: F401

SAME = "No config key differs"


class Comparing:
    def __init__(self, scene, client):  # noqa: F811
        self.scene, self.client = scene, client
        client.force_login(scene.admin)

    def add(self, name, config):
        path = self.scene.folder / f"{name}.yaml"
        if config is not None:
            path.write_text(config)
        self.scene.attach(name, config=str(path))
        self.scene.settle()
        return path

    def page(self, *names):
        return self.client.get("/compare/", {"run": names}).text.partition("<main")[2]

    def row(self, name, *names):
        return next(row for row in self.page(*names).split("<tr") if f">{name}</a>" in row)

    def api(self, route, *names):
        return self.client.get(f"/api/v1/{route}", {"run": names}).json()


@pytest.fixture
def comparing(scene, client):  # noqa: F811
    scene.start("lr: 0.1\nseed: 1\n", rules='ignore = ["seed"]\n')
    return Comparing(scene, client)


@pytest.mark.parametrize("names", [("bare", "naked"), ("run", "bare"), ("run",)])
def test_fewer_than_two_configs_are_not_called_the_same(comparing, names):
    make_run("bare")
    make_run("naked")

    page = comparing.page(*names)

    assert SAME not in page and "fewer than two" in page
    assert comparing.api("compare/configs", *names)["keys_compared"] == 0


def test_a_run_without_a_config_is_unknown_and_only_an_absent_key_is_unset(comparing):
    comparing.add("other", "lr: 0.2\nwarmup: 5\n")
    make_run("bare")
    names = ("run", "other", "bare")

    bare = comparing.row("bare", *names)

    assert "unset" not in bare and "No config is watched" in bare
    assert "unset" in comparing.row("run", *names)
    assert comparing.api("compare", *names)[-1] == {
        "key": "warmup",
        "values": [None, "5", None],
        "known": [True, True, False],
    }


def test_equal_configs_are_called_the_same_only_among_the_runs_that_have_one(comparing):
    comparing.add("twin", "lr: 1e-1\nseed: 1\n")
    make_run("bare")

    assert SAME in comparing.page("run", "twin")
    assert SAME not in comparing.page("run", "twin", "bare")
    assert "The 2 runs with a known config agree" in comparing.page("run", "twin", "bare")


def test_a_difference_in_an_ignored_key_is_not_denied(comparing):
    comparing.add("other", "lr: 0.1\nseed: 2\n")

    page = comparing.page("run", "other")

    assert SAME not in page and "<code>seed</code>" in page
    assert comparing.api("compare/configs", "run", "other")["ignored_keys"] == ["seed"]


def test_a_config_that_is_missing_or_no_longer_valid_says_so(comparing):
    comparing.add("absent", None)
    comparing.add("broken", "lr: 0.2\n").write_text("lr: [\n")
    comparing.scene.poll(5)
    names = ("run", "absent", "broken")

    absent, broken = comparing.row("absent", *names), comparing.row("broken", *names)

    assert "absent.yaml is missing" in absent and "unset" not in absent
    assert "broken.yaml is invalid" in broken and "last valid" in broken and "0.2" in broken


def test_values_from_a_host_that_is_no_longer_read_say_so(comparing):
    comparing.add("twin", "lr: 0.1\nseed: 1\n")
    assert "may have changed" not in comparing.page("run", "twin")

    earlier = timezone.now() - timedelta(minutes=5)
    Host.objects.update(polled_at=earlier, connection_since=earlier)

    assert "may have changed" in comparing.row("twin", "run", "twin")


def test_long_values_show_where_they_differ_and_can_be_read_whole(comparing):
    paths = {name: f"/data/{'x' * 80}/{name}/{'y' * 80}" for name in ("train", "valid")}
    for name, path in paths.items():
        comparing.add(name, f"data: {path}\n")

    for name, path in paths.items():
        row = html.unescape(comparing.row(name, *paths))
        assert f"/{name}/" in re.search("<summary>(.*?)</summary>", row)[1]
        assert path in row


def test_drift_pages_and_alerts_do_not_cut_both_sides_to_the_same_text(scene, client):  # noqa: F811
    config = f"data: /{'x' * 500}/{{}}\n"
    scene.start(config.format("new"), live=config.format("old"))
    client.force_login(scene.admin)

    for tab in ("", "drift/", "logs/"):
        page = client.get(f"/runs/run/{tab}").text
        assert "x/new" in page and "x/old" in page, tab
    [line, *_] = scene.incidents()[0].lines
    assert "x/new" in line and "x/old" in line


@settings(derandomize=True, max_examples=200)
@given(st.sets(st.lists(st.sampled_from(["a" * 30, "a", "b"]), max_size=8).map("".join)))
def test_values_that_differ_still_differ_once_they_are_shortened(values):
    shortened = {shortened_beside(value, values, 24) for value in values}

    assert len(shortened) == len(values)
