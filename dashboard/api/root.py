"""The API under `/api/v1`: who may call it, and how it answers."""

from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.errors import ValidationError
from ninja.operation import Operation
from ninja.renderers import BaseRenderer
from ninja.responses import NinjaJSONEncoder

from dashboard.access import REQUIRED_ROLE, require_role
from dashboard.api.auth import AUTH
from dashboard.responses import status_of
from runs.accounts.models import Role
from runs.errors import Forbidden, TailboardError

_AREAS = [
    "runs",
    "views",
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


def _signed_in(view: Any) -> Any:
    """The docs and the schema are as closed as the routes."""

    def guarded(request: HttpRequest, **kwargs: Any) -> Any:
        if not any(authenticate(request) for authenticate in AUTH):
            return JsonResponse({"detail": "Sign in, or send a token."}, status=401)
        return view(request, **kwargs)

    return guarded


class StrictJSON(BaseRenderer):
    """Writes numpy arrays directly, and non-finite numbers as `null`."""

    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return orjson.dumps(data, default=NinjaJSONEncoder().default, option=options)


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Generated clients name their calls so, and must not break when a module moves."""
        return str(operation.view_func.__name__)


api = Api(
    title="Tailboard",
    version="1",
    description="Send `Authorization: Bearer TOKEN`. An error's `detail` names its cause.",
    urls_namespace="api",
    auth=AUTH,
    renderer=StrictJSON(),
    docs_decorator=_signed_in,
)
for _area in _AREAS:
    api.add_router("", f"dashboard.api.{_area}.router")


@api.exception_handler(ValidationError)
def _bad_input(request: HttpRequest, error: Any) -> HttpResponse:
    try:
        require_role(request, request.META.get(REQUIRED_ROLE, Role.VIEWER))
    except Forbidden as refusal:
        return _named_error(request, refusal)
    causes = "; ".join(f"{each['loc'][-1]}: {each['msg'].rstrip('.')}" for each in error.errors)
    return api.create_response(request, {"detail": f"{causes}."}, status=422)


@api.exception_handler(TailboardError)
def _named_error(request: HttpRequest, error: Any) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=status_of(error))
