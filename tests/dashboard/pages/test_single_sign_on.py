import ssl
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import time_machine
import trustme
from django.test import Client

from dashboard.local import ports
from runs import invitations
from runs.accounts import links, openid, single_sign_on, tokens, users
from runs.accounts.models import Identity, IdentityProvider, User
from runs.alerts.backends import mail
from runs.alerts.models import Message
from runs.audit.models import AuditEvent
from runs.errors import TailboardError
from tests.stack.identity_provider import MockProvider
from tests.support.factories import make_user
from tests.support.signing_in import (
    PASSWORD,
    give_second_factor,
    signed_in_as,
    user_with_password,
)

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def provider(children, tmp_path_factory):
    server = MockProvider(children, tmp_path_factory.mktemp("provider"))
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def configure(provider, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    owner, _ = users.ensure_owner()
    usual = provider.register(single_sign_on.redirect_url()) | {"allowed_domains": ["lab.test"]}

    def change(**options):
        single_sign_on.configure(**usual | options, actor=owner)

    change()
    return change


@pytest.fixture
def visit(provider):
    """Signs in at the provider. Returns the browser, with the last page as `text`."""

    def go(email="ada@lab.test", subject="one", verified=True, client=None, start=None):
        client = client or Client()
        claims = {} if verified is None else {"email_verified": verified}
        provider.describe(subject, email=email, **claims)
        start = start or client.get("/sign-in/sso/?next=/incidents/").url
        reply = client.get(provider.answer(start, sub=subject), follow=True)
        client.text, client.path = reply.text, reply.request["PATH_INFO"]
        return client

    return go


def connect(client, password=PASSWORD):
    return client.post("/account/sso/connect/", {"current": password})["Refresh"].split("=", 1)[1]


def test_a_person_from_an_allowed_domain_gets_an_account_with_the_default_role(visit, configure):
    configure(default_role="operator", allowed_domains=["@LAB.test; other.test,"], name="Lab")
    assert "Sign in with Lab" in Client().get("/sign-in/").text

    client = visit("Ada@Lab.Test")

    assert (signed_in_as(client), client.path) == ("Ada", "/incidents/")
    user = User.objects.get(name="Ada")
    assert (user.role, user.email, user.has_password) == ("operator", "Ada@Lab.Test", False)


def test_a_person_is_known_by_their_subject_and_not_by_their_address(visit):
    visit("ada@lab.test", "one")

    assert signed_in_as(visit("renamed@lab.test", "one")) == "ada"
    assert signed_in_as(visit("ada@lab.test", "two")) is None
    assert signed_in_as(visit("owner@lab.test", "three")) == "owner-2"


@pytest.mark.parametrize(
    ("email", "verified", "cause"),
    [
        ("ada@lab.test", False, "has not verified"),
        ("ada@lab.test", None, "has not verified"),
        ("ada@lab.test", "false", "has not verified"),
        ("\u212aim@lab.test", True, "has not verified"),
        ("ada@elsewhere.test", True, "not in a domain"),
        ("ada@notlab.test", True, "not in a domain"),
        ("ada@sub.lab.test", True, "not in a domain"),
        ('"ada@lab.test"@elsewhere.test', True, "not in a domain"),
    ],
)
def test_others_are_refused_and_linked_to_nobody(visit, email, verified, cause):
    users.add("added", "admin", "ada@lab.test")

    client = visit(email, verified=verified)

    assert signed_in_as(client) is None and cause in client.text
    assert (User.objects.count(), Identity.objects.count()) == (2, 0)
    assert cause in AuditEvent.objects.get(action="user.sign_in_failed").detail


def test_with_no_domains_only_a_user_whom_an_admin_added_gets_in(visit, configure):
    configure(allowed_domains=[])
    link = links.sign_in_link(users.add("added", "admin", "ADA@lab.test"))

    assert "ask an admin to add you" in visit("new@lab.test", "two").text
    assert signed_in_as(visit(verified=False)) is None
    assert signed_in_as(visit()) == "added"
    assert Client().get(link).status_code == 404


@pytest.mark.parametrize("way_in", ["session", "token", "password"])
def test_an_address_that_a_user_typed_links_nobody_to_their_account(visit, way_in):
    squatter = user_with_password("viewer") if way_in == "password" else make_user("viewer")
    if way_in == "session":
        Client().get(links.sign_in_link(squatter))
    elif way_in == "token":
        tokens.create(squatter, "script")
    users.change(squatter, actor=squatter, email="ada@lab.test")

    client = visit()

    assert signed_in_as(client) is None and "connect it on your account" in client.text


def test_a_user_connects_their_account_with_their_password_and_disconnects_it(visit, client):
    client.force_login(user_with_password("admin"))
    assert client.post("/account/sso/connect/", {"current": "wrong"}).status_code == 422

    assert "You can now sign in" in visit(client=client, start=connect(client)).text
    assert signed_in_as(visit()) == "admin"

    (other := Client()).force_login(user_with_password("viewer"))
    assert "connected to another user" in visit(client=other, start=connect(other)).text
    client.post("/account/sso/disconnect/")
    assert signed_in_as(visit()) == "ada"


def test_a_disabled_user_or_one_who_left_the_domain_stays_out(visit):
    visit()
    assert signed_in_as(visit("ada@elsewhere.test")) is None

    users.change(users.get_user("ada"), actor=None, is_active=False)
    assert "is disabled" in visit().text


def test_the_second_factor_is_asked_for_too(visit):
    visit()
    _, recovery = give_second_factor(users.get_user("ada"))

    client = visit()

    assert (client.path, signed_in_as(client)) == ("/sign-in/code/", None)
    assert client.post(client.path, {"code": recovery[0]}).url == "/incidents/"


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(provider, client):
    provider.describe("one", email="ada@lab.test", email_verified=True)
    start = client.get("/sign-in/sso/").url
    assert parse_qs(urlsplit(start).query)["code_challenge_method"] == ["S256"]
    answer, other = provider.answer(start, sub="one"), Client()
    other.get("/sign-in/sso/")

    for url in (answer, "/sign-in/sso/return/"):
        for stranger in (other, Client()):
            assert "did not start in this browser" in stranger.get(url, follow=True).text
    assert client.get(answer).url == "/"
    assert "did not start in this browser" in client.get(answer, follow=True).text


@pytest.mark.parametrize("fault", ["nonce", "signature", "expired", "secret"])
def test_a_token_that_does_not_check_out_signs_nobody_in(
    visit, client, configure, monkeypatch, fault
):
    start = client.get("/sign-in/sso/").url
    if fault == "nonce":
        start = start.replace("nonce=", "nonce=other")
    elif fault == "secret":
        configure(client_secret="wrong")
    else:
        parse = openid._Client.parse_id_token

        def damaged(self, token, nonce):
            if fault == "signature":
                token["id_token"] = token["id_token"][:-8] + "AAAAAAAA"
            with time_machine.travel(timedelta(hours=2 if fault == "expired" else 0)):
                return parse(self, token, nonce)

        monkeypatch.setattr(openid._Client, "parse_id_token", damaged)

    visit(client=client, start=start)

    assert signed_in_as(client) is None and "Signing in at the provider failed" in client.text


def test_a_refusal_or_an_outage_of_the_provider_is_named(provider, client):
    denied = provider.answer(client.get("/sign-in/sso/").url, action="deny")
    state = client.session["single_sign_on"]["state"]
    assert "did not sign you in" in client.get(f"{denied}&state={state}", follow=True).text

    IdentityProvider.objects.update(issuer=f"http://127.0.0.1:{ports.free_port()}")
    assert "cannot reach" in client.get("/sign-in/sso/", follow=True).text


def test_with_passwords_off_only_the_owner_has_one(visit, configure, client, settings):
    settings.EMAIL_URL = "smtp://mail.invalid"
    viewer, owner = user_with_password("viewer"), users.get_user("owner")
    users.set_password(owner, PASSWORD)
    reset = links.password_link(viewer, timedelta(hours=1))
    with pytest.raises(TailboardError, match="Try it once"):
        configure(replaces_passwords=True)
    ada = visit()

    configure(replaces_passwords=True)

    for path in ("/sign-in/", reset):
        assert "turned off" in client.post(path, {"name": "viewer", "password": PASSWORD}).text
    assert ada.post("/account/sso/disconnect/").status_code == 409
    invitations.request_reset("viewer")
    invitations.invite(viewer, actor=owner)
    assert mail.sections_of(Message.objects.get())[0].link.endswith("/sign-in/")
    client.post("/sign-in/", {"name": "owner", "password": PASSWORD})
    assert signed_in_as(client) == "owner"


def test_the_settings_keep_the_secret_and_never_show_it(provider, visit, client):
    client.force_login(make_user("admin"))
    given = provider.register(single_sign_on.redirect_url())
    secret = given["client_secret"]
    pasted = {"issuer": f" {provider.url}/.well-known/openid-configuration"}
    client.put("/api/v1/system/sign-in/provider", given | pasted, content_type="application/json")

    form = {"client_secret": "", "allowed_domains": "lab.test", "default_role": "viewer"}
    client.post("/system/sign-in/", given | form | {"issuer": f"{provider.url}/"})

    assert signed_in_as(visit()) == "ada"
    shown = [client.get(path).text for path in ("/system/sign-in/", "/api/v1/system/sign-in")]
    assert all(provider.url in text for text in shown)
    assert secret not in repr([shown, list(AuditEvent.objects.values())])
    assert secret.encode() not in bytes(IdentityProvider.objects.get().sealed_client_secret)

    client.post("/system/sign-in/sso/off/")
    assert "not set up" in Client().get("/sign-in/sso/", follow=True).text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"issuer": "login.invalid"}, "not an https:// URL"),
        ({"issuer": "http://login.invalid"}, "not an https:// URL"),
        ({"issuer": "{url}/nothing"}, "status 404"),
        ({"issuer": "{url}/jwks?"}, "it has no issuer"),
        ({"issuer": "{url}/?"}, "does not answer as an OpenID provider"),
        ({"default_role": "admin"}, "viewer or operator"),
        ({"client_id": "a\0b"}, "one line"),
        ({"allowed_domains": ["*.lab.test"]}, "not a domain"),
    ],
)
def test_a_bad_setting_is_named(provider, configure, change, cause):
    if "issuer" in change:
        change = {"issuer": change["issuer"].format(url=provider.url)}

    with pytest.raises(TailboardError, match=cause):
        configure(**change)


def test_a_providers_certificate_is_checked_and_a_private_authority_can_be_trusted(
    tmp_path, monkeypatch
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    # This handler answers every request with 501.
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)

        def refusal():
            threading.Thread(target=server.handle_request, daemon=True).start()
            with pytest.raises(TailboardError) as error:
                openid.discover(f"https://127.0.0.1:{server.server_port}")
            return str(error.value)

        assert "is not trusted" in refusal()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert "status 501" in refusal()
