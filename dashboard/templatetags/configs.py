"""Template tags for the pages about configs: labels for evidence, and the one-click push."""

from django import template

from configsync.models import ConfigFile, SideName
from configsync.pushes import preconditions, queries
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent, Proposal, offer
from configsync.pushes.states import UNDER_WAY, PushState

register = template.Library()

_EVIDENCE_LABELS = {
    "confirmed": "Confirmed in use",
    "consistent": "May be in use, not confirmed",
    "contradicted": "Not in use",
    "awaiting_restart": "Not in use until a restart",
}
_FIT_LABELS = {"holds": "Fits the {}'s config", "fails": "Does not fit the {}'s config"}


@register.filter
def side_name(side: str) -> str:
    return "host" if side == SideName.LIVE else "repo"


@register.filter
def evidence_label(status: str) -> str:
    """What is known about whether the trainer uses a key's value."""
    return _EVIDENCE_LABELS.get(status, "Not known whether the trainer uses it")


@register.filter
def fit_label(result: str, side: str) -> str:
    """Whether the metrics satisfy an evidence rule with the repo's or the host's values."""
    return _FIT_LABELS.get(result, "Not known for the {}'s config").format(side_name(side))


@register.simple_tag
def one_click_push(config: ConfigFile, *, reverts: bool) -> Proposal | None:
    """The push that a button may request at once, or None if the user must see a preview first.

    A button that `reverts` promises to undo the whole edit, so it needs a preview whenever the
    push would leave some of the edit in place.
    """
    proposal = offer(config, Intent()).proposal
    if proposal is None or proposal.needs_a_look or (reverts and proposal.left_behind):
        return None
    return proposal


@register.simple_tag
def pushes_under_way(config: ConfigFile) -> list[Push]:
    """Requests that are out of date are left out, so that they do not block a new request."""
    pushes = queries.listed().filter(config=config, state__in=UNDER_WAY)
    return [push for push in pushes if not _is_out_of_date(push)]


def _is_out_of_date(push: Push) -> bool:
    return push.state == PushState.REQUESTED and bool(preconditions.stale_reason(push))
