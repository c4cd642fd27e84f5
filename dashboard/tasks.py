import logging

import httpx
from celery import shared_task
from django.conf import settings

from dashboard.system import health

logger = logging.getLogger(__name__)


@shared_task
def ping() -> None:
    """Tell the outside monitor that all is well. It raises the alarm when the pings stop."""
    if not settings.PING_URL or health.faults():
        return
    try:
        httpx.get(settings.PING_URL, timeout=10, follow_redirects=True).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The error's own text holds the URL, which is the monitor's secret.
        logger.error("TAILBOARD_PING_URL did not take the ping: %s.", type(error).__name__)
