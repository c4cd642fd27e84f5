"""What every template has: tags, filters, and the markup of forms."""

import math
import re
from datetime import datetime

from django import template
from django.forms.renderers import TemplatesSetting
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from dashboard.pages.icons import ICONS
from runs import text

register = template.Library()

# Each state has an icon and a colour besides its label, so that colour is never the only cue.
_STATES = {
    "connected": ("link", "good"),
    "connecting": ("clock", "quiet"),
    "unreachable": ("cross", "bad"),
    "new_key": ("key", "bad"),
    "stopped": ("pause", "warn"),
    "starting": ("clock", "quiet"),
    "paused": ("pause", "quiet"),
    "waiting": ("clock", "quiet"),
    "active": ("pulse", "good"),
    "stalled": ("pause", "bad"),
    "finished": ("flag", "quiet"),
    "running": ("pulse", "good"),
    "completed": ("flag", "good"),
    "crashed": ("alert", "bad"),
    "ended": ("cross", "warn"),
    "archived": ("archive", "quiet"),
    "in_sync": ("check", "good"),
    "drifted": ("drift", "warn"),
    "overridden": ("drift", "info"),
    "invalid": ("alert", "bad"),
    "partial": ("alert", "warn"),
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
    "stopping": ("clock", "info"),
    "started": ("restart", "info"),
    "rejected": ("cross", "quiet"),
    "cancelled": ("cross", "quiet"),
    "expired": ("clock", "quiet"),
    "stale": ("alert", "warn"),
    "failed": ("cross", "bad"),
    "armed": ("bolt", "warn"),
    "passed": ("check", "good"),
    "inconclusive": ("question", "warn"),
    "open": ("bell", "bad"),
    "acknowledged": ("check", "warn"),
    "silenced": ("pause", "quiet"),
    "resolved": ("check", "good"),
    "closed": ("pause", "quiet"),
}
# The labels of states whose own names do not say what they are about.
_LABELS = {
    "new_key": "Host key changed",
    "unlisted": "No longer listed",
    "invalid": "Invalid config",
    "missing": "Config missing",
    "unwatched": "No config watched",
    "hot": "No restart needed",
    "restart": "Needs a restart",
    "stale": "Out of date",
}


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', ICONS[name]
    )


@register.simple_tag
def state(name: str, label: str = "") -> SafeString:
    """A badge for a state. `label` replaces the state's usual label."""
    icon_name, tone = _STATES.get(name, ("info", "quiet"))
    label = label or _LABELS.get(name) or name.replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(icon_name), label)


@register.simple_tag
def reload_state(name: str) -> SafeString:
    """A badge that says whether the trainer needs a restart to use a key's new value."""
    return state(name, "May need a restart" if name == "unknown" else "")


@register.filter
def code(sentence: str) -> SafeString:
    """Set the parts between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(sentence)))


@register.filter
def duration(seconds: float | None) -> str:
    return text.duration(seconds) if seconds is not None and math.isfinite(seconds) else "–"


@register.filter
def age(moment: datetime) -> str:
    """The time since then, such as "24 s"."""
    return duration(max((timezone.now() - moment).total_seconds(), 0))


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


@register.simple_tag
def shortened(value: str | None, other: str | None, length: int, absent: str = "absent") -> str:
    """One of two values that stand side by side, cut so that their difference still shows."""
    return absent if value is None else text.shortened_beside(str(value), [other], length)


@register.filter
def mebibytes(size_mib: float) -> str:
    # `nvidia-smi` counts whole MiB, and an idle GPU holds a few.
    return text.byte_size(size_mib * 2**20) if size_mib >= 2**10 else f"{size_mib:.0f} MiB"


register.filter(text.number)
register.filter(text.byte_size)
register.filter(text.dollars)


@register.simple_tag
def preload_modules(folder: str, modules: str) -> str:
    """Lets the browser fetch these modules at once, not one import after another."""
    urls = [(static(f"{folder}/{module}.js"),) for module in modules.split()]
    return format_html_join("", '<link rel="modulepreload" href="{}">', urls)


class SiteForms(TemplatesSetting):
    """Makes `{{ form }}` use the site's own markup."""

    form_template_name = "site/form.html"
    field_template_name = "site/field.html"
