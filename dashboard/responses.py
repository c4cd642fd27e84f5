"""Responses that the pages and the API share: an error's status, and a file to download."""

from collections.abc import Iterator

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from runs.errors import Conflict, Forbidden, NotFound, TailboardError


def wants_json(request: HttpRequest) -> bool:
    """Whether a program reads the error: a client of the API, or a page's own script."""
    return request.path.startswith("/api/") or "X-Page-Script" in request.headers


def http_status(error: TailboardError) -> int:
    statuses = {Forbidden: 403, NotFound: 404, Conflict: 409}
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 422)


def download(content: Iterator[bytes], filename: str) -> StreamingHttpResponse:
    """A CSV file, or JSON lines."""
    kind = "text/csv; charset=utf-8" if filename.endswith(".csv") else "application/jsonl"
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return StreamingHttpResponse(content, kind, headers=headers)
