"""The folders in which a run's checkpoints may lie, going by its logs and its settings."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from runs.discovery.output_folders import run_folder_of

_FOR_LOGS = re.compile(r"logs?|tb|tb_logs|tensorboard|summaries|metrics|csv")
_USUAL_HOLDERS = ("checkpoints", "ckpt", "ckpts", "models", "saved_models", "weights")
_FOLDER = r"[-_.]?(dir|directory|folder|path|root)"
_CHECKPOINT_KEY = re.compile(
    rf"(.*[._-])?((checkpoints?|ckpt|save){_FOLDER}|dirpath)|(.*\.)?(paths|dirs)\.checkpoints?"
)
_OUTPUT_KEY = re.compile(rf"(.*\.)?(out|output|work|run|exp|root){_FOLDER}")
# Such a key names what training starts from.
_INPUT_KEY = re.compile(r"load|resume|restore|init|pretrain|teacher|ref|base|data|cache|tokenizer")


@dataclass(frozen=True, slots=True)
class Places:
    roots: list[str]
    # Those roots that a setting names as the folder for checkpoints.
    holders: list[str]
    # What the run's own subfolder may be called, in a folder that runs share.
    own_names: set[str]


def places(
    run_name: str,
    folders: Iterable[str],
    log_paths: Iterable[str],
    settings: Mapping[str, object],
    working_folder: str,
) -> Places:
    """`folders` are known to be the run's. `settings` are its config's keys and its flags."""
    logs = list(log_paths)
    near_logs = list(dict.fromkeys(map(run_folder_of, logs)))
    named = {
        path: bool(_CHECKPOINT_KEY.fullmatch(key.lower()))
        for key, value in settings.items()
        if (path := _folder_named(key.lower(), value, working_folder))
    }
    around = (each for folder in near_logs for each in _around(PurePosixPath(folder)))
    # A log such as `logs/exp1.jsonl` is named after its run.
    stems = (
        path.stem for path in map(PurePosixPath, logs) if _FOR_LOGS.fullmatch(path.parent.name)
    )
    run_names = (value for key, value in settings.items() if _is_run_name(key))
    return Places(
        roots=list(dict.fromkeys([*named, *folders, *near_logs, *around])),
        holders=[path for path, is_holder in named.items() if is_holder],
        own_names={run_name, *stems, *map(str, run_names)},
    )


def _around(folder: PurePosixPath) -> list[str]:
    if _FOR_LOGS.fullmatch(folder.name):
        return [str(folder.parent)]
    # Beside `logs/exp1` or `runs/exp1`, there is often `checkpoints/exp1`.
    return [str(folder.parent.parent / holder / folder.name) for holder in _USUAL_HOLDERS]


def _folder_named(key: str, value: object, working_folder: str) -> str:
    is_output = _CHECKPOINT_KEY.fullmatch(key) or _OUTPUT_KEY.fullmatch(key)
    if not (is_output and isinstance(value, str) and value.isprintable()) or _INPUT_KEY.search(key):
        return ""
    path = value if value.startswith("~/") else posixpath.join(working_folder, value)
    return posixpath.normpath(path) if value and path.startswith(("/", "~/")) else ""


def _is_run_name(key: str) -> bool:
    return bool(re.fullmatch(r"(.*\.)?(run|exp|experiment)[-_]?name", key.lower()))
