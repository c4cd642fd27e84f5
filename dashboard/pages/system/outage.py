"""The answer while Postgres or Redis is away, or the disk is full."""

import logging

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from dashboard.system import errors, health

logger = logging.getLogger(__name__)


class DatabaseOutage(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return unavailable(request, error)


def unavailable(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    """A 503 that names the outage behind `error`, if there is one. It touches no database."""
    if not (cause := errors.outage_behind(error)):
        return None
    logger.error(cause, exc_info=error)
    # Postgres stops when its disk is full, and that is then the thing to fix.
    causes = list(dict.fromkeys([cause, *health.disk_faults()]))
    headers = {"Retry-After": "5", "Cache-Control": "no-store"}
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": " ".join(causes)}, status=503, headers=headers)
    page = render_to_string("system/unavailable.html", {"causes": causes})
    if request.method == "GET":
        headers["Refresh"] = "5"
    return HttpResponse(page, status=503, headers=headers)
