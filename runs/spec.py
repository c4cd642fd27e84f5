"""What to watch, as given to `tailboard watch`, the API or the form."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class WatchSpec:
    # On the host.
    logs: list[str]
    config: str = ""
    output: str = ""
    heartbeat: str = ""
    slurm_job: str = ""
    # How to read the logs; detected where empty.
    log_format: str = ""
    line_pattern: str = ""
    step_key: str = ""
    # In the repo. `repo_configs` are layers, lowest first.
    repo: str = ""
    repo_configs: list[str] = field(default_factory=list)
    ref: str = ""
    worktree: bool = False
    pin: bool = False
    rules: str = ""
