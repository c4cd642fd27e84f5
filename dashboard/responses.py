"""Responses that the pages and the API share: an error's status, large JSON and downloads."""

from collections.abc import Iterator
from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from runs.errors import Conflict, Forbidden, NotFound, TailboardError

_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/jsonl",
    "md": "text/markdown; charset=utf-8",
}


def wants_json(request: HttpRequest) -> bool:
    """Whether a program reads the error: a client of the API, or a page's own script."""
    return request.path.startswith("/api/") or "X-Page-Script" in request.headers


def http_status(error: TailboardError) -> int:
    statuses = {Forbidden: 403, NotFound: 404, Conflict: 409}
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 422)


def json_response(data: Any) -> HttpResponse:
    """Skips the response's schema, which would check an array number by number."""
    content = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)
    return HttpResponse(content, "application/json")


def download(content: Iterator[bytes], filename: str) -> StreamingHttpResponse:
    kind = _CONTENT_TYPES[filename.rpartition(".")[2]]
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return StreamingHttpResponse(content, kind, headers=headers)
