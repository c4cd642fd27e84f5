from dataclasses import replace
from typing import Any

from django import forms

from runs import projects, records
from runs.creating import tidy_tags
from runs.hosts.models import Host
from runs.models import Group
from runs.spec import WatchSpec

OUTPUT_HELP = "The text file on the host that the trainer prints to. The Output tab shows it."
HEARTBEAT_HELP = (
    "A file on the host that the trainer keeps updating. "
    "While it changes, the run counts as active even if no row is logged."
)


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


class ProjectInput(forms.TextInput):
    """Offers the existing projects, and takes a new name too."""

    template_name = "projects/input.html"

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        context = super().get_context(name, value, {**(attrs or {}), "list": "project-names"})
        return context | {"projects": projects.listed()}


class WatchForm(forms.Form):
    name = forms.CharField(
        label="Run name",
        help_text="For a folder of several runs, or a pattern with *, this names their group.",
    )
    project = forms.CharField(
        required=False,
        widget=ProjectInput({"placeholder": "that of its repo"}),
        help_text="Choose a project, or type the name of a new one.",
    )
    tags = forms.CharField(required=False, help_text="Separate tags with commas.")
    host = forms.ChoiceField()
    folder = path_field(
        "Folder",
        "/workspace/out",
        "A trainer's output folder on the host, or a folder of them. Tailboard finds the logs, "
        "the config and the output in it.",
    )
    logs = _paths_field(
        "Logs",
        "/workspace/losses.jsonl",
        "Or else the files of metrics on the host, one path per line. A pattern such as "
        "/scratch/sweep/**/metrics.jsonl adds a separate run for every file that matches.",
    )
    config = path_field(
        "Live config",
        "/workspace/config.yaml",
        "The config file on the host that the trainer reads.",
    )
    repo = path_field(
        "Repo",
        "git@github.com:you/project.git",
        "A git URL, or a folder on the computer that runs Tailboard.",
    )
    repo_configs = _paths_field(
        "Config in the repo",
        "configs/train.yaml",
        "One path per line, from the repo's top folder. Later files override earlier ones.",
    )
    ref = path_field("Branch, tag or commit", "HEAD", "The version of the repo to compare with.")
    worktree = forms.BooleanField(
        label="Use the working tree instead",
        help_text="If the repo is a folder, compare with its files, including uncommitted edits.",
        required=False,
    )
    rules = path_field(
        "Rules in the repo",
        "tailboard.toml",
        "The file that says which keys to ignore, which need a restart, and when to alert.",
    )
    output = path_field("Output", "/workspace/train.log", OUTPUT_HELP)
    heartbeat = path_field("Heartbeat", "/workspace/heartbeat.json", HEARTBEAT_HELP)
    slurm_job = path_field(
        "Slurm job",
        help_text="The job's ID. While the job is queued, the run shows as waiting, not stalled.",
    )
    step_key = path_field(
        "Step key", "detected", "The column or key in the log that counts training steps."
    )
    line_pattern = path_field(
        "Line pattern",
        r"Episode (?P<step>\d+).*Reward=(?P<reward>\S+)",
        "For plain-text logs: a regular expression in which each named group is a metric.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        remote = Host.objects.exclude(name="local").order_by("-id").values_list("name", flat=True)
        choices = [*((name, name) for name in remote), ("local", "local (this computer)")]
        self.fields["host"] = forms.ChoiceField(choices=choices)

    def clean(self) -> None:
        if not (self.cleaned_data.get("folder") or self.cleaned_data.get("logs")):
            self.add_error("logs", "Give a folder, or at least one log.")

    def spec(self) -> WatchSpec:
        values = {
            key: value for key, value in self.cleaned_data.items() if key not in ("name", "host")
        }
        for key in ("logs", "repo_configs"):
            values[key] = [line.strip() for line in values[key].splitlines() if line.strip()]
        values["tags"] = tidy_tags(values["tags"].split(","))
        return WatchSpec(**values)


class GroupForm(WatchForm):
    """The watch form, filled in with an existing group's settings."""

    def __init__(self, group: Group, data: Any = None) -> None:
        self._stored = records.load(WatchSpec, group.spec)
        lines = {key: "\n".join(getattr(self._stored, key)) for key in ("logs", "repo_configs")}
        initial = {**group.spec, **lines, "name": group.name, "host": group.host.name}
        super().__init__(data, initial=initial | {"tags": ", ".join(self._stored.tags)})
        self.fields["name"] = forms.CharField(
            label="Group name", disabled=True, help_text="The name cannot be changed."
        )

    def spec(self) -> WatchSpec:
        # The form has no fields for these.
        return replace(super().spec(), log_format=self._stored.log_format, pin=self._stored.pin)
