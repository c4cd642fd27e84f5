import html
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from runs import tasks
from runs.accounts import users
from runs.alerts import delivery, outbox
from runs.alerts.backends import mail
from runs.alerts.backends.smtp import SendFailed, Server
from runs.alerts.models import Incident, Message, Setup
from runs.errors import Conflict
from tests.support.alerting import body_of, drift, fix, later, post, sleep
from tests.support.factories import make_run, make_user


def test_mail_is_text_and_html_with_links_and_threads_by_incident(run, mailbox, settings):
    incident = drift(run)
    post()
    fix(run)
    post()

    opening, recovery = mailbox
    assert opening.recipients == ["admin@example.test"]
    assert opening["Subject"] == "[Tailboard] run: Config drift: lr"
    for kind in ("plain", "html"):
        assert "lr: repo 0.1, live 0.2" in body_of(opening, kind)
        for path in ("/runs/run/", f"/incidents/{incident.pk}/", "/alerts/choices/"):
            assert settings.PUBLIC_URL + path in body_of(opening, kind)
    assert recovery["In-Reply-To"] == recovery["References"] == opening["Message-ID"]
    assert recovery["Message-ID"] != opening["Message-ID"]


def test_markup_in_a_name_is_the_same_literal_text_and_escaped_once(run, mailbox):
    name = "rate of <unk> & <b>pad</b> 損失"
    drift(run, name, lines=[name])
    post()

    (email,) = mailbox
    assert email["Subject"].endswith(name)
    assert name in body_of(email)
    assert html.escape(name) in body_of(email, "html")
    assert "<b>" not in body_of(email, "html")


@pytest.mark.parametrize(
    "title",
    [
        "x\r\nBcc: other@example.test",
        "x\u2028Bcc: other@example.test\x85",
        "=?utf-8?q?x=0D=0ABcc:_other@example.test?=",
        "é" * 5000,
    ],
    ids=["line break", "unicode line break", "encoded word", "long"],
)
def test_a_title_cannot_add_a_header(run, mailbox, title):
    drift(run, title)
    post()

    (email,) = mailbox
    assert email["Bcc"] is None
    assert email.recipients == ["admin@example.test"]
    assert len(email["Subject"].splitlines()) == 1
    assert len(email["Subject"]) < 200


def test_messages_wait_for_a_server_and_an_address(admin, run, smtp):
    users.change(admin, actor=admin, email="")
    drift(run)
    post()
    mail.set_server(Server.parse(smtp.url), actor=admin)
    post()
    assert not delivery.anything_due()
    assert delivery.unsent().get().attempts == 0

    users.change(admin, actor=admin, email="admin@example.test")
    post()

    assert len(smtp.messages) == 1


def test_with_the_server_down_then_back_every_message_arrives_in_order(run, smtp, mailbox):
    smtp.stop()
    drift(run)
    post()
    fix(run)
    for _ in range(8):
        post()
    assert "Connection refused" in Setup.load().mail_error

    smtp.start()
    later(seconds=20)
    delivery.deliver()

    assert ["Resolved" in email["Subject"] for email in mailbox] == [False, True]
    assert Setup.load().mail_error == ""


def test_a_refused_address_holds_up_nobody_else(run, smtp, mailbox):
    async def refuse_admin(server, session, envelope, address, options):
        if address.startswith("admin@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    smtp.stop()
    smtp.handle_RCPT = refuse_admin
    smtp.start()
    make_user("admin", "second")
    drift(run)
    post()

    assert [email.recipients for email in mailbox] == [["second@example.test"]]
    assert "550 No such mailbox" in delivery.unsent().get().error


def test_a_server_set_in_the_browser_uses_starttls_and_keeps_its_password_sealed(admin, make_smtp):
    smtp = make_smtp(password="p@ss/w:rd#1")
    server = Server("127.0.0.1", smtp.port, "starttls", smtp.user, smtp.password)
    mail.set_server(server, actor=admin)
    # Saved again from the form, which never shows the password.
    mail.set_server(Server("127.0.0.1", smtp.port, "starttls", smtp.user), actor=admin)

    mail.send_test(admin)

    assert len(smtp.messages) == 1
    assert server.url.encode() not in bytes(Setup.load().sealed_email_url)


def test_a_stored_password_does_not_follow_to_another_server(admin):
    mail.set_server(Server("first.invalid", 587, "starttls", "user", "secret"), actor=admin)
    mail.set_server(Server("second.invalid", 587, "starttls", "user"), actor=admin)

    assert mail.server().password == ""


def test_failures_name_their_cause(admin, make_smtp, settings, monkeypatch):
    secure, plain = make_smtp(password="right"), make_smtp()

    def failure(url):
        settings.EMAIL_URL = url
        with pytest.raises(SendFailed) as caught:
            mail.send_test(admin)
        assert "wrong" not in str(caught.value)
        return str(caught.value)

    assert "refused the user name or password" in failure(secure.url.replace("right", "wrong"))
    assert "STARTTLS" in failure(f"smtp://127.0.0.1:{secure.port}")
    assert "STARTTLS" in failure(f"smtp+tls://user:wrong@127.0.0.1:{plain.port}")
    assert "must look like" in failure("smtp://user:wrong#word@127.0.0.1")
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "not trusted" in failure(secure.url)
    assert secure.messages == plain.messages == []


def test_the_variable_wins_over_the_browser(admin, smtp, settings):
    mail.set_server(Server("stored.invalid", 25), actor=admin)
    settings.EMAIL_URL = smtp.url

    assert mail.server().port == smtp.port
    with pytest.raises(Conflict, match="TAILBOARD_EMAIL_URL"):
        mail.set_server(None, actor=admin)


@pytest.mark.parametrize(
    ("url", "server"),
    [
        ("smtp://mail.invalid", Server("mail.invalid", 25, "none")),
        ("smtp+tls://a%40b:p%2F@[::1]:2525", Server("::1", 2525, "starttls", "a@b", "p/")),
        ("smtp+tls://a@b.c:p@mail.invalid", Server("mail.invalid", 587, "starttls", "a@b.c", "p")),
        ("smtps://mail.invalid?from=t@b.c", Server("mail.invalid", 465, "tls", sender="t@b.c")),
    ],
)
def test_email_urls_are_read_and_written(url, server):
    assert Server.parse(url) == server == Server.parse(server.url)


def test_other_mail_threads_by_its_own_name(admin, mailbox):
    for subject, thread in [("Approve", "push 1"), ("Other", "push 2"), ("Written", "push 1")]:
        outbox.notify([admin], subject=subject, lines=[], link="/", thread=thread)
    delivery.deliver()

    assert [email["In-Reply-To"] for email in mailbox] == [None, None, mailbox[0]["Message-ID"]]


def test_two_workers_mail_each_recipient_exactly_once(transactional_db, mailbox):
    recipients = [make_user("admin", f"admin-{number}").email for number in range(4)]
    run = make_run()
    together = threading.Barrier(2, timeout=60)

    def worker():
        try:
            for change in (drift, fix):
                for _ in range(5):
                    together.wait()
                    change(run)
                    if together.wait() == 0:
                        sleep(seconds=5)
                    together.wait()
                    tasks.detect_and_enqueue()
                    delivery.deliver()
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        for done in [pool.submit(worker), pool.submit(worker)]:
            done.result()

    assert Incident.objects.count() == 1
    assert sorted((email["To"], "Resolved" in email["Subject"]) for email in mailbox) == [
        (address, resolved) for address in recipients for resolved in (False, True)
    ]
    assert not Message.objects.exclude(attempts=1).exists()
