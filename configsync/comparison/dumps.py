"""Dumps: the files in which a trainer records the settings that it started with."""

import re

from configsync.comparison import wandb
from configsync.formats import Document

_WRITERS = {
    "Hydra": re.compile(r"(?:^|/)\.hydra/config\.yaml$"),
    "W&B": re.compile(r"(?:^|/)(?:(?:offline-)?run-[^/]+|latest-run)/files/config\.yaml$"),
    "Lightning": re.compile(r"(?:^|/)version_\d+/(?:hparams|config)\.yaml$"),
    "MMEngine": re.compile(r"(?:^|/)vis_data/config\.py$"),
    "gin": re.compile(r"(?:^|/)operative_config(?:-\d+)?\.gin$"),
}


def writer_of(filename: str, document: Document | None = None) -> str:
    """The library that wrote the file, where its path or its content shows that. Else empty."""
    if document and wandb.was_written_by_wandb(document):
        return "W&B"
    return next((name for name, path in _WRITERS.items() if path.search(filename)), "")


def why_not_pushed(filename: str, writer: str) -> str:
    return (
        f"{filename} is {writer or 'the trainer'}'s record of a launch, which nothing reads again. "
        "Start the run again to change its config."
    )
