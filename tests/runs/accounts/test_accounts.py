import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from runs.accounts import tokens, users
from runs.accounts.models import Token, User
from runs.audit.models import AuditEvent
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.hosts import grants
from runs.hosts.models import Host
from tests.support.factories import make_run, make_user

pytestmark = pytest.mark.django_db


def test_the_owner_is_made_once_and_stays_an_admin():
    owner, created = users.ensure_owner()
    admin = make_user("admin")

    assert (owner.name, owner.role, created) == ("owner", "admin", True)
    assert users.ensure_owner() == (owner, False)
    for change in ({"role": "viewer"}, {"is_active": False}):
        with pytest.raises(Conflict, match="owner stays an admin"):
            users.change(owner, actor=admin, **change)
    with pytest.raises(Conflict):
        users.remove(owner, actor=admin)


@pytest.mark.django_db(transaction=True)
def test_two_admins_cannot_demote_each_other_at_once():
    admins = [make_user("admin", name) for name in ("admin", "second")]
    together = threading.Barrier(2, timeout=60)

    def demote(admin):
        together.wait()
        try:
            return users.change(admin, actor=None, role="viewer")
        except Conflict as error:
            return str(error)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        (refusal,) = filter(None, pool.map(demote, admins))

    assert "last admin" in refusal
    assert User.objects.filter(role="admin").count() == 1


@pytest.mark.parametrize(
    ("name", "role", "email", "cause"),
    [
        ("a/b", "viewer", "", "cannot be a user's name"),
        ("..", "viewer", "", "cannot be a user's name"),
        ("a\0", "viewer", "", "cannot be a user's name"),
        ("Viewer", "viewer", "", "already a user"),
        ("owner", "viewer", "", "belongs to"),
        ("new", "root", "", "not a role"),
        ("new", "viewer", "nowhere", "not an email address"),
        ("new", "viewer", "a@example.test\nBcc: b@example.test", "not an email address"),
    ],
)
def test_a_bad_user_is_refused_with_the_cause(name, role, email, cause):
    make_user("viewer")

    with pytest.raises(TailboardError, match=cause):
        users.add(name, role, email)


def test_a_token_is_stored_hashed_and_ends_with_its_revocation_or_user():
    admin, viewer = make_user("admin"), make_user("viewer")
    first, second = tokens.create(viewer, "first"), tokens.create(viewer, "second")
    assert tokens.user_for(first) == viewer
    assert [bool(token.used_at) for token in Token.objects.order_by("pk")] == [True, False]
    assert first not in repr([*Token.objects.values(), *AuditEvent.objects.values()])

    with pytest.raises(NotFound):
        tokens.revoke(Token.objects.get(label="first").pk, actor=make_user("operator"))
    tokens.revoke(Token.objects.get(label="first").pk, actor=admin)
    assert (tokens.user_for(first), tokens.user_for(second)) == (None, viewer)

    users.change(viewer, actor=admin, is_active=False)
    assert tokens.user_for(second) is None


@pytest.mark.parametrize("path", ["/work/team-b/log", "/work/team/../log", "/work", "work/team/x"])
def test_an_operator_may_watch_only_under_a_granted_folder(path):
    operator, host = make_user("operator"), Host.objects.local()
    grants.grant(operator, host, "/work/team/", actor=make_user("admin"))
    grants.check(operator, host, ["/work/team", "/work/team/a/log"])

    with pytest.raises(Forbidden, match="You may use /work/team"):
        grants.check(operator, host, ["/work/team/log", path])
    with pytest.raises(Forbidden, match="Ask an admin"):
        grants.check(operator, Host.objects.create(name="pod"), ["/work/team/log"])


def test_a_demoted_operator_keeps_no_power_over_folders_or_runs():
    admin, operator = make_user("admin"), make_user("operator")
    run = make_run(owner=operator)
    grants.grant(operator, run.host, "/work", actor=admin)
    assert grants.may_manage(operator, run)

    users.change(operator, actor=admin, role="viewer")

    assert not grants.may_manage(operator, run)
    with pytest.raises(Forbidden):
        grants.check(operator, run.host, ["/work/log"])


def test_a_removed_user_s_runs_and_audit_events_stay():
    admin = make_user("admin")
    operator = users.add("operator", "operator", "", actor=admin)
    run = make_run(owner=operator)
    users.change(operator, actor=admin, role="viewer")

    users.remove(operator, actor=admin)

    run.refresh_from_db()
    assert run.owner is None
    assert list(AuditEvent.objects.order_by("pk").values_list("action", "actor", "detail")) == [
        ("user.added", "admin", "operator"),
        ("user.changed", "admin", "role: operator → viewer"),
        ("user.removed", "admin", ""),
    ]
