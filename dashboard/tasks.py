import logging

from celery import shared_task
from django.conf import settings

from dashboard.summary import mailing
from dashboard.system import health, retention

logger = logging.getLogger(__name__)


@shared_task
def apply_retention() -> None:
    retention.apply()


@shared_task
def ping() -> None:
    """Tell the external monitor that Tailboard works. It raises an alarm when the pings stop."""
    if not settings.PING_URL or health.faults():
        return
    # Most instances have no monitor, and httpx takes 4 MB.
    import httpx

    from tailboard.connection import trusted_authorities

    trusted = trusted_authorities()
    try:
        reply = httpx.get(settings.PING_URL, timeout=10, follow_redirects=True, verify=trusted)
        reply.raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The error's own text holds the URL, which is the monitor's secret.
        logger.error("TAILBOARD_PING_URL did not take the ping: %s.", type(error).__name__)


@shared_task
def mail_summaries() -> None:
    mailing.send_due()
