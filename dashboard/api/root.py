"""The API under `/api/v1`: who may call it, and how it answers."""

from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.renderers import BaseRenderer
from ninja.responses import NinjaJSONEncoder
from ninja.security import django_auth

from dashboard.pages.middleware import status_of
from runs.errors import TailboardError

_AREAS = [
    "runs",
    "series",
    "logs",
    "drift",
    "evidence",
    "pushes",
    "alerts",
    "hosts",
    "accounts",
    "system",
]


class StrictJSON(BaseRenderer):
    """Writes numpy arrays directly, and non-finite numbers as `null`."""

    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return orjson.dumps(data, default=NinjaJSONEncoder().default, option=options)


api = NinjaAPI(title="Tailboard", urls_namespace="api", auth=[django_auth], renderer=StrictJSON())
for _area in _AREAS:
    api.add_router("", f"dashboard.api.{_area}.router")


@api.exception_handler(TailboardError)
def _named_error(request: HttpRequest, error: Any) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=status_of(error))
