from django.urls import include, path

from dashboard.pages import navbar

_AREAS = [
    "accounts.urls",
    "actions.urls",
    "alerts.urls",
    "arming",
    "checkpoints",
    "code",
    "drift.urls",
    "evidence",
    "gates",
    "hosts.urls",
    "journal",
    "logs.urls",
    "projects",
    "providers",
    "pushes.urls",
    "results.urls",
    "retention",
    "runs.urls",
    "summary",
    "system",
    "vitals",
    "watch.urls",
]

urlpatterns = [
    path("masthead/", navbar.refresh, name="masthead"),
    *(path("", include(f"dashboard.pages.{area}")) for area in _AREAS),
]
