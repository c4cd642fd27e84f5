"""Lets another page hold a one-click push that is tied to the values it shows."""

from django import template

from configsync.models import ConfigFile
from configsync.pushes import queries
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent, Offer, offer
from configsync.pushes.states import UNDER_WAY

register = template.Library()


@register.simple_tag
def repo_offer(config: ConfigFile) -> Offer:
    return offer(config, Intent())


@register.simple_tag
def pushes_under_way(config: ConfigFile) -> list[Push]:
    return list(queries.listed().filter(config=config, state__in=UNDER_WAY))
