import re

import pytest
from django.contrib.auth import HASH_SESSION_KEY
from django.contrib.auth.base_user import AbstractBaseUser
from django.test import Client

from runs import invitations
from runs.accounts import links, passwords, tokens, users
from runs.accounts.models import Link, User
from runs.alerts import delivery
from runs.alerts.backends import mail
from runs.alerts.models import Message
from runs.audit.models import AuditEvent
from tests.support.alerting import body_of, sleep
from tests.support.factories import make_user

pytestmark = pytest.mark.django_db
PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def quick_hashing(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def viewer():
    user = make_user("viewer")
    users.set_password(user, PASSWORD)
    return user


@pytest.fixture
def mailbox(smtp, settings):
    settings.EMAIL_URL = smtp.url
    return smtp.messages


def signed_in(client):
    return client.get("/account/").status_code == 200


def sign_in(client, name="viewer", password=PASSWORD, path="/sign-in/", **extra):
    return client.post(path, {"name": name, "password": password}, **extra)


def link_in(text):
    return re.search(r"http://\S+/sign-in/[\w/]+", text)[0]


def test_a_link_signs_in_once_on_a_plain_get(viewer, client):
    link = links.sign_in_link(viewer)
    assert link.split("/")[-2] not in repr(list(Link.objects.values()))
    client.head(link)

    assert client.get(link).url == "/"
    assert signed_in(client)

    other = Client()
    assert "has been used or has expired" in other.get(link).text
    assert not signed_in(other)


def test_a_link_expires(viewer, client):
    link = links.sign_in_link(viewer)
    sleep(days=3, seconds=1)

    assert client.get(link).status_code == 404


def test_the_first_sign_in_sets_a_password_an_address_and_a_server_and_sends_a_test(
    client, make_smtp
):
    smtp = make_smtp(password="smtp-secret")
    owner, _ = users.ensure_owner()
    assert client.get(links.sign_in_link(owner)).url == "/welcome/"
    answers = {"email": "owner@example.test", "smtp-host": "127.0.0.1", "smtp-port": smtp.port}
    answers |= {"smtp-user": smtp.user, "smtp-password": smtp.password}

    assert "too short" in client.post("/welcome/", {**answers, "password": "short"}).text
    assert not mail.is_set_up()
    assert client.post("/welcome/", {**answers, "password": PASSWORD}).url == "/"

    assert [email.recipients for email in smtp.messages] == [["owner@example.test"]]
    assert "smtp-secret" not in client.get("/alerts/delivery/").text
    assert sign_in(Client(), "owner").status_code == 302


def test_a_failed_first_test_keeps_the_account_and_names_the_cause(client, smtp, settings):
    settings.EMAIL_URL = smtp.url
    smtp.stop()
    assert "SMTP" not in client.get(links.sign_in_link(make_user("admin")), follow=True).text

    page = client.post("/welcome/", {"password": PASSWORD, "email": "a@example.test"}, follow=True)

    assert "Connection refused" in page.text
    assert User.objects.get().check_password(PASSWORD)


def test_only_an_admin_s_first_sign_in_can_set_the_mail_server(client):
    client.get(links.sign_in_link(make_user("operator")))
    answers = {"password": PASSWORD, "email": "a@example.test", "smtp-host": "mail.invalid"}

    assert client.post("/welcome/", answers).status_code == 302
    assert not mail.is_set_up()


@pytest.mark.parametrize(
    ("target", "lands"),
    [("/incidents/", "/incidents/"), ("//other.invalid/", "/"), ("https://other.invalid", "/")],
)
def test_signing_in_leads_on_only_within_the_site(viewer, client, target, lands):
    assert sign_in(client, viewer.email, path=f"/sign-in/?next={target}").url == lands


def test_guessing_is_throttled_alike_for_names_that_exist_and_do_not(viewer, client):
    for name in ("viewer", "nobody"):
        for _ in range(passwords.GUESSES_FROM_ONE_ADDRESS):
            assert "do not match" in sign_in(client, name, "wrong").text
        assert sign_in(client, name).status_code == 429

    assert sign_in(Client(), REMOTE_ADDR="127.0.0.2").status_code == 302
    sleep(minutes=11)
    assert sign_in(client).status_code == 302


@pytest.mark.parametrize(
    ("proxy", "status"), [(None, 429), (("HTTP_X_FORWARDED_PROTO", "https"), 302)]
)
def test_a_forwarded_address_counts_only_behind_a_proxy(viewer, client, settings, proxy, status):
    settings.SECURE_PROXY_SSL_HEADER = proxy
    for _ in range(passwords.GUESSES_FROM_ONE_ADDRESS):
        sign_in(client, password="wrong", HTTP_X_FORWARDED_FOR="127.0.0.2")

    assert sign_in(client, HTTP_X_FORWARDED_FOR="127.0.0.2, 127.0.0.3").status_code == status


def test_a_disabled_user_is_shut_out_at_once(viewer, client):
    sign_in(client)
    link = links.sign_in_link(viewer)

    users.change(viewer, actor=make_user("admin"), is_active=False)

    assert not signed_in(client)
    assert "do not match" in sign_in(client).text
    assert client.get(link).status_code == 404


@pytest.mark.parametrize("disabled_by", ["this version", "0.1.0"])
def test_enabling_a_user_again_revives_no_session_token_or_link(
    viewer, client, mailbox, disabled_by
):
    admin = make_user("admin")
    sign_in(client)
    token, link = tokens.create(viewer, "script"), links.sign_in_link(viewer)
    invitations.invite(viewer, actor=admin)
    if disabled_by == "0.1.0":
        User.objects.filter(pk=viewer.pk).update(is_active=False)
    else:
        users.change(viewer, actor=admin, is_active=False)

    users.change(viewer, actor=admin, is_active=True)
    delivery.deliver()

    assert not signed_in(client)
    assert tokens.user_for(token) is None
    assert Client().get(link).status_code == 404
    assert mailbox == []
    sign_in(client)
    assert signed_in(client)


def test_a_session_from_the_first_release_still_works(viewer, client):
    sign_in(client)
    session = client.session
    session[HASH_SESSION_KEY] = AbstractBaseUser.get_session_auth_hash(viewer)
    session.save()

    users.change(viewer, actor=None, role="operator", is_active=True)

    assert signed_in(client)


def who(name, password):
    client = Client()
    sign_in(client, name, password)
    return signed_in(client) and client.get("/account/").wsgi_request.user.name


@pytest.mark.parametrize(
    ("name", "email"), [("second", "Viewer@example.test"), ("viewer@example.test", "")]
)
def test_users_who_share_an_address_each_sign_in_with_their_own_password(viewer, name, email):
    second = users.add(name, "viewer", email)
    assert who(viewer.email, PASSWORD) == "viewer"

    users.set_password(second, "another long one")

    assert not who(viewer.email, "neither of them")
    assert who(viewer.email, PASSWORD) == "viewer"
    for _ in range(passwords.GUESSES_FROM_ONE_ADDRESS + 1):
        assert who(viewer.email, "another long one") == name


def test_with_the_same_address_and_password_the_older_user_is_signed_in(viewer):
    users.set_password(users.add("second", "admin", viewer.email), PASSWORD)

    assert (who(viewer.email, PASSWORD), who("second", PASSWORD)) == ("viewer", "second")


def test_sharing_an_address_gives_no_more_guesses_at_the_other_password(viewer, client):
    users.set_password(users.add("second", "viewer", viewer.email), "another long one")
    for _ in range(passwords.GUESSES_FROM_ONE_ADDRESS):
        sign_in(client, viewer.email, "a wrong guess")
        assert who("second", "another long one")

    assert sign_in(client).status_code == 429


def test_a_mailed_reset_link_acts_only_when_its_form_is_sent(viewer, client, mailbox):
    old_session = Client()
    sign_in(old_session)
    replies = [client.post("/sign-in/forgot/", {"name": name}).text for name in ("viewer", "none")]
    assert all("a link is on its way" in reply for reply in replies)
    stored = repr([*Message.objects.values(), *AuditEvent.objects.values()])
    delivery.deliver()
    (email,) = mailbox
    link = link_in(body_of(email))
    assert link not in stored

    assert client.get(link).status_code == 200
    assert client.get(link.replace("/password/", "/")).status_code == 404
    assert "too short" in client.post(link, {"password": "short"}).text
    assert not signed_in(client)

    client.post(link, {"password": "another long one"})
    assert signed_in(client)
    assert not signed_in(old_session)
    assert Client().get(link).status_code == 404


def test_reset_mail_cannot_flood_a_user(viewer, client, mailbox):
    for _ in range(10):
        client.post("/sign-in/forgot/", {"name": "viewer"})

    assert Message.objects.count() == 3


def test_a_new_password_takes_the_old_one_or_a_fresh_link(viewer, client):
    sign_in(client)
    assert client.post("/account/password/", {"password": "a new long one"}).status_code == 422
    assert client.post("/account/address/", {"email": "b@example.test"}).status_code == 422

    client.get(links.sign_in_link(viewer))
    client.post("/account/password/", {"password": "a new long one"})

    assert signed_in(client)
    assert sign_in(Client(), password="a new long one").status_code == 302


def test_a_token_is_shown_once_and_can_be_revoked(viewer, client):
    sign_in(client)
    token = re.search(r"tb_\w{48}", client.post("/account/tokens/", {"label": "ci"}).text)[0]
    assert tokens.user_for(token) == viewer
    assert token not in client.get("/account/").text

    client.post(f"/account/tokens/{viewer.tokens.get().pk}/revoke/")

    assert tokens.user_for(token) is None


def test_an_admin_invites_by_mail_or_without_it_gets_a_link(client, smtp, settings):
    client.force_login(make_user("admin"))
    page = client.post("/users/", {"name": "viewer", "role": "viewer", "email": "v@example.test"})
    assert Client().get(link_in(page.text)).url == "/welcome/"

    settings.EMAIL_URL = smtp.url
    client.post("/users/", {"name": "operator", "role": "operator", "email": "o@example.test"})
    delivery.deliver()

    (email,) = smtp.messages
    assert "operator" in Client().get(link_in(body_of(email))).text
    assert "/sign-in/password/" not in client.get("/alerts/messages/").text


def test_an_admin_changes_a_role_and_grants_and_withdraws_a_folder(viewer, client):
    client.force_login(make_user("admin"))

    client.post("/users/viewer/", {"role": "operator", "email": viewer.email, "is_active": "on"})
    page = client.post("/users/viewer/grants/", {"host": "local", "folder": "/w/<b>"}, follow=True)
    assert "local:/w/&lt;b&gt;" in page.text
    client.post(f"/users/viewer/grants/{viewer.grants.get().pk}/withdraw/")

    assert users.get_user("viewer").role == "operator"
    assert not viewer.grants.exists()


def test_no_email_is_said_to_be_on_its_way_while_the_mail_server_is_down(client, smtp, mailbox):
    client.force_login(make_user("admin"))
    smtp.stop()
    new = {"name": "new", "role": "viewer", "email": "new@example.test"}

    page = client.post("/users/", new, follow=True).text
    assert "on its way" not in page
    assert "is waiting to be sent" in page

    delivery.deliver()
    assert "Connection refused" in client.get("/users/new/email/").text
    assert "last email could not be sent" in client.post("/users/new/invite/", follow=True).text
    assert "on its way" not in Client().post("/sign-in/forgot/", {"name": "new"}).text

    smtp.start()
    sleep(minutes=1)
    delivery.deliver()
    assert "Sent" in client.get("/users/new/email/").text
