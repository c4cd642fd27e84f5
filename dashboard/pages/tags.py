"""Template tags and filters that every template has."""

import math
import re
from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from dashboard.pages.icons import ICONS
from runs import text

register = template.Library()

# Each state is an icon, a colour and a word, so that none of them has to carry it alone.
_STATES = {
    "connected": ("link", "good"),
    "connecting": ("clock", "quiet"),
    "unreachable": ("cross", "bad"),
    "new_key": ("key", "bad"),
    "paused": ("pause", "quiet"),
    "waiting": ("clock", "quiet"),
    "active": ("pulse", "good"),
    "stalled": ("pause", "bad"),
    "finished": ("flag", "quiet"),
    "archived": ("archive", "quiet"),
    "in_sync": ("check", "good"),
    "drifted": ("drift", "warn"),
    "invalid": ("alert", "bad"),
    "missing": ("alert", "bad"),
    "unknown": ("question", "quiet"),
    "unwatched": ("minus", "quiet"),
    "hot": ("bolt", "info"),
    "restart": ("restart", "warn"),
    "holds": ("check", "good"),
    "fails": ("cross", "bad"),
    "consistent": ("check", "quiet"),
    "requested": ("clock", "warn"),
    "approved": ("check", "info"),
    "writing": ("upload", "info"),
    "written": ("upload", "info"),
    "confirmed": ("check", "good"),
    "contradicted": ("alert", "bad"),
    "awaiting_restart": ("restart", "warn"),
    "unconfirmed": ("question", "quiet"),
    "rejected": ("cross", "quiet"),
    "cancelled": ("cross", "quiet"),
    "expired": ("clock", "quiet"),
    "stale": ("alert", "warn"),
    "failed": ("cross", "bad"),
    "open": ("bell", "bad"),
    "acknowledged": ("check", "warn"),
    "silenced": ("pause", "quiet"),
    "resolved": ("check", "good"),
}


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', ICONS[name]
    )


@register.simple_tag
def state(name: str, word: str = "") -> SafeString:
    picture, tone = _STATES.get(name, ("info", "quiet"))
    word = word or name.replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(picture), word)


@register.filter
def code(sentence: str) -> SafeString:
    """Set the parts between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(sentence)))


@register.filter
def duration(seconds: float | None) -> str:
    return text.duration(seconds) if seconds is not None and math.isfinite(seconds) else "–"


@register.filter
def ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    seconds = (timezone.now() - moment).total_seconds()
    words = f"in {duration(-seconds)}" if seconds < -5 else f"{duration(seconds)} ago"
    return format_html(
        '<time datetime="{}">{}</time>',
        moment.isoformat(timespec="seconds"),
        "just now" if abs(seconds) < 5 else words,
    )


register.filter(text.number)
