"""Hydra's `.hydra/config.yaml`, and the same config composed from the repo."""

from configsync.comparison.hydra.composition import compose
from configsync.comparison.hydra.dumps import is_dump, overrides_path

__all__ = ["compose", "is_dump", "overrides_path"]
