import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from runs.errors import TailboardError
from tailboard.client import Client


class _Empty(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"[]")


@pytest.fixture
def authority(monkeypatch):
    """A private one, which has signed the certificate of the server at TAILBOARD_URL."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with HTTPServer(("127.0.0.1", 0), _Empty) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("TAILBOARD_URL", f"https://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TAILBOARD_TOKEN", "token")
        yield authority
        server.shutdown()


def test_a_private_authority_is_trusted_only_once_it_is_named(authority, monkeypatch, tmp_path):
    with pytest.raises(TailboardError, match="certificate verify failed"):
        Client().get("/runs")

    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    assert Client().get("/runs") == []
