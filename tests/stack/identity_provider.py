"""oidc-provider-mock on loopback. It checks a client's secret, its redirect URL and the nonce."""

import httpx

from dashboard.local import ports
from dashboard.local.supervisor import Program
from tests.stack import programs

_CHECKS = ["--require-registration", "true", "--require-nonce", "true"]


class MockProvider:
    def __init__(self, children, folder):
        port = ports.free_port()
        self.url = f"http://localhost:{port}"
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self._server = children.start(
            Program(
                "oidc-provider-mock",
                [programs.identity_provider(), *_CHECKS, "--port", str(port)],
                log=folder / "provider.log",
                is_ready=lambda: ports.answers(port, "127.0.0.1"),
            )
        )
        self._server.wait_until_ready()

    def stop(self):
        self._server.stop()

    def register(self, redirect_url):
        client = self._http.post("/oauth2/clients", json={"redirect_uris": [redirect_url]}).json()
        return {"issuer": self.url} | {key: client[key] for key in ("client_id", "client_secret")}

    def describe(self, subject, **claims):
        self._http.put(f"/users/{subject}", json=claims).raise_for_status()

    def answer(self, url, **form):
        """Fill in the provider's page. Returns where it sends the browser."""
        return self._http.post(url, data=form).headers["Location"]
