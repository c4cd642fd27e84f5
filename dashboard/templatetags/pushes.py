"""Lets another page hold a one-click push that is tied to the values it shows."""

from django import template

from configsync.models import ConfigFile
from configsync.pushes import queries
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent, Proposal, offer
from configsync.pushes.states import UNDER_WAY

register = template.Library()


@register.simple_tag
def one_click_push(config: ConfigFile, *, reverts: bool) -> Proposal | None:
    """None where the preview must come first. A button that `reverts` promises to leave nothing."""
    proposal = offer(config, Intent()).proposal
    if proposal is None or proposal.needs_a_look or (reverts and proposal.left_behind):
        return None
    return proposal


@register.simple_tag
def pushes_under_way(config: ConfigFile) -> list[Push]:
    return list(queries.listed().filter(config=config, state__in=UNDER_WAY))
