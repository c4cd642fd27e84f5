"""The web server's worker. It refuses an unreadable request in JSON, as the API would."""

import json
from contextlib import suppress
from http import HTTPStatus
from socket import socket
from typing import Any

from gunicorn.http import errors
from gunicorn.workers.gthread import ThreadWorker


class WebWorker(ThreadWorker):
    def handle_error(self, req: Any, client: socket, addr: Any, exc: Exception) -> None:
        if isinstance(exc, errors.LimitRequestLine):
            cause = (
                f"The address is longer than the limit of {self.cfg.limit_request_line:,} bytes."
            )
            _refuse(client, HTTPStatus.REQUEST_URI_TOO_LONG, cause)
        elif isinstance(exc, errors.LimitRequestHeaders):
            cause = "The request's headers are too many or too long."
            _refuse(client, HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, cause)
        elif isinstance(exc, errors.ParseException) and req is None:
            _refuse(client, HTTPStatus.BAD_REQUEST, f"The request is not valid HTTP: {exc}.")
        else:
            super().handle_error(req, client, addr, exc)


def _refuse(client: socket, status: HTTPStatus, cause: str) -> None:
    body = json.dumps({"detail": cause})
    with suppress(OSError):
        client.sendall(
            f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
