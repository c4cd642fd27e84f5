"""Git's own HTTP backend on loopback, behind a password."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class GitServer(ThreadingHTTPServer):
    """Serves the repos in `root` to whoever sends `credentials`, given as `user:password`."""

    def __init__(self, root, credentials):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.credentials = root, credentials
        self.address = f"127.0.0.1:{self.server_port}"
        # Where every request is sent instead, and the text that comes with a refusal.
        self.redirect, self.refusal = "", ""
        # The credentials of each request that had some.
        self.received = []
        self.on_request = lambda: None
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.on_request()
        given = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        server.received += [given] if given else []
        if server.redirect:
            return self._answer(302, [("Location", server.redirect + self.path)])
        if given != server.credentials:
            return self._answer(401, [("WWW-Authenticate", 'Basic realm="git"')])
        if server.refusal:
            return self._answer(500, [("Content-Type", "text/plain")], server.refusal.encode())
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        backend = subprocess.run(
            ["git", "http-backend"], input=request, env=os.environ | variables, capture_output=True
        )
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._answer(int(headers.pop("Status", "200")[:3]), headers.items(), body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass

    def _answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", str(len(body)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
