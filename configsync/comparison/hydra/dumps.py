"""Where Hydra records a launch."""

from pathlib import PurePosixPath


def is_dump(live_path: str) -> bool:
    return PurePosixPath(live_path).parts[-2:] == (".hydra", "config.yaml")


def overrides_path(live_path: str) -> str:
    return str(PurePosixPath(live_path).with_name("overrides.yaml"))
