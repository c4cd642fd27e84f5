"""Every route of the pages and the API, found from the URL configuration itself."""

import logging
import re
from contextlib import contextmanager

import pytest
from django.db import connection, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from configsync import tasks
from configsync.pipeline import review_run
from configsync.pushes import approvals
from configsync.pushes.proposals import Intent
from dashboard.api import token_scopes
from runs.accounts import tokens
from runs.alerts.models import Incident, Message
from runs.hosts import grants
from runs.models import Run
from tests.support import alerting
from tests.support.factories import make_user
from tests.support.scenes import (
    CONFIG,
    scene,  # noqa: F401
)

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
SECRETS = ["hf_planted-live", "hf_planted-repo", "ruled-live", "ruled-repo"]
QUERY = "?metric=loss&run=run&step=5&config={config}&host=local&path={live}&old={old}&new={new}"

WRITE = re.compile(r'(?:INSERT INTO|DELETE FROM|(?<!FOR )(?<!KEY )(?<!DO )UPDATE) "?(\w+)')
# When a token was last used, the browser's own session, and a cache.
WRITTEN_BY_READING = {"accounts_token", "django_session", "configsync_cachedvalues"}

OPEN = r"healthz | static/plotly.* | sign-in/.*"
# What concerns only the user's own account and mail, or changes nothing.
ANYONE_WRITES = r"""
    sign-out/ | welcome/ | account/.* | alerts/choices/ | runs/<name>/alerts/choice/
    | api/v1/(me.* | history | tokens/.* | runs/<name>/(alerts|locate) | docs | openapi.json)
"""
ADMINS_ONLY = r"""
    (api/v1/)? ( users.* | system/(sign-in|retention).*
               | (alerts/)?(delivery|channels).* | (alerts/)?messages.* | ssh/.*
               | provider.* | projects/<name>(/settings/|/delete/)?
               | hosts(?!/<name>/trainers/).* | add-host/
               | (pushes|actions)/<number>/(approve|reject|keep)/?
               | runs/<name>/(stop-on-nan|restart-after-crash)/(arm)?
               | armings/(disarm|<number>/confirm)/? | runs/<name>/gates/arm/?
               | runs/<name>/(rules(?!/(entries|form|preview)).* | process | push.settings/?) )
"""


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        elif route != "api/v1/":
            yield re.sub(r"<\w+:", "<", route)


def matches(expression, route):
    return bool(re.fullmatch(expression, route, re.VERBOSE))


@contextmanager
def tables_written():
    tables = set()

    def note(execute, sql, *arguments):
        tables.update(WRITE.findall(sql))
        return execute(sql, *arguments)

    with connection.execute_wrapper(note):
        yield tables


class World:
    """A drifted run with secrets, a push that is written and one that waits, and an incident."""

    def __init__(self, scene):  # noqa: F811
        self.operator = make_user("operator")
        output = scene.folder / "train.log"
        output.write_text(f"logging in with {SECRETS[0]} and {SECRETS[2]}\n")
        config = CONFIG + "hf_token: {}\nhub:\n  login: {}\n"
        scene.start(
            config.format(*SECRETS[1::2]).replace("70", "30"),
            live=config.format(*SECRETS[::2]),
            rules='hot = ["*"]\nsecret = ["hub.login"]\n',
            actor=scene.admin,
        )
        Run.objects.update(owner=self.operator, output_path=str(output))
        grants.grant(self.operator, scene.run.host, str(scene.folder), actor=scene.admin)
        scene.restart()
        scene.train(3)
        alerting.later(seconds=10)
        tasks.write_push(
            approvals.request(scene.config, Intent(keys=["hf_token"]), actor=scene.admin).pk
        )
        push = approvals.request(scene.config, Intent(), actor=self.operator)
        scene.train(3)
        review_run(scene.run.pk)
        alerting.later(seconds=20)
        old, *_, new = scene.config.snapshots.order_by("pk").values_list("pk", flat=True)
        self.users = {
            "viewer": make_user("viewer"),
            "operator": self.operator,
            "admin": scene.admin,
        }
        self.values = {
            "config": scene.config.pk,
            "config_id": scene.config.pk,
            "number": push.pk,
            "incident_id": Incident.objects.first().pk,
            "message_id": Message.objects.first().pk,
            "log_id": scene.run.logs.get().pk,
            "marker": f"push-{push.pk - 1}",
            "other": "run",
            "old": old,
            "new": new,
            "live": scene.live,
        }

    def url(self, route):
        name = "local" if "hosts/" in route else "viewer" if "users/" in route else "run"
        values = self.values | {"name": name}
        path = re.sub(r"<(\w+)>", lambda part: str(values.get(part[1], 1)), route)
        return f"/{path}{QUERY.format(**values)}"

    def walk(self, role, methods=METHODS):
        """Yields (method, route, response) where the method is allowed. Nothing stays changed."""
        user = self.users.get(role)
        headers = {"Authorization": f"Bearer {tokens.create(user, 'walk')}"} if user else {}
        client = Client()
        if user:
            client.force_login(user)
        session = {name: cookie.value for name, cookie in client.cookies.items()}
        for route in routes():
            # Pages tell only GET from POST.
            for method in methods if route.startswith("api/") else methods[:2]:
                client.cookies.load(session)
                sent = {"data": "{}", "headers": headers} if route.startswith("api/") else {}
                with transaction.atomic(), tables_written() as written:
                    response = client.generic(
                        method, self.url(route), content_type="application/json", **sent
                    )
                    response.body, response.written = response.getvalue().decode(), written
                    transaction.set_rollback(True)
                if response.status_code != 405:
                    yield method, route, response


@pytest.fixture
def world(scene, monkeypatch):  # noqa: F811
    # It logs the health check's 503 as an error, and there are no workers here.
    monkeypatch.setattr(logging.getLogger("django.request"), "disabled", True)
    return World(scene)


def writes(world, role):
    """Where the role may send something. A page with no form answers a POST as it does a GET."""
    allowed, shown = set(), {}
    for method, route, response in world.walk(role):
        answer = (response.status_code, "errorlist" in response.body)
        if method == "GET":
            shown[route] = None if route.startswith("api/") else answer
        elif response.status_code != 403 and answer != shown.get(route):
            allowed.add(route)
    return {route for route in allowed if not matches(OPEN, route)}


def test_nobody_anonymous_sees_anything(world):
    answers = list(world.walk("anonymous"))
    let_in = {
        route
        for _, route, response in answers
        if response.status_code != 401 and not response.get("Location", "").startswith("/sign-in/")
    }

    assert len(answers) > 250
    assert {route for route in let_in if not matches(OPEN, route)} == set()


def test_a_viewer_changes_only_their_own_account(world):
    assert {r for r in writes(world, "viewer") if not matches(ANYONE_WRITES, r)} == set()


def test_an_operator_does_nothing_that_is_an_admins(world):
    allowed = writes(world, "operator")

    assert "api/v1/runs/<name>/pushes" in allowed
    assert {route for route in allowed if matches(ADMINS_ONLY, route)} == set()


@pytest.mark.parametrize("scope", ["read_only", "request_only"])
def test_an_admins_limited_token_changes_only_what_its_scope_lists(world, scope):
    token = tokens.create(world.users["admin"], "limited", scope=scope)
    client = Client(headers={"Authorization": f"Bearer {token}"})
    allowed = set()
    for route in (route for route in routes() if route.startswith("api/v1/")):
        for method in METHODS[1:]:
            with transaction.atomic():
                response = client.generic(method, world.url(route), "{}", "application/json")
                transaction.set_rollback(True)
            if response.status_code != 405 and "-only" not in response.getvalue().decode()[:50]:
                allowed.add(f"{method} {route.removeprefix('api/v1/')}")

    listed = token_scopes.READS | (token_scopes.REQUESTS if scope == "request_only" else set())
    assert allowed == {re.sub(r"<\w+:", "<", call) for call in listed}
    assert [call for call in allowed if matches(ADMINS_ONLY, call.split()[1])] == []
    assert client.get("/api/v1/runs/run").status_code == 200
    assert client.get("/account/").url.startswith("/sign-in/")


def test_an_admin_is_refused_nothing_and_changes_nothing_with_a_get(world):
    """A read-only token may call every GET route."""
    answers = list(world.walk("admin"))
    written = {(m, r): answer.written - WRITTEN_BY_READING for m, r, answer in answers}

    assert [(m, r) for m, r, answer in answers if answer.status_code in (401, 403, 500)] == []
    assert {r: tables for (m, r), tables in written.items() if m == "GET" and tables} == {}
    assert any("runs_run" in tables for tables in written.values())


def test_a_planted_secret_is_in_no_page_reply_email_log_or_table(world, caplog):
    places = {route: response.body for _, route, response in world.walk("admin", ["GET"])}
    places["mail"] = "".join(map(alerting.text_of, Message.objects.all()))
    places["log"] = (
        "".join(record.getMessage() for record in caplog.get_records("setup")) + caplog.text
    )
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT coalesce(string_agg(t::text, ''), '') FROM {table} t")
            places[table] = cursor.fetchone()[0]
    spellings = [*SECRETS, *(secret.encode().hex() for secret in SECRETS)]

    assert "hub.login" in places["runs/<name>/drift/"] and "hub.login" in places["mail"]
    assert "logging in with" in places["api/v1/runs/<name>/output"]
    assert [where for where, text in places.items() if any(s in text for s in spellings)] == []
