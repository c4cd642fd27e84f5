from typing import Any

from django import forms

from runs.hosts.models import Host
from runs.spec import WatchSpec


def path_field(label: str, example: str = "", help_text: str = "") -> forms.CharField:
    attrs = {
        "class": "mono",
        "placeholder": example,
        "spellcheck": "false",
        "autocapitalize": "off",
    }
    widget = forms.TextInput(attrs)
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


def _paths_field(label: str, example: str, help_text: str) -> forms.CharField:
    widget = forms.Textarea({"class": "mono", "placeholder": example, "rows": 2})
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


class WatchForm(forms.Form):
    name = forms.CharField(label="Run name", help_text="With a pattern, this names the group.")
    host = forms.ChoiceField()
    logs = _paths_field(
        "Logs",
        "/workspace/losses.jsonl",
        "One a line. A pattern such as /scratch/sweep/**/metrics.jsonl makes a run of each match.",
    )
    config = path_field("Live config", "/workspace/config.yaml", "The file that the trainer reads.")
    repo = path_field(
        "Repo", "git@github.com:you/project.git", "A URL, or a folder on this server."
    )
    repo_configs = _paths_field(
        "Config in the repo", "configs/train.yaml", "For layers, one a line, lowest first."
    )
    ref = path_field("Branch, tag or commit", "HEAD")
    worktree = forms.BooleanField(label="Use the working tree instead", required=False)
    rules = path_field("Rules in the repo", "tailboard.toml")
    output = path_field("Output", "/workspace/train.log", "The trainer's text log.")
    heartbeat = path_field("Heartbeat", "/workspace/heartbeat.json", "Touched while it is alive.")
    slurm_job = path_field("Slurm job", help_text="While it is queued, the run is waiting.")
    step_key = path_field("Step key", "detected")
    line_pattern = path_field("Line pattern", r"Episode (?P<step>\d+).*Reward=(?P<reward>\S+)")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        remote = Host.objects.exclude(name="local").order_by("-id").values_list("name", flat=True)
        choices = [*((name, name) for name in remote), ("local", "local (this computer)")]
        self.fields["host"] = forms.ChoiceField(choices=choices)
        self.fields["logs"].required = True

    def spec(self) -> WatchSpec:
        values = {
            key: value for key, value in self.cleaned_data.items() if key not in ("name", "host")
        }
        for key in ("logs", "repo_configs"):
            values[key] = [line.strip() for line in values[key].splitlines() if line.strip()]
        return WatchSpec(**values)
