from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from dashboard.system import health


@login_not_required
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    faults = health.faults()
    text = "\n".join(faults or ["ok"]) + "\n"
    return HttpResponse(text, status=503 if faults else 200, content_type="text/plain")
