"""The guard that every test runs under notices each kind of call, and fails the test."""

import os
import subprocess
import sys
import threading
from contextlib import closing
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from django.db import connection, transaction

from configsync.repos.git import git
from runs.alerts.backends import channels
from runs.alerts.backends.smtp import Server
from runs.hosts import registry
from runs.hosts.connections import open_files
from runs.remote.local import LocalFiles
from tests.conftest import GUARD_ENV
from tests.support.factories import make_user
from tests.support.ssh_home import home  # noqa: F401

pytestmark = pytest.mark.django_db

FAULTY_SERVICE = """
from django.db import transaction

def with_block(call):
    with transaction.atomic():
        call()

@transaction.atomic
def with_decorator(call):
    call()
"""


@pytest.fixture(params=["with_block", "with_decorator"])
def caught(request, network_calls_in_transactions):
    """Makes a call from a transaction of a module of Tailboard's, and returns the first report."""
    module = {"__name__": "runs.faulty"}
    exec(FAULTY_SERVICE, module)

    def run(call):
        module[request.param](call)
        reports = list(network_calls_in_transactions)
        network_calls_in_transactions.clear()
        assert f"runs.faulty.{request.param}" in reports[0]
        return reports[0]

    return run


def test_git_is_noticed(caught, tmp_path):
    assert caught(lambda: git(tmp_path, "--version")).startswith("git ")


def test_a_call_on_an_open_ssh_connection_is_noticed(caught, home, sshd):  # noqa: F811
    with closing(open_files(registry.add("pod", sshd.line, actor=None).host)) as files:
        assert caught(lambda: files.stat("/")).startswith("SshFiles.stat ")


def test_smtp_is_noticed(caught, smtp):
    email = EmailMessage()
    email["From"] = email["To"] = "admin@example.test"

    assert caught(lambda: Server.parse(smtp.url).send(email)).startswith("socket.connect ")


def test_http_is_noticed(caught, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"json://127.0.0.1:{server.server_port}/"
        channel = channels.add("hook", url, actor=make_user())

        assert caught(lambda: channels.send_test(channel)).startswith("Apprise.notify ")


def test_a_transaction_that_a_test_opened_does_not_count(network_calls_in_transactions):
    with transaction.atomic():
        LocalFiles().stat("/")

    assert network_calls_in_transactions == []


def test_the_guard_fails_a_test_whose_own_assertions_pass(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from tests.conftest import children, django_db_keepdb, django_db_modify_db_settings\n"
        "from tests.conftest import _guard_reports, network_calls_in_transactions, servers\n"
    )
    (tmp_path / "test_faulty.py").write_text(
        "from runs.remote.local import LocalFiles\n"
        "def test_it(db):\n"
        "    module = {'__name__': 'runs.faulty'}\n"
        f"    exec({FAULTY_SERVICE!r}, module)\n"
        "    module['with_block'](lambda: LocalFiles().stat('/'))\n"
    )
    options = ["-c", "pyproject.toml", "--confcutdir", tmp_path, "-p", "no:cacheprovider"]

    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, tmp_path / "test_faulty.py"],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1
    assert "LocalFiles.stat inside the transaction of runs.faulty.with_block" in done.stdout


def test_the_processes_of_an_instance_are_guarded_too(tmp_path):
    script = (
        "from dashboard.local.bootstrap import load_django; load_django()\n"
        "from django.db import connection\n"
        "from runs.remote.local import LocalFiles\n"
        f"connection.settings_dict['NAME'] = {connection.settings_dict['NAME']!r}\n"
        f"module = {{'__name__': 'runs.faulty'}}; exec({FAULTY_SERVICE!r}, module)\n"
        "module['with_block'](lambda: LocalFiles().stat('/'))\n"
    )
    env = os.environ | GUARD_ENV | {"NETWORK_GUARD_REPORTS": str(tmp_path / "reports")}

    subprocess.run([sys.executable, "-c", script, "follow"], env=env, check=True)

    assert (tmp_path / "reports").read_text().startswith("LocalFiles.stat inside the transaction")
