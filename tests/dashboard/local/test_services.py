"""The web server as its own process."""

import http.client
import os
import socket
import sys
import time

import pytest

from dashboard.local.supervisor import Program

# Python's own libraries still see Linux. Any fork fails, as it may on macOS.
AS_ON_MACOS = "import os; os.fork = None; services.forking.IS_SUPPORTED = False"


@pytest.fixture(params=["", AS_ON_MACOS], ids=["Linux", "macOS"])
def web(request, children, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = ["from dashboard.local import services", request.param]
        code.append(f"services.run('web', {listener.fileno()}, web_processes=2)")
        options = {"pass_fds": [listener.fileno()], "env": dict(os.environ)}
        command = [sys.executable, "-c", "\n".join(code)]
        child = children.start(Program("web", command, tmp_path / "log", popen_options=options))
        child.port = listener.getsockname()[1]
    yield child
    child.stop()
    print((tmp_path / "log").read_text())


def test_a_script_that_pauses_between_requests_keeps_its_connection(web):
    connection = http.client.HTTPConnection("127.0.0.1", web.port, timeout=120)

    def status():
        connection.request("GET", "/api/v1/runs")
        with connection.getresponse() as response:
            response.read()
            return response.status

    assert status() == 401
    # Longer than gunicorn keeps an idle connection by default.
    time.sleep(4)
    assert status() == 401

    connection.close()
    web.stop()
    assert web.process.returncode == 0
