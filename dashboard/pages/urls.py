from django.urls import include, path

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
    path("masthead/", masthead.refresh, name="masthead"),
    *(path("", include(f"dashboard.pages.{area}.urls")) for area in _AREAS),
]
