"""What real mail servers demand of a sender."""

import asyncio
import re
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import trustme
from aiosmtpd.controller import Controller
from django.db import connection
from django.utils import timezone

from runs.alerts import delivery, outbox
from runs.alerts.backends import mail
from runs.alerts.backends import smtp as sending
from runs.alerts.backends.smtp import SendFailed
from runs.alerts.models import Message
from tests.stack.wait import until
from tests.support.alerting import body_of, drift, post
from tests.support.factories import make_user


@pytest.mark.parametrize(
    ("public_url", "machine", "greeting"),
    [
        ("https://board.example.org:8443", "box.example.org", "board.example.org"),
        ("https://bücher.example.org", "box", "xn--bcher-kva.example.org"),
        ("http://127.0.0.1:8765", "box.example.org", "box.example.org"),
        ("http://localhost:8765", "3f2a9c1b", "tailboard.invalid"),
        ("http://[::1]:8765", "localhost.localdomain", "tailboard.invalid"),
    ],
)
def test_the_greeting_is_a_domain_name_and_never_loopback(
    admin, mailbox, settings, monkeypatch, public_url, machine, greeting
):
    settings.PUBLIC_URL = public_url
    monkeypatch.setattr(socket, "gethostname", lambda: machine)

    mail.send_test(admin)

    assert mailbox[0].greeting == greeting


def test_encoded_lines_are_at_most_76_characters_and_links_stay_whole(run, mailbox, settings):
    settings.PUBLIC_URL = f"https://{'long' * 15}.example.org"
    title = "損失 drifted, " * 12 + "é"
    drift(run, title, lines=["損失" * 400])
    post()

    (email,) = mailbox
    head, _, body = email.raw.partition(b"\r\n\r\n")
    assert b"base64" in body
    assert max(len(line) for line in body.splitlines() if b"boundary" not in line) <= 76
    assert max(map(len, re.findall(rb"=\?\S+\?=", head))) <= 75
    assert email["Subject"] == f"[Tailboard] run: {title}"
    assert "損失" * 400 in body_of(email)
    assert f"List-Unsubscribe: <{settings.PUBLIC_URL}/alerts/choices/>".encode() in head


@pytest.fixture
def answer(smtp):
    """The server takes each message, and answers its final dot only once this is set."""
    event, take = threading.Event(), smtp.handle_DATA

    async def take_slowly(*arguments):
        reply = await take(*arguments)
        while not event.is_set():
            await asyncio.sleep(0.02)
        return reply

    smtp.stop()
    smtp.handle_DATA = take_slowly
    smtp.start()
    yield event
    event.set()


def deliver_in_a_worker():
    try:
        delivery.deliver()
    finally:
        connection.close()


def test_a_server_that_is_slow_to_answer_the_final_dot_gets_the_message_once(
    transactional_db, mailbox, answer, monkeypatch
):
    monkeypatch.setattr(sending, "_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(delivery, "CLAIM", timedelta(seconds=1))
    outbox.notify([make_user()], subject="Slow", lines=[], link="/")

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(deliver_in_a_worker)
        try:
            until(lambda: mailbox)
            # Both the timeout and the first claim have run out by then.
            past_both = timezone.now() + timedelta(seconds=4)
            until(lambda: sender.done() or Message.objects.get().try_at > past_both)
        finally:
            answer.set()
        sender.result()

    message = Message.objects.get()
    assert (len(mailbox), message.attempts, message.error) == (1, 1, "")
    assert message.sent_at


def test_a_slow_server_cannot_occupy_every_thread_of_a_worker(transactional_db, mailbox, answer):
    people = [make_user(name=f"user-{number}") for number in range(8)]
    outbox.notify(people, subject="Slow", lines=[], link="/")

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(deliver_in_a_worker) for _ in range(8)]
        try:
            until(lambda: len(mailbox) + sum(each.done() for each in senders) == 8)
            assert len(mailbox) == 3
        finally:
            answer.set()

    assert sorted(email["To"] for email in mailbox) == [each.email for each in people]


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
@pytest.mark.parametrize("scheme", ["smtp+tls", "smtp+ssl"])
@pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")
def test_both_kinds_of_tls_sign_in_and_check_the_certificate(
    admin, make_smtp, settings, monkeypatch, scheme, mechanism
):
    smtp = make_smtp(password="right")
    smtp.stop()
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(smtp.ca_file)
    starttls = {"tls_context": context, "require_starttls": True}
    from_the_start = {"ssl_context": context, "auth_require_tls": False}
    server = Controller(
        smtp,
        "127.0.0.1",
        smtp.port,
        ready_timeout=60,
        auth_required=True,
        authenticator=smtp._authenticate,
        auth_exclude_mechanism={"PLAIN", "LOGIN"} - {mechanism},
        **(starttls if scheme == "smtp+tls" else from_the_start),
    )

    def send(password="right", host="127.0.0.1"):
        settings.EMAIL_URL = f"{scheme}://{smtp.user}:{password}@{host}:{smtp.port}"
        mail.send_test(admin)

    server.start()
    try:
        send()
        with pytest.raises(SendFailed, match="refused the user name or password"):
            send(password="wrong")
        with pytest.raises(
            SendFailed, match="certificate for another name than localhost"
        ) as raised:
            send(host="localhost")
        assert "SSL_CERT_FILE" not in str(raised.value)
        monkeypatch.delenv("SSL_CERT_FILE")
        with pytest.raises(SendFailed, match=r"not trusted.*SSL_CERT_FILE"):
            send()
    finally:
        server.stop()
    assert len(smtp.messages) == 1
