import smtplib
import ssl

import paramiko
from django.db import connection

from dashboard.celery import app


def test_the_servers_answer_on_sockets_alone(db):
    with connection.cursor() as cursor:
        cursor.execute("SHOW listen_addresses")
        assert cursor.fetchone() == ("",)
    with app.connection() as broker:
        assert broker.default_channel.client.config_get("port") == {"port": "0"}


def test_sshd_serves_files_under_its_fingerprint_after_a_new_key(sshd, tmp_path):
    (tmp_path / "log").write_text("row")
    old = sshd.fingerprint
    sshd.rekey(new_port=True)

    with paramiko.Transport(("127.0.0.1", sshd.port)) as transport:
        transport.connect(username=sshd.user, pkey=paramiko.PKey.from_path(sshd.key))

        assert transport.get_remote_server_key().fingerprint == sshd.fingerprint != old
        assert transport.open_sftp_client().open(str(tmp_path / "log")).read() == b"row"
        command = transport.open_session()
        command.exec_command("echo ran")
        assert command.recv(100) == b"ran\n"


def test_smtp_takes_mail_over_starttls_with_a_password(make_smtp):
    server = make_smtp(password="letmein")

    with smtplib.SMTP("127.0.0.1", server.port) as client:
        client.starttls(context=ssl.create_default_context())
        client.login(server.user, "letmein")
        client.sendmail("a@example.org", ["b@example.org"], "Subject: hello\n\nbody")

    assert [message["Subject"] for message in server.messages] == ["hello"]
