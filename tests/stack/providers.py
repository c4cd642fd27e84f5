"""Mocks of RunPod's and Vast.ai's APIs on loopback.

Their replies follow the published OpenAPI schemas: `api-reference-v2/openapi.json` in runpod/docs,
and `openapi/yaml/show_instances_v1.yaml` in vast-ai/vast-cli.
"""

import base64
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

API_KEY = "planted-api-key"
# It stands in the fields of a machine that can hold secrets.
SECRET = "planted-in-the-environment"


class ProviderMock:
    """`machines` are listed by id. Each of `faults` answers one request in place of the list."""

    def __init__(self):
        self.machines = {}
        self.faults = []
        self.requests = []
        self.api_key = API_KEY
        self.page_size = 25
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                mock.requests.append((self.command, self.path))
                status, body, headers = mock.answer(self)
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        assert {method for method, _ in self.requests} <= {"GET"}

    def answer(self, request):
        url = urlsplit(request.path)
        if self.faults and (fault := self.faults.pop(0)):
            return fault
        if request.headers["Authorization"] != f"Bearer {self.api_key}":
            return self.error(401, "invalid key")
        if url.path != self.path:
            return self.error(404, "not found")
        cursor = dict(parse_qsl(url.query)).get(self.cursor_parameter)
        start = int(base64.b64decode(cursor).removeprefix(b"after>>")) if cursor else 0
        listed, end = list(self.machines.values()), start + self.page_size
        following = base64.b64encode(b"after>>%d" % end).decode() if end < len(listed) else None
        return 200, self.page(listed[start:end], following), {}


class RunPod(ProviderMock):
    path, cursor_parameter = "/v2/pods", "cursor"

    def page(self, pods, cursor):
        return {"pods": pods, "pagination": {"hasNextPage": bool(cursor), "nextCursor": cursor}}

    def error(self, status, detail, headers=None):
        body = {"title": "Error", "status": status, "detail": detail}
        return status, body, {"Content-Type": "application/problem+json", **(headers or {})}

    def rate_limit(self, seconds):
        headers = {"Retry-After": seconds, "RateLimit": f'"minute";r=0;t={seconds}'}
        return self.error(429, "rate limit exceeded for the minute window", headers)

    def start(self, pod_id, direct=None, proxy=None, **fields):
        """List a pod as just started. `direct` and `proxy` are servers, such as an `Sshd`."""
        self.machines[pod_id] = {
            "id": pod_id,
            "name": f"Pod {pod_id}",
            "status": "RUNNING",
            "actions": ["stop", "restart", "terminate"],
            "image": "runpod/pytorch",
            "args": f"--token {SECRET}",
            "env": {"HF_TOKEN": SECRET},
            "ports": ["22/tcp"],
            "gpu": {"id": "NVIDIA H100", "count": 2},
            "cloud": "SECURE",
            "cost": 2.5,
            "ssh": {"direct": _endpoint(direct), "proxy": _endpoint(proxy)},
            "runtime": {"uptime": 1},
            "createdAt": "2026-03-13T20:00:00Z",
            "startedAt": datetime.now(UTC).isoformat(),
            **fields,
        }

    def stop(self, pod_id, status="EXITED"):
        pod = self.machines[pod_id]
        ssh = {**pod["ssh"], "direct": None}
        self.machines[pod_id] = pod | {"status": status, "cost": 0.0, "runtime": None, "ssh": ssh}


def _endpoint(server):
    if server is None:
        return None
    command = f"ssh {server.user}@127.0.0.1 -p {server.port}"
    return {"host": "127.0.0.1", "port": server.port, "username": server.user, "command": command}


class Vast(ProviderMock):
    path, cursor_parameter = "/api/v1/instances/", "after_token"

    def page(self, instances, cursor):
        counts = {"instances_found": len(instances), "total_instances": len(self.machines)}
        return {"success": True, **counts, "next_token": cursor, "instances": instances}

    def error(self, status, detail):
        return status, {"success": False, "error": "error", "msg": detail}, {}

    def rate_limit(self, seconds):
        return 429, {"detail": "API requests too frequent endpoint threshold=1.0"}, {}

    def start(self, number, **fields):
        """Its addresses are reserved for documentation, and no test connects to them."""
        self.machines[number] = {
            "id": number,
            "label": None,
            "actual_status": "running",
            "intended_status": "running",
            "image_runtype": "ssh ssh_direc ssh_proxy",
            "extra_env": [["HF_TOKEN", SECRET]],
            "jupyter_token": SECRET,
            "gpu_name": "RTX 4090",
            "num_gpus": 1,
            "dph_total": 0.80213333,
            "public_ipaddr": "192.0.2.45\n",
            "ports": {"22/tcp": [{"HostIp": "0.0.0.0", "HostPort": "20000"}]},
            "ssh_host": "ssh6.example.test",
            "ssh_port": 10600,
            "start_date": 1668804745.12,
            **fields,
        }
