"""Hydra's `.hydra/config.yaml`, and the same composed from the repo."""

from configsync.comparison.hydra.dumps import is_dump, overrides_path

__all__ = ["is_dump", "overrides_path"]
