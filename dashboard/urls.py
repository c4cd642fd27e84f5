from django.urls import include, path

from dashboard.api.root import api
from dashboard.pages import masthead

_AREAS = [
    "accounts",
    "alerts",
    "drift",
    "evidence",
    "hosts",
    "logs",
    "pushes",
    "runs",
    "system",
    "watch",
]

urlpatterns = [
    path("api/v1/", api.urls),
    path("masthead/", masthead.refresh, name="masthead"),
    *(path("", include(f"dashboard.pages.{area}.urls")) for area in _AREAS),
]

handler404 = "dashboard.pages.failures.not_found"
handler500 = "dashboard.pages.failures.crashed"
