"""What to watch, as given to `tailboard watch`, the API or the form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import quote

from runs.errors import TailboardError

# By field of `WatchSpec`: the flag, and the label on the watch form.
NAMES = {
    "folder": ("--folder", "Folder"),
    "logs": ("--log", "Logs"),
    "config": ("--config", "Live config"),
    "output": ("--output", "Output"),
    "heartbeat": ("--heartbeat", "Heartbeat"),
    "repo": ("--repo", "Repo"),
    "repo_configs": ("--repo-config", "Config in the repo"),
    "ref": ("--ref", "Branch, tag or commit"),
    "worktree": ("--worktree", "Use the working tree instead"),
    "rules": ("--rules", "Rules in the repo"),
}


@dataclass(frozen=True, slots=True)
class WatchSpec:
    # These paths are on the host.
    logs: list[str]
    config: str = ""
    output: str = ""
    heartbeat: str = ""
    slurm_job: str = ""
    # How to read the logs. Tailboard detects whatever is left empty.
    log_format: str = ""
    line_pattern: str = ""
    step_key: str = ""
    # These paths are in the repo. Later `repo_configs` override earlier ones.
    repo: str = ""
    repo_configs: list[str] = field(default_factory=list)
    ref: str = ""
    worktree: bool = False
    pin: bool = False
    rules: str = ""
    # The trainer wrote `config` as a record of its settings, so it is compared and never pushed.
    config_is_dump: bool = False
    # A folder on the host. Without `repo`, the git clone that holds it is the repo.
    host_repo: str = ""
    # A trainer's output folder on the host, or a folder of them. Its layout supplies the logs, and
    # whichever of the config and the output is left empty.
    folder: str = ""
    # Empty means the project of the run's repo.
    project: str = ""
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    # A value to suggest for it.
    value: str = ""

    def __str__(self) -> str:
        flag = NAMES[self.name][0]
        return f"{flag} {quote(self.value)}" if self.value else flag

    def on_page(self, labels: Mapping[str, str]) -> str:
        label = labels.get(self.name) or NAMES[self.name][1]
        return f"{self.value} as “{label}”" if self.value else f"“{label}”"


class OptionError(TailboardError):
    """Its arguments are the pieces of its message: text, and each `Option` that it names."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


def page_text(error: TailboardError, labels: Mapping[str, str] | None = None) -> str:
    """The message for a page. `labels` are those of its fields that differ from the watch form."""
    if not isinstance(error, OptionError):
        return str(error)
    return "".join(
        piece.on_page(labels or {}) if isinstance(piece, Option) else piece for piece in error.args
    )
