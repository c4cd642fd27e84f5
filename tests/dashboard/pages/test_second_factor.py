import re
from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from dashboard.data_folder import DataFolder
from dashboard.local.bootstrap import prepare_owner_access
from runs.accounts import links, second_factor, tokens, users
from runs.accounts.models import SecondFactor
from runs.audit.models import AuditEvent
from tests.conftest import CHECKOUT
from tests.support.alerting import sleep
from tests.support.signing_in import (
    PASSWORD,
    code_of,
    give_second_factor,
    key_on,
    signed_in_as,
    user_with_password,
)

pytestmark = pytest.mark.django_db
CALLS_LOGIN = r"\blogin\(request"
CODE_PAGE = "/sign-in/code/"

WAYS_IN = {
    "password": lambda client, user: client.post(
        "/sign-in/", {"name": user.name, "password": PASSWORD}
    ),
    "one-time link": lambda client, user: client.get(links.sign_in_link(user)),
    # An invitation's link is the same as a reset's.
    "emailed link": lambda client, user: client.post(
        links.password_link(user, timedelta(hours=1)), {"password": PASSWORD}
    ),
}
by_password = WAYS_IN["password"]


@pytest.fixture(autouse=True)
def quick_hashing_and_a_still_clock(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    with time_machine.travel(timezone.now(), tick=False):
        yield


@pytest.fixture
def admin():
    return user_with_password("admin")


def require():
    strict = user_with_password("admin", "strict")
    give_second_factor(strict)
    second_factor.require_of_admins(True, actor=strict)
    return strict


def enter(client, code):
    return client.post(CODE_PAGE, {"code": code})


def status_with(token):
    return Client().get("/api/v1/me", headers={"Authorization": f"Bearer {token}"}).status_code


def test_every_way_in_passes_the_one_place_that_asks_for_the_code():
    sources = (path for part in ("dashboard", "runs") for path in (CHECKOUT / part).rglob("*.py"))

    callers = [path.name for path in sources if re.search(CALLS_LOGIN, path.read_text())]

    assert callers == ["admission.py"]


def test_setting_up_takes_the_password_and_a_code_and_ends_other_sessions(admin, client):
    other = Client()
    for each in (client, other):
        by_password(each, admin)
    key = key_on(client.get("/account/second-factor/").text)
    assert key != key_on(other.get("/account/second-factor/").text)

    def send(password, code):
        return client.post("/account/second-factor/", {"current": password, "code": code}).text

    assert "not your current password" in send("wrong", code_of(key))
    assert "code is wrong" in send(PASSWORD, code_of(key, 2))
    codes = re.findall(r"(?:\w{4}-){3}\w{4}", send(PASSWORD, code_of(key)))

    assert len(set(codes)) == 10
    assert (signed_in_as(client), signed_in_as(other)) == ("admin", None)
    factor = SecondFactor.objects.get()
    assert key not in bytes(factor.sealed_key)
    assert codes[0].replace("-", "") not in repr(factor.recovery_digests)


@pytest.mark.parametrize("way", WAYS_IN)
def test_no_way_in_skips_the_code(admin, client, way):
    key, _ = give_second_factor(admin)

    assert WAYS_IN[way](client, admin).url == CODE_PAGE
    assert "code is wrong" in enter(client, code_of(key, 5)).text
    assert signed_in_as(client) is None and client.get("/account/").status_code == 302
    assert not AuditEvent.objects.filter(action="user.signed_in").exists()

    spaced = code_of(key, 1)
    assert enter(client, f" {spaced[:3]} {spaced[3:]}").url == "/"
    assert signed_in_as(client) == "admin"
    assert AuditEvent.objects.get(action="user.signed_in").detail == f"{way}, 127.0.0.1"


def test_each_code_works_once(admin):
    key, recovery = give_second_factor(admin)

    def works(code):
        by_password(client := Client(), admin)
        enter(client, code)
        return bool(signed_in_as(client))

    assert [works(code_of(key, ahead)) for ahead in (0, 1, 1, -1)] == [False, True, False, False]
    assert [works(recovery[0].upper().replace("-", " ")), works(recovery[0])] == [True, False]
    assert not any(works(code) for code in ("", "١٢٣٤٥٦", "\0"))
    assert second_factor.recovery_codes_left(admin) == 9


def test_guessing_is_throttled_then_locked_and_a_recovery_code_still_works(admin, client):
    key, recovery = give_second_factor(admin)
    by_password(client, admin)
    SecondFactor.objects.update(failures=second_factor.FAILURES_UNTIL_LOCKED - 1)
    for _ in range(second_factor.GUESSES):
        enter(client, code_of(key, 5))

    by_password(client, admin)
    assert enter(client, code_of(key, 1)).status_code == 429
    sleep(minutes=11)
    assert "only a recovery code works" in enter(client, code_of(key, 1)).text
    assert "have 9 left" in client.post(CODE_PAGE, {"code": recovery[0]}, follow=True).text
    second_factor.verify(admin, code_of(key, 1))


@pytest.mark.parametrize("meanwhile", ["new password", "disabled", "time"])
def test_a_sign_in_that_waits_for_its_code_does_not_outlast_its_first_proof(client, meanwhile):
    user = user_with_password("viewer")
    _, recovery = give_second_factor(user)
    by_password(client, user)
    if meanwhile == "new password":
        users.set_password(user, "another long one")
    elif meanwhile == "disabled":
        users.change(user, actor=None, is_active=False)

    with time_machine.travel(timedelta(minutes=16 if meanwhile == "time" else 0)):
        assert enter(client, recovery[0]).url == "/sign-in/"
        assert signed_in_as(client) is None


def test_new_recovery_codes_and_removal_each_take_a_code(admin, client):
    key, old = give_second_factor(admin)
    client.force_login(admin)
    for path in ("codes", "remove"):
        assert client.post(f"/account/second-factor/{path}/", {"code": "0"}).status_code == 422

    page = client.post("/account/second-factor/codes/", {"code": code_of(key, 1)}).text
    assert client.post("/account/second-factor/remove/", {"code": old[0]}).status_code == 422
    client.post("/account/second-factor/remove/", {"code": re.search(r"(\w{4}-){3}\w{4}", page)[0]})

    assert client.get("/api/v1/me").json()["has_second_factor"] is False


@pytest.mark.parametrize("way", WAYS_IN)
def test_where_it_is_required_an_admin_sets_one_up_before_being_signed_in(admin, client, way):
    by_password(client, admin)
    require()
    assert signed_in_as(client) is None

    WAYS_IN[way](client, admin)
    key = key_on(client.get(CODE_PAGE).text)
    assert signed_in_as(client) is None

    assert "Your recovery codes" in enter(client, code_of(key)).text
    assert signed_in_as(client) == "admin"


def test_it_is_required_of_an_operator_only_from_their_promotion(client):
    strict, operator = require(), user_with_password("operator")
    assert by_password(client, operator).url == "/"

    users.change(operator, actor=strict, role="admin")

    assert signed_in_as(client) is None
    assert by_password(client, operator).url == CODE_PAGE


def test_an_admin_requires_it_only_with_one_of_their_own(admin, client):
    client.force_login(admin)
    assert client.post("/system/sign-in/second-factor/", {"required": ""}).status_code == 409

    give_second_factor(admin)
    client.force_login(admin)
    client.post("/system/sign-in/second-factor/", {"required": ""})
    assert client.get("/api/v1/system/sign-in").json()["admins_need_second_factor"] is True

    off = {"admins_need_second_factor": False}
    client.put("/api/v1/system/sign-in/second-factor", off, content_type="application/json")
    assert not second_factor.is_required(admin)


def test_a_required_factor_can_be_replaced_but_not_dropped(admin, client):
    _, recovery = give_second_factor(admin)
    require()
    client.force_login(admin)

    assert client.post("/account/second-factor/remove/", {"code": recovery[0]}).url == CODE_PAGE
    assert signed_in_as(client) is None
    enter(client, code_of(key_on(client.get(CODE_PAGE).text)))
    assert signed_in_as(client) == "admin"


def test_a_token_that_could_approve_waits_for_its_admins_second_factor(admin, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    prepare_owner_access(folder := DataFolder(tmp_path))
    full, limited = (tokens.create(admin, "ci", scope=s) for s in ("full", "request_only"))
    require()

    assert (status_with(full), status_with(limited)) == (403, 200)
    assert status_with(folder.owner_token.read_text().strip()) == 200
    assert status_with(tokens.create(users.get_user("owner"), "another")) == 403

    give_second_factor(admin)
    assert status_with(full) == 200


def test_an_admin_removes_a_lost_second_factor_but_not_their_own(admin, client):
    lost, phone = user_with_password("viewer"), Client()
    for each, browser in ((admin, client), (lost, phone)):
        give_second_factor(each)
        browser.force_login(each)

    assert client.delete("/api/v1/users/admin/second-factor").status_code == 422
    client.post("/users/viewer/second-factor/")

    assert signed_in_as(phone) is None
    assert by_password(phone, lost).url == "/"
