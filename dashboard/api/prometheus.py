"""`/metrics`, for Prometheus. It takes the same tokens as the API."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from dashboard.api.root import signed_in


@login_not_required
@never_cache
@require_GET
@signed_in
def metrics(request: HttpRequest) -> HttpResponse:
    from dashboard.system import prometheus

    return HttpResponse(prometheus.as_text(), content_type=prometheus.CONTENT_TYPE)
