from django.http import HttpRequest
from ninja import Router

from dashboard.access import user_of
from dashboard.system.report import Report, report

router = Router(tags=["system"])


@router.get("/system", response=Report)
def system(request: HttpRequest) -> Report:
    """Workers, queues, lag and, for an admin, the last errors."""
    return report(with_errors=user_of(request).is_admin)
