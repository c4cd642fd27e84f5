"""The lines that `tailboard status` prints, from the API's real replies."""

import pytest
from click.testing import CliRunner
from django.test import Client
from django.utils import timezone

from dashboard.cli.client import status as command
from runs.accounts import tokens
from runs.alerts import incidents
from runs.trainers.models import seal
from tests.support.factories import make_run, make_user

pytestmark = pytest.mark.django_db


@pytest.fixture
def status(monkeypatch):
    token = tokens.create(make_user("admin"), "test")
    api = Client(headers={"Authorization": f"Bearer {token}"})

    class InProcess:
        def get(self, path, **params):
            return api.get(f"/api/v1{path}", params).json()

        def post(self, path):
            return api.post(f"/api/v1{path}")

    monkeypatch.setattr(command, "Client", InProcess)
    return lambda *words: CliRunner().invoke(command.status, words, catch_exceptions=False)


def test_each_state_says_what_it_is_about(status):
    make_run(name="nan")

    assert status().stdout.splitlines() == [
        "nan: no config watched, not known whether the run is active, 0 rows",
        "  The trainer's state is unknown. Tailboard has not looked for the trainer yet.",
    ]


@pytest.mark.parametrize(("state", "strict"), [("crashed", 1), ("ended", 1), ("completed", 0)])
def test_a_trainer_that_is_gone_fails_only_a_strict_check(status, state, strict):
    run = make_run(name="a", activity="stalled" if strict else "finished")
    now = timezone.now()
    run.trainers.create(
        state=state, started_at=now, ended_at=now, sealed_cause=seal(["Error: token=swordfish1"])
    )

    assert (status().exit_code, status("--strict").exit_code) == (0, strict)
    assert status("a", "--strict").exit_code == (strict or 2)
    assert status().stdout.splitlines() == [
        f"a: no config watched, the trainer has {state}, 0 rows",
        "  Error: token=••••••" if strict else "  The trainer has completed.",
    ]
    assert status("a").stdout.splitlines()[1] == "  Error: token=••••••"


@pytest.mark.parametrize("about", ["run", "host"])
def test_an_open_incident_is_listed_and_fails_only_a_strict_check(status, about):
    run = make_run(name="a")
    where = {about: run if about == "run" else run.host}
    incidents.report("disk", title="The disk is nearly full", lines=[], link="/", **where)

    assert "  Open incident: The disk is nearly full" in status().stdout.splitlines()
    assert (status().exit_code, status("--strict").exit_code) == (0, 1)

    incidents.sync("disk", where[about], [])
    assert status("--strict").exit_code == 0


@pytest.mark.parametrize(
    ("repo", "live", "reload", "override", "line"),
    [
        ("0.1", "0.5", "unknown", False, "0.1 in the repo, 0.5 on the host (may need a restart)"),
        (None, "", "hot", False, "not set in the repo, empty on the host (no restart needed)"),
        (
            "••••••",
            "••••••",
            "restart",
            True,
            "a secret value that differs between the repo and the host "
            "(needs a restart; the host's value is a deliberate override)",
        ),
    ],
)
def test_a_drifted_key_is_described_in_words(repo, live, reload, override, line):
    change = {"key": "lr", "repo": repo, "live": live, "reload": reload, "override": override}

    assert command._change_line(change) == f"lr: {line}"
