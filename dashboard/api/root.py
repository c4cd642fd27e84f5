"""The API under `/api/v1`: its routers, its authentication, and the form of its errors."""

from typing import Any

import orjson
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError
from ninja.operation import Operation
from ninja.renderers import BaseRenderer
from ninja.responses import NinjaJSONEncoder
from ninja.security import HttpBearer, SessionAuth

from dashboard.access import REQUIRED_ROLE, require_role
from dashboard.api import token_scopes
from dashboard.responses import http_status
from runs.accounts import tokens
from runs.accounts.models import Role
from runs.errors import Forbidden, TailboardError
from tailboard.local_instance import InstanceFiles, read_text

_AREAS = [
    "runs.runs",
    "runs.projects",
    "runs.code",
    "results.comparisons",
    "results.results",
    "results.saved_views",
    "results.series",
    "results.history",
    "runs.logs",
    "configs.drift",
    "configs.evidence",
    "steering.pushes",
    "steering.gates",
    "steering.actions",
    "steering.arming",
    "alerts.alerts",
    "runs.checkpoints",
    "runs.journal",
    "hosts.hosts",
    "hosts.providers",
    "hosts.scanning",
    "hosts.vitals",
    "alerts.summary",
    "accounts.accounts",
    "accounts.tokens",
    "accounts.sign_in",
    "system",
]


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> tokens.Bearer | None:
        if bearer := tokens.bearer_of(token.strip()):
            token_scopes.enforce(request, bearer)
            if bearer.lacks_second_factor:
                _refuse_unless_on_server(bearer, token.strip())
            request.user = bearer.user
        return bearer


def _refuse_unless_on_server(bearer: tokens.Bearer, token: str) -> None:
    """Whoever can read the token in the data folder can also remove any second factor."""
    if token != read_text(InstanceFiles(settings.DATA_DIR).owner_token):
        raise Forbidden(
            f"Every admin here needs a second factor. This token works again once "
            f"{bearer.user.name} has signed in and set one up."
        )


class Session(SessionAuth):
    def __call__(self, request: HttpRequest) -> object | None:
        # With no session there is nothing to forge, so the answer is 401 and not CSRF's 403.
        # A request with a bad token is refused even if it has a session. Any other scheme in the
        # header, such as Basic, is a proxy's, and is ignored.
        bearer = request.headers.get("Authorization", "").lower().startswith("bearer")
        if bearer or not request.user.is_authenticated:
            return None
        return super().__call__(request)


AUTH = [BearerToken(), Session()]


def signed_in(view: Any) -> Any:
    """Give a view that is no route of the API, such as its docs, the same authentication."""

    def guarded(request: HttpRequest, **kwargs: Any) -> Any:
        if not any(authenticate(request) for authenticate in AUTH):
            return _not_signed_in(request, None)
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
        """Generated clients name their calls by this id, so it must not depend on the module."""
        return str(operation.view_func.__name__)


api = Api(
    title="Tailboard",
    version="1",
    description=(
        "Send the header `Authorization: Bearer TOKEN`. To make a token, run "
        "`tailboard token NAME`. The reply to a failed request gives the cause in `detail`."
    ),
    urls_namespace="api",
    auth=AUTH,
    renderer=StrictJSON(),
    docs_decorator=signed_in,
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


@api.exception_handler(AuthenticationError)
def _not_signed_in(request: HttpRequest, error: Any) -> HttpResponse:
    detail = "The token is missing, unknown, expired or revoked. Make one on your account's page."
    return api.create_response(request, {"detail": detail}, status=401)


@api.exception_handler(TailboardError)
def _named_error(request: HttpRequest, error: Any) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=http_status(error))
