"""A live `.json` file may have comments and trailing commas only if the repo's file has them."""

from collections.abc import Iterable

from configsync.formats import Document


def allowed_by(repo_layers: Iterable[Document]) -> bool:
    """Comments in the repo's file show that the trainer's loader takes them."""
    return any(layer.beyond_json for layer in repo_layers)


def check(live: Document, *, allowed: bool) -> Document:
    if not allowed:
        live.refuse_comments(
            ", so the trainer would probably fail to load it. Tailboard accepts comments and "
            "trailing commas in a live .json file only if the repo's file has some too"
        )
    return live
