"""The answers when no view gives one."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from dashboard.pages.system import outage


def _for_the_api(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _for_the_api(request):
        return JsonResponse({"detail": "There is no such route; see /api/v1/docs."}, status=404)
    return render(request, "error.html", {"cause": "There is no page at this address."}, status=404)


def crashed(request: HttpRequest) -> HttpResponse:
    if unavailable := outage.unavailable(request, sys.exception()):
        return unavailable
    cause = "Tailboard met an error of its own. Its log and its system page have the details."
    if _for_the_api(request):
        return JsonResponse({"detail": cause}, status=500)
    # Without the request, so that the page needs no database.
    return HttpResponse(render_to_string("error.html", {"cause": cause}), status=500)
