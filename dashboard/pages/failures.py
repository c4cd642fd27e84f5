"""Error responses: a refused or malformed request, a missing page, a crash and an outage."""

import logging
import sys

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from dashboard.responses import wants_json
from dashboard.system import errors, health

logger = logging.getLogger(__name__)


def refusal(request: HttpRequest, cause: str, status: int) -> HttpResponse:
    if wants_json(request):
        return JsonResponse({"detail": cause}, status=status)
    return render(request, "error.html", {"cause": cause}, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    status, cause = 400, "The request could not be read, because it is malformed."
    if isinstance(exception, RequestDataTooBig):
        limit_mib = settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20
        status, cause = 413, f"The request is larger than the limit of {limit_mib:g} MiB."
    elif isinstance(exception, TooManyFieldsSent):
        cause = f"The request has more than {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields."
    elif isinstance(exception, DisallowedHost):
        cause = "The request's Host header is not a valid name."
    return refusal(request, f"{cause} Nothing was changed.", status)


def csrf_failed(request: HttpRequest, reason: str = "") -> HttpResponse:
    cause = (
        f"The request failed the CSRF check, so nothing was changed: {reason} "
        "Reload the page that it came from, and try again."
    )
    return refusal(request, cause, 403)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return refusal(request, "There is no such route; see /api/v1/docs.", 404)
    return refusal(request, "There is no page at this address.", 404)


def crashed(request: HttpRequest) -> HttpResponse:
    if outage := unavailable(request, sys.exception()):
        return outage
    cause = "Tailboard had an internal error. Its System page and its log have the details."
    if wants_json(request):
        return JsonResponse({"detail": cause}, status=500)
    # Without the request, so that the page needs no database.
    return HttpResponse(render_to_string("error.html", {"cause": cause}), status=500)


class DatabaseOutage(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return unavailable(request, error)


def unavailable(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    """A 503 that names the outage behind `error`, if there is one. It does not use the database."""
    if not (cause := errors.outage_behind(error)):
        return None
    logger.error(cause, exc_info=error)
    # Postgres stops when its disk is full, and that is then the thing to fix.
    causes = list(dict.fromkeys([cause, *health.disk_faults()]))
    headers = {"Retry-After": "5", "Cache-Control": "no-store"}
    if wants_json(request):
        return JsonResponse({"detail": " ".join(causes)}, status=503, headers=headers)
    page = render_to_string("system/unavailable.html", {"causes": causes})
    if request.method == "GET":
        headers["Refresh"] = "5"
    return HttpResponse(page, status=503, headers=headers)
