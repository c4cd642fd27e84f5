"""Finds the config of a trainer whose logs are known."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import yaml

from runs.discovery.candidates import Candidate
from runs.discovery.log_files import read_texts
from runs.discovery.nearby import Listings
from runs.discovery.output_folders import hydra_folder
from runs.layouts.reading import RunLayout
from runs.remote.files import FileError, Files

_USUAL_NAME = re.compile(r"(config|conf|cfg|hparams|params|args|opt)\.(ya?ml|toml|json|ini)")
_HYDRA_DUMP = ".hydra/config.yaml"


@dataclass(frozen=True, slots=True)
class FoundConfig:
    path: str
    # The file that git would track: the path with its links resolved, or Hydra's primary config.
    source: str
    # The trainer wrote it, as a record of its settings.
    is_dump: bool = False
    # It only lies where a config usually does.
    is_guess: bool = False


def find(
    files: Files,
    candidate: Candidate,
    logs: Sequence[str],
    listings: Listings,
    layout: RunLayout | None,
) -> FoundConfig | None:
    folders = [*dict.fromkeys([*map(posixpath.dirname, logs), *candidate.own_folders])]
    if candidate.config_place != "command" and (hydra := _of_hydra(files, folders, listings)):
        return hydra
    if candidate.config:
        return FoundConfig(candidate.config, _resolved(files, candidate.config))
    # The file that it was given is gone, and no other stands for it.
    if any(place == "command" for _, place in candidate.config_paths()):
        return None
    if layout:
        path = layout.config
        return FoundConfig(path, path, layout.config_is_dump) if path else None
    for folder in [*folders, candidate.folder]:
        entries = [each for each in listings.get(folder, ()) if _USUAL_NAME.fullmatch(each.name)]
        if len(entries) == 1:
            path = posixpath.join(folder, entries[0].name)
            was_given = folder in (candidate.folder, *candidate.argument_paths)
            is_dump = entries[0].mtime >= candidate.started_at and not was_given
            return FoundConfig(path, _resolved(files, path), is_dump, is_guess=not is_dump)
    return None


def _of_hydra(files: Files, folders: Sequence[str], listings: Listings) -> FoundConfig | None:
    for folder in filter(None, (hydra_folder(each, listings) for each in folders)):
        record = posixpath.join(folder, ".hydra/hydra.yaml")
        primary = _primary_config(read_texts(files, [record]).get(record, ""))
        source = primary and _resolved(files, primary)
        return FoundConfig(posixpath.join(folder, _HYDRA_DUMP), source, is_dump=True)
    return None


def _primary_config(hydra_yaml: str) -> str:
    """The file that Hydra began to compose the config from."""
    with suppress(yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        hydra = yaml.safe_load(hydra_yaml)["hydra"]
        for source in hydra["runtime"]["config_sources"]:
            if (source["provider"], source["schema"]) == ("main", "file"):
                path = posixpath.join(source["path"], hydra["job"]["config_name"])
                return path if path.endswith(".yaml") else f"{path}.yaml"
    return ""


def _resolved(files: Files, path: str) -> str:
    try:
        return files.resolve(path)
    except FileError:
        return path
