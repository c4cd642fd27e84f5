"""Shorthand for comparing and planning configs that are given as text."""

from configsync.comparison.drift import compare
from configsync.comparison.plan import plan
from configsync.comparison.rules import parse_rules
from configsync.comparison.sides import live_side, repo_side
from configsync.formats import parse


def sides(repo, live, rules="", kind="yaml"):
    """`repo` may be a list of layers. `kind` is an extension, or "toml json" for two."""
    repo_kind, live_kind = (kind.split() * 2)[:2]
    parsed = parse_rules(rules.encode())
    layers = [repo] if isinstance(repo, str) else repo
    documents = [parse(text.encode(), f"layer{n}.{repo_kind}") for n, text in enumerate(layers)]
    ours = repo_side(documents, parsed)
    return ours, live_side(parse(live.encode(), f"live.{live_kind}"), parsed), parsed


def compared(repo, live, rules="", kind="yaml"):
    return compare(*sides(repo, live, rules, kind))


def drift(repo, live, rules="", kind="yaml"):
    changes = compared(repo, live, rules, kind).changes
    return [(change.key, change.kind, change.repo, change.live) for change in changes]


def pushed(repo, live, rules="", kind="yaml", **options):
    return plan(*sides(repo, live, rules, kind), **options).data.decode()
