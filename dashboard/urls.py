from django.urls import include, path

from dashboard.api.prometheus import metrics
from dashboard.api.root import api

urlpatterns = [
    path("api/v1/", api.urls),
    path("metrics", metrics, name="metrics"),
    path("", include("dashboard.pages.urls")),
]

handler400 = "dashboard.pages.failures.bad_request"
handler404 = "dashboard.pages.failures.not_found"
handler500 = "dashboard.pages.failures.crashed"
